"""Fits the collective figures of presets/gpus/*.toml to measured timings, and prints the errors.

The timings are in FOLDER/steps/collectives.tsv and FOLDER/measurements.tsv. Some series are kept
aside: the fit never sees them, and their errors are printed apart. Each fit starts from the values
in this file, so the outcome does not depend on the last one.
"""

import argparse
import csv
import json
import statistics
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from refit import presets
from scipy.optimize import least_squares

ROOT = presets.ROOT
TIMER = "bench_collective_times"

# nccl-tests rounds sizes down to a multiple of the ranks.
BANDS = {"below 128 KiB": 0.0, "to 32 MiB": 0.99 * 2**17, "32 MiB and more": 0.99 * 2**25}
OPERATIONS = {
    "all_reduce": "all-reduce",
    "all_gather": "all-gather",
    "reduce_scatter": "reduce-scatter",
    "alltoall": "all-to-all",
}
ORDINARY_ERROR = 0.05  # Larger errors count linearly, so that a spike does not drag the fit.
PULL = 0.03  # It holds a figure near its start where the timings say little.


@dataclass(frozen=True)
class Cluster:
    name: str
    gpu: str
    node_gpus: int
    nic_gbps: float  # One GPU's share of its node's NICs.


# For measurements.tsv, which does not state these, by the start of a series' name.
CLUSTERS = {
    "h100_N": Cluster("ten-h100-nodes", "h100", 8, 400),
    "dgxc_h100": Cluster("dgxc-h100", "h100", 8, 400),
    "aws_p5": Cluster("aws-p5", "h100", 8, 400),
    "oci_a100": Cluster("oci-a100", "a100-40gb", 8, 200),
    "polaris_a100": Cluster("polaris", "a100-40gb", 4, 100),
    "coreweave_gb200": Cluster("coreweave-gb200", "gb200", 72, 400),
    "rccl_mi300x": Cluster("rccl-mi300x", "mi300x", 8, 400),
    "oci_mi300x": Cluster("oci-mi300x", "mi300x", 8, 400),
}

# A cluster weighs 1 in a fit. The defaults are for RDMA, so those that use it, and not EFA or
# Slingshot, weigh more between nodes.
RDMA_WEIGHTS = {"ten-h100-nodes": 5, "coreweave-gb200": 2}


@dataclass(frozen=True)
class Series:
    cluster: Cluster
    nodes: int
    per_node: int
    operation: str


Timings = dict[Series, list[tuple[int, float]]]  # Bytes and seconds.


@dataclass(frozen=True)
class Figure:
    gpu: str
    key: str
    start: float
    unit: str = ""  # A figure without one is a share.
    most: float = 1


def time_of(gpu: str, key: str, micros: float) -> Figure:
    return Figure(gpu, key, micros, "us", 1000)


@dataclass(frozen=True)
class Fit:
    """Figures, and the clusters whose timings inside a node or between nodes determine them."""

    clusters: list[str]
    is_inside: bool
    figures: list[Figure]
    aside: list[str] = field(default_factory=list)  # Operations.

    def takes(self, series: Series) -> bool:
        return (
            series.cluster.name in self.clusters
            and (series.nodes == 1) == self.is_inside
            and series.operation not in self.aside
        )


