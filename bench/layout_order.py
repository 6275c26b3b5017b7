"""Counts how often the layout that is predicted to be faster was measured to be faster."""

import argparse
import itertools
import json
from collections import defaultdict
from pathlib import Path

from measured_steps import Run, predict, read_lines

MARGINS = (0, 0.02, 0.05, 0.1, 0.2, float("inf"))


def task_of(run: Run) -> str:
    """The same for runs that differ only in their layout."""
    job = [run.job.get(key) for key in ("software", "model", "global_batch", "sequence", "dtype")]
    return json.dumps([run.series, run.scenario["fabric"], run.scenario["node"], job])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="measured runs, as docs/accuracy.md describes them")
    tasks = defaultdict(list)
    for run in read_lines(parser.parse_args().runs):
        tasks[task_of(run)].append(run)
    groups = [runs for runs in tasks.values() if len(runs) > 1]
    pairs = []
    for runs in groups:
        times = sorted((predict(run.fully_stated())["step_s"], run.step_s) for run in runs)
        for (ours, theirs), (ours_slower, other) in itertools.combinations(times, 2):
            if ours < ours_slower:
                pairs.append((ours_slower / ours - 1, theirs < other))
    print(f"{sum(map(len, groups))} runs of {len(groups)} tasks")
    print("| Predicted margin | Pairs | In the measured order |\n|---|--:|--:|")
    for low, high in itertools.pairwise(MARGINS):
        right = [is_right for margin, is_right in pairs if low <= margin < high]
        print(f"| {low:.0%} to {high:.0%} | {len(right)} | {sum(right) / max(len(right), 1):.0%} |")


if __name__ == "__main__":
    main()
