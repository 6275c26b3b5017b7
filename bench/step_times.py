"""Sets simulated training steps beside the measured ones of a table."""

import argparse
import itertools
import statistics
from pathlib import Path

from measured_steps import TABLE, predict, read_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, default=TABLE)
    parser.add_argument("--only", default="", help="the series whose names hold this text")
    parser.add_argument("--set", action="append", default=[], help="passed on to every run")
    parser.add_argument("--runs", action="store_true", help="print each run as well")
    arguments = parser.parse_args()

    print("| Series | Runs | Mean error | Range |\n|---|--:|--:|---|")
    runs = [run for run in read_table(arguments.table) if arguments.only in run.series]
    for name, series in itertools.groupby(runs, lambda run: run.series):
        errors = []
        for run in series:
            ours = predict(run, arguments.set)["step_s"]
            errors.append(ours / run.step_s - 1)
            if arguments.runs:
                print(f"    {run.step_s:.3f} s, ours {ours:.3f} s, {errors[-1]:+.1%}")
        print(
            f"| {name} | {len(errors)} | {statistics.mean(map(abs, errors)):.1%} "
            f"| {min(errors):+.1%} to {max(errors):+.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