# The starts are those of NCCL's tuner where it has one. A fit builds on those above it.
FITS = [
    Fit(
        ["aiconfigurator-h100", "ten-h100-nodes"],
        True,
        [
            Figure("h100", "scale_up_efficiency", 0.8),
            Figure("h100", "switch_efficiency", 0.7),
            time_of("h100", "launch", 6.6),
            time_of("h100", "scale_up_step", 3.4),
            Figure("h100", "ll.scale_up_step", 0.18),
            Figure("h100", "ll.scale_up_rate", 0.4),
            Figure("h100", "ll128.scale_up_step", 0.56),
            Figure("h100", "ll128.scale_up_rate", 0.8),
            Figure("h100", "p2p.scale_up_step", 1, most=10),
            Figure("h100", "p2p.scale_up_rate", 0.9),
        ],
        aside=["reduce-scatter"],
    ),
    Fit(
        ["aiconfigurator-gb200", "coreweave-gb200"],
        True,
        [
            Figure("gb200", "channel_share", 0.027),
            Figure("gb200", "switch_efficiency", 0.5),
            time_of("gb200", "launch", 6.6),
            Figure("gb200", "scale_up_step", 5, "us", 7),  # Or it would follow a bump at 8 MiB.
            Figure("gb200", "ll.scale_up_step", 0.2),
            Figure("gb200", "ll128.scale_up_step", 0.9),
            Figure("gb200", "ll.scale_up_rate", 0.4),
            Figure("gb200", "p2p.scale_up_step", 1, most=10),
            Figure("gb200", "p2p.scale_up_rate", 0.9),
        ],
        aside=["reduce-scatter"],
    ),
    Fit(
        ["rccl-mi300x"],
        True,
        [
            Figure("mi300x", "scale_up_efficiency", 0.8),
            time_of("mi300x", "launch", 6.6),
            time_of("mi300x", "scale_up_step", 3.4),
        ],
    ),
    Fit(
        ["ten-h100-nodes", "aws-p5", "cscs-alps", "coreweave-gb200"],
        False,
        [
            Figure("h100", "collective_limit", 350, "GB/s", 1000),
            Figure("gb200", "collective_limit", 400, "GB/s", 3600),
            Figure("h100", "tree_efficiency", 0.92),
            Figure("h100", "pipeline_loss", 1, most=10),
            time_of("h100", "proxy_step", 14),
            time_of("h100", "fabric_step", 14),
            Figure("h100", "ll.fabric_step", 0.36),
            Figure("h100", "ll.fabric_rate", 0.05),
            Figure("h100", "ll128.proxy_step", 0.5),
            Figure("h100", "ll128.fabric_step", 0.6),
            Figure("h100", "ll128.fabric_rate", 0.7),
            Figure("h100", "p2p.proxy_step", 0.3, most=10),
            Figure("h100", "p2p.fabric_rate", 0.9),
        ],
        aside=["reduce-scatter"],
    ),
]


def rows_of(path: Path) -> Iterator[dict[str, str]]:
    with path.open(newline="") as file:
        yield from csv.DictReader(file, delimiter="\t")


