"""Sets simulated collectives beside measured ones, for the tables in docs/validation.md.

The measurements are a file of tab-separated values with the columns kind ("collective"), series,
gpus, config ("op=all_reduce;nodes=2;bytes=1024") and value (microseconds).
"""

import argparse
import csv
import json
import statistics
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

PROGRAM = Path(__file__).resolve().parent.parent / "build/sennit"
LARGE = 32 << 20
OPERATIONS = {
    "all_reduce": "all-reduce",
    "all_gather": "all-gather",
    "reduce_scatter": "reduce-scatter",
    "alltoall": "all-to-all",
}


@dataclass(frozen=True)
class Cluster:
    gpu: str
    node_gpus: int
    nic_rate: str  # One GPU's share of its node's NICs.
    spans_hosts: bool = False


# By the start of a series' name.
CLUSTERS = {
    "h100_N": Cluster("h100", 8, "400Gbps"),
    "dgxc_h100": Cluster("h100", 8, "400Gbps"),
    "aws_p5": Cluster("h100", 8, "400Gbps"),
    "oci_a100": Cluster("a100", 8, "200Gbps"),
    "polaris_a100": Cluster("a100", 4, "100Gbps"),
    "coreweave_gb200": Cluster("gb200", 72, "400Gbps", spans_hosts=True),
    "rccl_mi300x": Cluster("mi300x", 8, "400Gbps"),
    "oci_mi300x": Cluster("mi300x", 8, "400Gbps"),
}


@dataclass(frozen=True)
class Point:
    size: int
    measured: float
    simulated: float

    @property
    def error(self) -> float:
        return self.simulated / self.measured - 1


def simulate(cluster: Cluster, gpus: int, hosts: int, operation: str, size: int) -> float:
    """Microseconds, with every setting of the node at its default."""
    per_node = min(gpus, cluster.node_gpus) if cluster.spans_hosts else gpus // hosts
    fabric_gpus = gpus // per_node * cluster.node_gpus
    firsts = range(0, fabric_gpus, cluster.node_gpus)
    placement = ",".join(f"{first}-{first + per_node - 1}" for first in firsts)
    settings = [
        "engine=flow",
        f'fabric={{gpus={fabric_gpus},radix=64,link_rate="{cluster.nic_rate}"}}',
        f'node={{gpu="{cluster.gpu}",gpus={cluster.node_gpus},tuner="nccl"}}',
        f'job=[{{kind="collective",op="{operation}",size="{size}B",placement="{placement}"}}]',
    ]
    flags = [word for setting in settings for word in ("--set", setting)]
    done = subprocess.run(
        [str(PROGRAM), "run", "/dev/null", "--json", "-", *flags], capture_output=True, text=True
    )
    if done.returncode != 0:
        sys.exit(done.stderr)
    return float(json.loads(done.stdout)["time_s"]) * 1e6


def read_series(path: Path, only: str) -> dict[str, list[Point]]:
    series: dict[str, list[Point]] = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if row["kind"] != "collective" or only not in row["series"]:
                continue
            config = dict(pair.split("=", 1) for pair in row["config"].split(";"))
            if config["op"] not in OPERATIONS:
                continue
            starts = [start for start in CLUSTERS if row["series"].startswith(start)]
            if not starts:
                sys.exit(f"{row['series']}: add its cluster to CLUSTERS in {__file__}")
            size = int(config["bytes"])
            shape = (int(row["gpus"]), int(config["nodes"]))
            simulated = simulate(CLUSTERS[starts[0]], *shape, OPERATIONS[config["op"]], size)
            series[row["series"]].append(Point(size, float(row["value"]), simulated))
    return series


def is_large(point: Point) -> bool:
    """nccl-tests rounds sizes down to a multiple of the ranks."""
    return point.size >= 0.99 * LARGE


def summary(points: list[Point]) -> str:
    if not points:
        return " " * 22
    mean = statistics.mean(abs(point.error) for point in points)
    worst = max((point.error for point in points), key=abs)
    return f"{len(points):5} {mean:7.1%} {worst:+8.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", type=Path)
    parser.add_argument("--only", default="", help="series whose names hold this")
    parser.add_argument("--rows", action="store_true", help="print every size")
    arguments = parser.parse_args()

    series = read_series(arguments.measurements, arguments.only)
    print(f"{'':46}{'32 MiB and more':>22}{'smaller':>24}")
    print(f"{'series':46}{' rows    mean    worst':22}  {' rows    mean    worst'}")
    for name, points in series.items():
        small = [point for point in points if not is_large(point)]
        print(f"{name:46}{summary(list(filter(is_large, points)))}  {summary(small)}")
        for point in points if arguments.rows else []:
            times = f"{point.measured:10.1f} us {point.simulated:10.1f} us"
            print(f"  {point.size:12} B {times} {point.error:+7.1%}")
    h100 = [
        point
        for name, points in series.items()
        for point in points
        if ("h100" in name or "p5" in name) and is_large(point)
    ]
    print(f"{'every H100 series':46}{summary(h100)}")


if __name__ == "__main__":
    main()
