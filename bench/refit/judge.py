"""Judges the presets on the runs that were kept aside, and writes their ranges from the errors."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from measured_steps import Run

from refit.presets import names_in, write_range
from refit.steps import Runs, memory_error

T = TypeVar("T")
Range = tuple[float, float]

NO_FIGURES: dict[str, dict[str, float]] = {"gpus": {}, "software": {}}
KINDS = ("dense", "experts", "tensor_between_nodes")
# A stack's own errors are pooled with all stacks', which count as this many runs.
POOLED_RUNS = 20


@dataclass(frozen=True)
class Outcome:
    run: Run
    kind: str
    step_s: float
    memory: dict[str, float]

    @property
    def ratio(self) -> float:
        return self.run.step_s / self.step_s

    @property
    def error(self) -> float:
        return abs(self.step_s / self.run.step_s - 1)


def grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def outcomes_of(runs: Runs, question: str = "estimate") -> list[Outcome]:
    asked = [[index, NO_FIGURES] for index in range(len(runs.runs))]
    answers = (runs.model.ask(each, runs=asked) for each in (question, "memory"))
    return [Outcome(*each) for each in zip(runs.runs, runs.kinds, *answers, strict=True)]


def middle(ratios: list[float], weights: list[float] | None = None) -> Range:
    """The middle 80%, and always the prediction itself."""
    low, high = np.quantile(ratios, [0.1, 0.9], weights=weights, method="inverted_cdf")
    return min(float(low), 1), max(float(high), 1)


def range_of(aside: list[Outcome], stack: str, kind: str) -> Range:
    alike = [outcome for outcome in aside if outcome.kind == kind]
    weights = [(outcome.run.stack == stack) + POOLED_RUNS / len(alike) for outcome in alike]
    return middle([outcome.ratio for outcome in alike], weights)


def share_in_range(aside: list[Outcome]) -> float:
    """Each run is judged by the range that the other layouts would give."""

    def is_inside(outcome: Outcome) -> bool:
        others = [other for other in aside if other.run.layout != outcome.run.layout]
        low, high = range_of(others, str(outcome.run.stack), outcome.kind)
        return low <= outcome.ratio <= high

    return statistics.mean(map(is_inside, aside))


def regret(outcomes: list[Outcome]) -> tuple[float, int]:
    """Returns how much slower the predicted best layout ran than the best, and the tasks."""

    def task_of(outcome: Outcome) -> str:
        scenario, job = outcome.run.scenario, outcome.run.job
        work = [job.get(key) for key in ("model", "global_batch", "sequence", "dtype")]
        return str([outcome.run.series, scenario["fabric"], scenario["node"], work])

    tasks = [task for task in grouped(outcomes, task_of).values() if len(task) >= 3]
    losses = [
        min(task, key=lambda one: one.step_s).run.step_s / min(one.run.step_s for one in task) - 1
        for task in tasks
    ]
    return statistics.mean(losses), len(tasks)


def error_cells(outcomes: list[Outcome]) -> str:
    errors = [outcome.error for outcome in outcomes]
    if not errors:
        return "0 | | "
    return f"{len(errors)} | {statistics.mean(errors):.1%} | {statistics.median(errors):.1%}"


def print_errors(outcomes: list[Outcome]) -> None:
    print("\n| Stack | Kept aside | Mean | Median | Fitted | Mean | Median |\n|---|" + "--:|" * 6)
    stacks = grouped(outcomes, lambda one: f"`{one.run.stack}`" if one.run.stack else "No preset")
    for name, group in {**dict(sorted(stacks.items())), "All": outcomes}.items():
        parts = grouped(group, lambda one: one.run.is_kept_aside)
        print(f"| {name} | {error_cells(parts[True])} | {error_cells(parts[False])} |")


def print_memory(aside: list[Outcome]) -> None:
    stated = [one for one in aside if one.run.memory_bytes is not None]
    errors = [abs(np.expm1(memory_error(one.run, one.memory))) for one in stated]
    fitting = sum(one.memory["total"] <= one.memory["capacity"] for one in aside)
    print(f"Memory: mean error {np.mean(errors):.1%} on {len(stated)} runs kept aside")
    print(f"Said to fit: {fitting} of the {len(aside)} runs kept aside, which all ran")
    # No run is known to have run out of memory, so the GPU shrinks until each would have.
    for excess in (0.05, 0.1, 0.2):
        called = sum(memory_error(one.run, one.memory) > -np.log1p(excess) for one in stated)
        print(f"Called out of memory if it needs {excess:.0%} too much: {called} of {len(stated)}")


def judge(runs: list[Run]) -> list[Outcome]:
    parts = grouped(runs, lambda run: run.is_kept_aside)
    outcomes = outcomes_of(Runs(parts[True]), "simulate") + outcomes_of(Runs(parts[False]))
    aside = [one for one in outcomes if one.run.is_kept_aside and one.run.stack]
    for stack in names_in("software"):
        for kind in KINDS:
            write_range(stack, kind, *range_of(aside, stack, kind))
    print_errors(outcomes)
    print(f"In range: {share_in_range(aside):.0%}")
    for name, group in (("kept aside", aside), ("all", outcomes)):
        print("Regret, {}: {:.1%} over {} tasks".format(name, *regret(group)))
    print_memory(aside)
    return outcomes
