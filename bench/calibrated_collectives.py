"""Calibrates on each cluster's measured timings, and prints the errors between nodes.

The timings are those of refit_collectives.py. They are written as nccl-tests logs for
`sennit calibrate`, which fits every other size. The errors are on the sizes that it holds out.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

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


def held_out_errors(program: Path, cluster: Cluster, timings: Timings) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "cluster.log"
        log.write_text(
            "".join(log_of(*item) for item in timings.items() if item[0].cluster == cluster)
        )
        flags = ["--gpu", cluster.gpu, "--node-gpus", str(cluster.node_gpus), "--json", "-"]
        output = subprocess.check_output([str(program), "calibrate", str(log), *flags])
    errors: dict[str, list[float]] = {}
    for test in json.loads(output)["tests"]:
        for row in test["rows"]:
            if row["held_out"] and test["hosts"] > 1:
                error = row["predicted_s"] / row["measured_s"] - 1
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
        errors = held_out_errors(arguments.program, clusters[name], timings)
        print(f"{name:28}", *(summary(errors.get(band)) for band in BANDS), flush=True)


if __name__ == "__main__":
    main()
