"""Runs every algorithm and operation alone on both engines, and prints how far apart they are."""

import argparse
import itertools
import statistics
from dataclasses import dataclass

from validation import simulate, simulate_as_flows

ALGORITHMS = ("ring", "tree", "halving-doubling", "direct", "pairwise")
OPERATIONS = (
    "all-reduce",
    "all-gather",
    "reduce-scatter",
    "all-to-all",
    "broadcast",
    "reduce",
    "scatter",
    "gather",
)
SIZES = ("3B", "20kB", "300kB", "4MB")
RANKS = (2, 7, 13)


def fabric(planes: int = 1, radix: int = 64) -> str:
    return f'fabric={{gpus=14,planes={planes},radix={radix},link_rate="{400 // planes}Gbps"}}'


def sites(distance: str) -> str:
    return f'sites={{distance="{distance}",ports=14,port_rate="400Gbps"}}'


FABRICS = {
    "One switch": (fabric(),),
    "One switch, RoCE": (fabric(), "transport.kind=roce"),
    "Two tiers, 8 planes": (fabric(planes=8, radix=8),),
    "Two sites, 1 km": (fabric(), sites("1km")),
    "Two sites, 100 km": (fabric(), sites("100km")),
    "Two sites, 2,000 km": (fabric(), sites("2000km")),
}


@dataclass(frozen=True)
class Trial:
    name: str
    difference: float
    over_ideal: float
    overflows: bool  # Whether packets were trimmed, dropped or paused.


def run_trial(
    settings: tuple[str, ...], algorithm: str, op: str, ranks: int, size: str
) -> Trial | None:
    # The middle GPUs, so that a job spans both sites.
    first = 7 - ranks // 2
    job = (
        f'job=[{{kind="collective",algorithm="{algorithm}",op="{op}",size="{size}",'
        f'placement="{first}-{first + ranks - 1}"}}]'
    )
    packets, fluid = simulate(*settings, job), simulate_as_flows(*settings, job)
    if fluid is None:
        return None
    return Trial(
        f"{algorithm} {op} of {size} on {ranks}",
        fluid["time_s"] / packets["time_s"] - 1,
        min(packets["time_s"], fluid["time_s"]) / packets["jobs"][0]["ideal_time_s"],
        any(packets["network"][count] for count in ("trims", "drops", "pfc_pauses")),
    )


def cells(trials: list[Trial]) -> str:
    if not trials:
        return "0 | |"
    mean = statistics.mean(abs(trial.difference) for trial in trials)
    worst = max((trial.difference for trial in trials), key=abs)
    return f"{len(trials)} | {mean:.1%} | {worst:+.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--above", type=float, help="list the runs that differ by more, as 0.1")
    above = parser.parse_args().above
    print(
        "| Fabric | Runs with no overflow | Mean | Worst | Others | Mean | Worst | Refused "
        "| Time / ideal |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for name, settings in FABRICS.items():
        runs = [
            run_trial(settings, *case)
            for case in itertools.product(ALGORITHMS, OPERATIONS, RANKS, SIZES)
            if case[:2] != ("tree", "all-to-all")
        ]
        trials = [trial for trial in runs if trial is not None]
        ratios = [trial.over_ideal for trial in trials]
        print(
            f"| {name} | {cells([trial for trial in trials if not trial.overflows])} "
            f"| {cells([trial for trial in trials if trial.overflows])} "
            f"| {len(runs) - len(trials)} "
            f"| {min(ratios):.2f} to {max(ratios):.2f}, mean {statistics.mean(ratios):.2f} |",
            flush=True,
        )
        for trial in trials:
            if above is not None and abs(trial.difference) > above:
                print(f"  {trial.name}: {trial.difference:+.0%}{', overflows' * trial.overflows}")


if __name__ == "__main__":
    main()
