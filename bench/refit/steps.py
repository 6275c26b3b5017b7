"""Fits the figures of GPUs and stacks to measured steps, and to their memory."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from measured_steps import Run

from refit.model import Array, Model, fit, named
from refit.presets import Figure, fitted_to, used_by


class Runs:
    """Runs whose answers are remembered, since most figures change only a few of them."""

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.model = Model()
        self.known: dict[tuple[Any, ...], Any] = {}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "run.json")
            self.kinds = [self.model.ask("add", file=str(run.save(path)))["kind"] for run in runs]

    def uses(self, figures: list[Figure]) -> list[list[int]]:
        return [
            used_by(figures, run.scenario["node"]["gpu"], run.stack or "nemo") for run in self.runs
        ]

    def ask(
        self, question: str, figures: list[Figure], values: Array, uses: list[list[int]]
    ) -> list[Any]:
        keys = [(question, run, values[used].tobytes()) for run, used in enumerate(uses)]
        new = [run for run, key in enumerate(keys) if key not in self.known]
        asked = [[run, named(figures, values, uses[run])] for run in new]
        answers = self.model.ask(question, runs=asked)
        self.known.update(zip((keys[run] for run in new), answers, strict=True))
        return [self.known[key] for key in keys]


def weights_of(runs: list[Run]) -> Array:
    """A repeat of a layout on more GPUs says little that is new, so it counts for less."""
    layouts = [
        str([run.series, run.scenario["node"]["gpu"], run.job | {"global_batch": 0}])
        for run in runs
    ]
    counts = Counter(layouts)
    return np.array([counts[layout] ** -0.5 for layout in layouts])


def refit_steps(seen: Runs) -> None:
    """These fabrics do not block, so estimates are within about 2% of the simulated steps."""
    figures = fitted_to("steps")
    values = np.array([figure.read() for figure in figures])
    uses = seen.uses(figures)
    steps = np.array([run.step_s for run in seen.runs])

    def errors(tried: Array) -> Array:
        return np.array(np.log(seen.ask("estimate", figures, tried, uses)) - np.log(steps))

    values = fit(figures, errors, values, weights_of(seen.runs))
    for figure, value in zip(figures, values, strict=True):
        figure.write(value)


def memory_error(run: Run, usage: dict[str, float]) -> float:
    return float(np.log(usage[run.memory_kind] / run.memory_bytes)) if run.memory_bytes else 0.0


def refit_memory(seen: Runs) -> None:
    figures = fitted_to("memory")
    uses = seen.uses(figures)

    def errors(tried: Array) -> Array:
        usages = seen.ask("memory", figures, tried, uses)
        # Every run ran, so none can have needed more than its GPU has.
        excess = [max(0, np.log(usage["total"] / usage["capacity"])) for usage in usages]
        return np.array([*map(memory_error, seen.runs, usages), *excess])

    values = fit(figures, errors, np.array([figure.read() for figure in figures]))
    for figure, value in zip(figures, values, strict=True):
        figure.write(value)
