"""Calibrates on each cluster's measured timings, and prints the errors between nodes.

The timings are those of refit_collectives.py. They are written as nccl-tests logs for
`sennit calibrate`, which fits every other size. The errors are on the sizes that it holds out.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from refit_collectives import BANDS, ROOT, Cluster, Series, Timings, band_of, read_timings, summary


def log_of(series: Series, rows: list[tuple[int, float]]) -> str:
    ranks = series.nodes * series.per_node
    bus_factor = (ranks - 1) / ranks * (2 if series.operation == "all-reduce" else 1)
    lines = [f"# Collective test starting: {series.operation.replace('-', '_')}_perf"]
    for rank in range(ranks):
        host, device = divmod(rank, series.per_node)
        lines.append(f"# Rank {rank} Pid 1 on host{host} device {device}")
    for size, seconds in rows:
        rate = size / seconds / 1e9
        timing = f"{seconds * 1e6:.2f} {rate:.2f} {rate * bus_factor:.2f} 0"
        lines.append(f"{size} {size} int8 sum -1 {timing} {timing}")
    return "\n".join(lines) + "\n"


def calibrated_tests(program: Path, cluster: Cluster, timings: Timings) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "cluster.log"
        log.write_text(
            "".join(log_of(*item) for item in timings.items() if item[0].cluster == cluster)
        )
        flags = ["--gpu", cluster.gpu, "--node-gpus", str(cluster.node_gpus), "--json", "-"]
        output = subprocess.check_output([str(program), "calibrate", str(log), *flags])
    return [test for test in json.loads(output)["tests"] if test["hosts"] > 1]


def predicted(rows: list[Any], index: int) -> float:
    return float(rows[index]["predicted_s"])


def interpolated(rows: list[Any], index: int) -> float:
    """What the measured sizes on either side would suggest with no model."""
    neighbours = rows[max(index - 1, 0) : index] + rows[index + 1 : index + 2]
    return statistics.geometric_mean(row["measured_s"] for row in neighbours)


def held_out_errors(
    tests: list[Any], guess: Callable[[list[Any], int], float]
) -> dict[str, list[float]]:
    errors: dict[str, list[float]] = {}
    for test in tests:
        for index, row in enumerate(test["rows"]):
            if row["held_out"]:
                error = guess(test["rows"], index) / row["measured_s"] - 1
                errors.setdefault(band_of(row["bytes"]), []).append(error)
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("clusters", nargs="*", metavar="CLUSTER", help="default: all")
    parser.add_argument("--program", type=Path, default=ROOT / "build/sennit")
    arguments = parser.parse_intermixed_args()

    timings = read_timings(arguments.folder)
    clusters = {series.cluster.name: series.cluster for series in timings if series.nodes > 1}
    if unknown := set(arguments.clusters) - clusters.keys():
        parser.error(f"there is no {min(unknown)}; choose from {', '.join(clusters)}")
    print(f"{'Rows, mean and signed error':28}", *(f"{band:>18}" for band in BANDS))
    for name in arguments.clusters or clusters:
        tests = calibrated_tests(arguments.program, clusters[name], timings)
        for label, guess in ((name, predicted), ("  by interpolation", interpolated)):
            errors = held_out_errors(tests, guess)
            print(f"{label:28}", *(summary(errors.get(band)) for band in BANDS), flush=True)


if __name__ == "__main__":
    main()
