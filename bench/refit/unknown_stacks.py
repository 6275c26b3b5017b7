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


def calibrated(series: list[Outcome], starts: list[str], seed: int) -> list[tuple[float, bool]]:
    """Calibrates on three runs. Returns the others' measured over predicted, and if in range."""
    order = random.Random(seed).sample(series, len(series))
    with tempfile.TemporaryDirectory() as folder:
        files = [one.run.save(Path(folder, f"{index}.json")) for index, one in enumerate(order[:3])]
        fit = Path(folder, "fit.toml")
        flags = [f"--start-from={name}" for name in starts]
        low, high = sennit("calibrate", *files, *flags, "--out", fit)["range"]
        included = {"include": [str(fit)]}
        fitted = [replace(one.run, scenario=one.run.scenario | included) for one in order[3:]]
        return [(one.ratio, low <= one.ratio <= high) for one in outcomes_of(Runs(fitted))]


def errors_of(ratios: list[float]) -> str:
    errors = [abs(1 / ratio - 1) for ratio in ratios]
    return f"{statistics.mean(errors):.1%} | {statistics.median(errors):.1%}"


def judge_unknown_stacks(outcomes: list[Outcome]) -> None:
    others = [one for one in outcomes if one.run.stack not in (None, "nemo")]
    others = [one for one in others if one.kind != "tensor_between_nodes"]
    uncalibrated = [one.ratio for one in outcomes if one.run.stack is None]
    presets = [path.stem for path in ROOT.glob("presets/software/*.toml")]
    before: list[float] = []
    after: dict[str, list[tuple[float, bool]]] = {"its own preset": [], "other presets only": []}
    print("\n| Mean and median | Taken for `nemo` | | With its preset | | Without | |")
    for name, group in grouped(others, lambda one: one.run.series).items():
        runs = [one.run for one in random.Random(0).sample(group, min(len(group), SERIES_SIZE))]
        series = outcomes_of(Runs([run.with_job(software="nemo") for run in runs]))
        ratios = [one.ratio for one in series]
        uncalibrated += ratios
        if len(series) < 12:
            continue
        before += ratios
        family = str(runs[0].stack).partition("-")[0]
        strangers = [preset for preset in presets if not preset.startswith(family)]
        cells = [name, errors_of(ratios)]
        for pool, starts in zip(after.values(), (presets, strangers), strict=True):
            found = [each for seed in range(DRAWS) for each in calibrated(series, starts, seed)]
            cells.append(errors_of([ratio for ratio, _ in found]))
            pool += found
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"Uncalibrated: {errors_of(before)}")
    for label, pool in after.items():
        inside = statistics.mean(is_inside for _, is_inside in pool)
        print(f"With {label}: {errors_of([ratio for ratio, _ in pool])}, {inside:.0%} in range")
    write_range("nemo", "unknown", *middle(uncalibrated))
    write_range("nemo", "calibrated", *middle([ratio for ratio, _ in after["other presets only"]]))
