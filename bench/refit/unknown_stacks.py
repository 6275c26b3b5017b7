"""Takes other stacks' runs for nemo's, as a user would whose stack has no preset."""

import random
import statistics
from dataclasses import replace

from measured_steps import Run

from refit.judge import Outcome, grouped, middle, outcomes_of
from refit.presets import merged, names_in, settings_of, write_range
from refit.steps import Runs

DRAWS = 8
SERIES_SIZE = 16  # A series gives this many runs.
LEAST_SERIES = 12  # A smaller one is calibrated on only if its stack really has no preset.
CHOICES = ("sequence_parallel", "sharding", "overlap", "dispatch")

Judged = list[tuple[Outcome, bool]]  # With whether each fell inside the calibrated range.


def with_choices(run: Run) -> Run:
    """States what the run's owner would know of it, and the scenario leaves to the stack."""
    job = run.fully_stated().job
    if run.stack is None:
        return run.with_job(**job)
    stack = settings_of("software", run.stack)
    keys = (*CHOICES, "recompute_modules") if job.get("recompute") == "selective" else CHOICES
    job = merged({key: stack[key] for key in keys}, job)
    job["overlap"]["context"] &= job.get("context_exchange") != "all-to-all"
    return run.with_job(**job)


def as_nemo(runs: list[Run]) -> Runs:
    return Runs([run.with_job(software="nemo") for run in runs])


def calibrated(series: Runs, starts: list[str]) -> Judged:
    """Calibrates on three random runs and predicts the others, several times over."""
    before = outcomes_of(series)
    judged = []
    for seed in range(DRAWS):
        order = random.Random(seed).sample(range(len(before)), len(before))
        answers = series.model.ask("calibrate", known=order[:3], others=order[3:], starts=starts)
        for index, (step_s, low, high) in zip(order[3:], answers, strict=True):
            outcome = replace(before[index], step_s=step_s)
            judged.append((outcome, low <= outcome.ratio <= high))
    return judged


def print_row(name: str, before: list[Outcome], after: Judged, stated: Judged) -> None:
    errors = [outcome.error for outcome, _ in after]
    figures = (
        statistics.mean(outcome.error for outcome in before),
        statistics.mean(errors),
        statistics.median(errors),
        statistics.mean(is_inside for _, is_inside in after),
        statistics.mean(outcome.error for outcome, _ in stated),
    )
    print(f"| {name} | {' | '.join(f'{figure:.1%}' for figure in figures)} |", flush=True)


def judge_unknown_stacks(outcomes: list[Outcome]) -> None:
    others = [one for one in outcomes if one.run.stack != "nemo"]
    others = [one for one in others if one.kind != "tensor_between_nodes"]
    uncalibrated: list[Outcome] = []
    before: list[Outcome] = []
    after: Judged = []
    stated: Judged = []
    print("\n| Series | Before | After | Median | In range | Choices stated |\n|---|" + "--:|" * 5)
    for name, group in grouped(others, lambda one: one.run.series).items():
        runs = [one.run for one in random.Random(0).sample(group, min(len(group), SERIES_SIZE))]
        series = as_nemo(runs)
        uncalibrated += (first := outcomes_of(series))
        if len(runs) < (LEAST_SERIES if runs[0].stack else 5):
            continue
        family = str(runs[0].stack).partition("-")[0]
        starts = [stack for stack in names_in("software") if not stack.startswith(family)]
        plain = calibrated(series, starts)
        chosen = calibrated(as_nemo(list(map(with_choices, runs))), starts)
        print_row(name, first, plain, chosen)
        before, after, stated = before + first, after + plain, stated + chosen
    print_row("All", before, after, stated)
    aside = ([each for each in pool if each[0].run.is_kept_aside] for pool in (after, stated))
    print_row("Those kept aside", [one for one in before if one.run.is_kept_aside], *aside)
    write_range("nemo", "unknown", *middle([outcome.ratio for outcome in uncalibrated]))
    write_range("nemo", "calibrated", *middle([outcome.ratio for outcome, _ in after]))
