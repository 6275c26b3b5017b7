"""Takes other stacks' runs for nemo's, as a user would whose stack has no preset."""

import random
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

from measured_steps import sennit

from refit.judge import Outcome, grouped, middle, outcomes_of
from refit.presets import ROOT, write_range
from refit.steps import Runs

DRAWS = 3
SERIES_SIZE = 16  # A series gives this many runs. One with under 12 is not calibrated on.


def calibrated(series: list[Outcome], stack: str, seed: int) -> list[float]:
    """Calibrates on three runs, and returns measured over predicted for the others."""
    known, others = (order := random.Random(seed).sample(series, len(series)))[:3], order[3:]
    # Neither the true stack's preset nor its relatives may help.
    family = stack.partition("-")[0]
    starts = [path.stem for path in ROOT.glob("presets/software/*.toml")]
    flags = [f"--start-from={name}" for name in starts if not name.startswith(family)]
    with tempfile.TemporaryDirectory() as folder:
        files = [one.run.save(Path(folder, f"{index}.json")) for index, one in enumerate(known)]
        fit = Path(folder, "fit.toml")
        sennit("calibrate", *files, *flags, "--out", fit)
        included = {"include": [str(fit)]}
        fitted = [replace(one.run, scenario=one.run.scenario | included) for one in others]
        return [outcome.ratio for outcome in outcomes_of(Runs(fitted))]


def errors_of(ratios: list[float]) -> str:
    errors = [abs(1 / ratio - 1) for ratio in ratios]
    return f"{statistics.mean(errors):.1%} | {statistics.median(errors):.1%}"


def judge_unknown_stacks(outcomes: list[Outcome]) -> None:
    others = [one for one in outcomes if one.run.stack not in (None, "nemo")]
    others = [one for one in others if one.kind != "tensor_between_nodes"]
    uncalibrated = [one.ratio for one in outcomes if one.run.stack is None]
    before: list[float] = []
    after: list[float] = []
    print("\n| Taken for `nemo` | Mean | Median | After three runs, mean | Median |")
    print("|---|--:|--:|--:|--:|")
    for name, group in grouped(others, lambda one: one.run.series).items():
        runs = [one.run for one in random.Random(0).sample(group, min(len(group), SERIES_SIZE))]
        series = outcomes_of(Runs([run.with_job(software="nemo") for run in runs]))
        ratios = [one.ratio for one in series]
        uncalibrated += ratios
        if len(series) < 12:
            continue
        stack = str(runs[0].stack)
        fitted = [ratio for seed in range(DRAWS) for ratio in calibrated(series, stack, seed)]
        print(f"| {name} | {errors_of(ratios)} | {errors_of(fitted)} |", flush=True)
        before += ratios
        after += fitted
    print(f"| All | {errors_of(before)} | {errors_of(after)} |")
    write_range("nemo", "unknown", *middle(uncalibrated))
    write_range("nemo", "calibrated", *middle(after))
