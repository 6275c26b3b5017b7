"""Asks bench/figures.cpp what the simulator gives for some figures, and fits them."""

import json
import subprocess
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from refit.presets import ROOT, Figure

Array = NDArray[np.float64]

# For each figure: what to expect before any measurement, the deviation of its logarithm, and its
# upper limit. These keep a figure plausible where few measurements depend on it.
PRIORS = {
    "matmul": (0.8, 0.5, 1),
    "fp8_matmul": (0.7, 0.5, 1),
    "fp4_matmul": (0.5, 0.5, 1),
    "matmul_ramp": (64, 2, 4096),
    "matmul_tail": (0.2, 2, 4),
    "attention": (0.6, 0.5, 1),
    "attention_ramp": (256, 2, 4096),
    "softmax_width": (80, 1, 1024),
    "portable_attention": (0.6, 0.3, 1),
    "memory": (0.8, 0.5, 1),
    "kernel": (4e-6, 1, 0.01),
    "sustained": (0.92, 0.04, 2),
    "overlap.tensor": (0.5, 0.5, 1),
    "speed": (0.95, 0.1, 2),
    "attention_speed": (0.9, 0.3, 2),
    "elementwise_speed": (0.7, 0.35, 1.25),
    "expert_speed": (0.85, 0.25, 2),
    "cast_speed": (1.5, 0.6, 10),
    "loss_speed": (0.7, 0.7, 10),
    "optimizer_speed": (0.6, 0.5, 1.25),
    "misaligned_speed": (0.3, 1, 1),
    "launch": (60e-6, 0.6, 0.01),
    "call": (100e-6, 0.7, 0.01),
    "routing": (1.5e-3, 0.7, 0.1),
    "step_overhead": (0.015, 1, 100),
    "fabric_call": (100e-6, 1.5, 0.1),
    "fabric_speed": (0.75, 0.4, 1),
    "interference": (0.15, 0.7, 0.9),
    "expert_spread": (0.5, 1, 10),
    "activation_memory": (1.05, 0.1, 10),
    "logit_bytes": (8, 0.6, 64),
    "fragmentation": (0.12, 0.5, 4),
    "buffers": (3e9, 0.5, 1e12),
}

# Errors beyond this count by their size and not its square, so that odd runs do not drag the fit.
USUAL_ERROR = 0.04


class Model:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [ROOT / "build/bench/bench_figures"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, question: str, **details: Any) -> Any:
        assert self.process.stdin is not None and self.process.stdout is not None
        print(json.dumps({"ask": question, **details}), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def named(figures: list[Figure], values: Array, used: Iterable[int]) -> dict[str, dict[str, float]]:
    tables: dict[str, dict[str, float]] = {"gpus": {}, "software": {}}
    for index in used:
        tables[figures[index].folder][figures[index].key] = values[index]
    return tables


def fit(
    figures: list[Figure],
    errors: Callable[[Array], Array],
    start: Array,
    weights: Array | float = 1.0,
) -> Array:
    """`errors` gives the logarithm of predicted over measured, for values of the figures."""
    centres, deviations, limits = np.array([PRIORS[figure.key] for figure in figures]).T

    def residuals(logs: Array) -> Array:
        scaled = errors(np.exp(logs)) / USUAL_ERROR
        softened = np.sign(scaled) * np.sqrt(2 * weights * (np.hypot(1, scaled) - 1))
        return np.concatenate([softened, (logs - np.log(centres)) / deviations])

    def slopes(logs: Array) -> Array:
        step = 0.01
        here = residuals(logs)
        return (
            np.array([here - residuals(logs - step * axis) for axis in np.eye(len(logs))]).T / step
        )

    lowest, highest = np.log(centres) - 12 * deviations, np.log(limits)
    found = least_squares(
        residuals,
        np.clip(np.log(start), lowest + 1e-6, highest - 1e-6),
        slopes,
        bounds=(lowest, highest),
        x_scale=deviations,
        ftol=2e-4,
        max_nfev=30,
    )
    return np.array(np.exp(found.x))