def read_timings(folder: Path) -> Timings:
    timings: Timings = {}
    for row in rows_of(folder / "steps/collectives.tsv"):
        gpus, node_gpus = int(row["gpus"]), int(row["gpus_per_node"])
        cluster = Cluster(row["series"], row["gpu"], node_gpus, float(row["nic_gbps_per_gpu"]))
        per_node = min(gpus, node_gpus)
        timings.setdefault(Series(cluster, gpus // per_node, per_node, row["op"]), []).append(
            (int(row["bytes"]), float(row["time_us"]) / 1e6)
        )
    for row in rows_of(folder / "measurements.tsv"):
        if row["kind"] != "collective":
            continue
        config = dict(pair.split("=", 1) for pair in row["config"].split(";"))
        if config["op"] not in OPERATIONS:
            continue
        known = [each for start, each in CLUSTERS.items() if row["series"].startswith(start)]
        if not known:
            raise SystemExit(f"{row['series']}: add its cluster to CLUSTERS in {__file__}")
        cluster, gpus = known[0], int(row["gpus"])
        spans_hosts = cluster.node_gpus > 8
        per_node = min(gpus, cluster.node_gpus) if spans_hosts else gpus // int(config["nodes"])
        series = Series(cluster, gpus // per_node, per_node, OPERATIONS[config["op"]])
        timings.setdefault(series, []).append((int(config["bytes"]), float(row["value"]) / 1e6))
    return timings


def set_figures(figures: list[Figure], values: Iterable[float], digits: int) -> None:
    for figure, value in zip(figures, values, strict=True):
        place = presets.Figure("gpus", figure.gpu, figure.key)
        place.write(value * presets.UNITS[figure.unit], digits)


class Simulator:
    """Times a series with NCCL's choices, on the flow engine and a non-blocking MRC fabric."""

    def __init__(self, program: Path) -> None:
        self.process = subprocess.Popen(
            [program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def errors(self, method: str, timings: Timings) -> dict[Series, NDArray[np.float64]]:
        """Simulated over measured, less 1. The method is "estimate" or "simulate"."""
        assert self.process.stdin and self.process.stdout
        gpus = {each.cluster.gpu for each in timings}
        nodes = {gpu: presets.settings_of("gpus", gpu) for gpu in gpus}
        errors = {}
        for series, rows in timings.items():
            sizes = ",".join(str(size) for size, _ in rows)
            scenario = json.dumps(self.scenario(series, nodes[series.cluster.gpu]))
            print(method, series.operation, sizes, scenario, sep="\t", file=self.process.stdin)
            self.process.stdin.flush()
            if not (answer := self.process.stdout.readline()):
                raise SystemExit(f"{series} could not be simulated")
            errors[series] = np.array(answer.split(), float) / [time for _, time in rows] - 1
        return errors

    @staticmethod
    def scenario(series: Series, node: dict[str, Any]) -> dict[str, Any]:
        size = series.cluster.node_gpus
        firsts = range(0, series.nodes * size, size)
        placement = ",".join(f"{first}-{first + series.per_node - 1}" for first in firsts)
        rate = f"{series.cluster.nic_gbps:g}Gbps"
        return {
            "engine": "flow",
            "fabric": {"gpus": series.nodes * size, "radix": 64, "link_rate": rate},
            "node": node | {"gpus": size, "tuner": "nccl"},
            "job": [{"kind": "collective", "placement": placement}],
        }


def refit(fit: Fit, timings: Timings, simulator: Simulator) -> None:
    taken = {series: rows for series, rows in timings.items() if fit.takes(series)}
    if missing := set(fit.clusters) - {series.cluster.name for series in taken}:
        raise SystemExit(f"the folder has no timings of {', '.join(sorted(missing))}")
    counts = Counter(series.cluster for series, rows in taken.items() for _ in rows)
    start = np.log([figure.start for figure in fit.figures])

    def residuals(logs: NDArray[np.float64]) -> NDArray[np.float64]:
        set_figures(fit.figures, np.exp(logs), digits=6)
        parts = [PULL * (logs - start)]
        for series, errors in simulator.errors("estimate", taken).items():
            # Their squares are a soft L1 loss, in which a cluster's number of rows does not count.
            misses = np.log1p(errors)
            weight = counts.total() / len(counts) / counts[series.cluster]
            weight *= 1 if fit.is_inside else RDMA_WEIGHTS.get(series.cluster.name, 1)
            parts.append(misses * np.sqrt(weight / np.hypot(1, misses / ORDINARY_ERROR)))
        return np.concatenate(parts)

    def jacobian(logs: NDArray[np.float64]) -> NDArray[np.float64]:
        """By wide steps, which see past the model's kinks, and downwards, to stay in bounds."""
        here, step = residuals(logs), 0.01
        return (
            np.array([here - residuals(logs - move) for move in step * np.eye(len(logs))]).T / step
        )

    bounds = (start - 4, np.log([figure.most for figure in fit.figures]))
    best = least_squares(residuals, start, jacobian, bounds, ftol=1e-4, xtol=1e-3, max_nfev=40)
    set_figures(fit.figures, np.exp(best.x), digits=3)


def band_of(size: int) -> str:
    return [name for name, least in BANDS.items() if size >= least][-1]


def print_errors(timings: Timings, simulator: Simulator, with_rows: bool) -> None:
    groups: dict[tuple[str, str, str], dict[str, list[float]]] = {}
    for series, errors in simulator.errors("simulate", timings).items():
        place = "in one node" if series.nodes == 1 else "between nodes"
        basis = "fitted" if any(fit.takes(series) for fit in FITS) else "kept aside"
        for (size, _), error in zip(timings[series], errors, strict=True):
            band = band_of(size)
            for name in (series.cluster.name, "(all)"):
                groups.setdefault((place, basis, name), {}).setdefault(band, []).append(error)
        if with_rows:
            shape = f"{series.nodes} x {series.per_node}"
            cells = (f"{100 * error:+.0f}" for error in errors)
            print(series.cluster.name, shape, series.operation, f"from {timings[series][0][0]} B:")
            print("  ", *cells)

    print(f"{'Rows, mean error and mean signed error':48}", *(f"{band:>18}" for band in BANDS))
    for (place, basis, name), bands in sorted(groups.items()):
        print(f"{place:14}{basis:12}{name:22}", *(summary(bands.get(band)) for band in BANDS))


def summary(errors: list[float] | None) -> str:
    if not errors:
        return " " * 18
    return f"{len(errors):5}{statistics.mean(map(abs, errors)):7.1%}{statistics.mean(errors):+6.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="CMake's build folder")
    parser.add_argument("--check", action="store_true", help="only print the present errors")
    parser.add_argument("--rows", action="store_true", help="print the error of each size too")
    arguments = parser.parse_args()

    try:
        timings = read_timings(arguments.folder)
    except OSError as error:
        raise SystemExit(str(error)) from None
    program = arguments.build / "bench" / TIMER
    if (arguments.build / "CMakeCache.txt").exists() or not program.exists():
        subprocess.run(["cmake", "--build", arguments.build, "--target", TIMER], check=True)
    simulator = Simulator(program)
    with simulator.process:
        if not arguments.check:
            for fit in FITS:
                refit(fit, timings, simulator)
            presets.save()
        print_errors(timings, simulator, arguments.rows)


if __name__ == "__main__":
    main()
