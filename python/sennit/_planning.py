from __future__ import annotations

import json
import math
import numbers
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sennit import _native
from sennit._arguments import text, whole_number
from sennit._errors import InputError, SimulationWarning
from sennit._simulation import native_scenario

Progress = Callable[[int, int, float], object]

_SECONDS_BETWEEN_LINES = 10


class Plan(dict[str, Any]):
    """What `sennit plan layout --json` or `sennit plan fabric --json` writes.

    Printing it gives the command's summary.
    """

    _summary = ""

    def __str__(self) -> str:
        return self._summary


def plan_layout(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    settings: Mapping[str, Any] | None = None,
    *,
    top: int = 5,
    free: str | Iterable[str] = (),
    export: str | None = None,
    job: str | None = None,
    runs: int | None = None,
    threads: int | None = None,
    progress: Progress | bool = True,
    allow_plugins: bool = False,
) -> Plan:
    """Finds a training job's fastest layouts, as `sennit plan layout` does.

    `scenario` and `settings` are as `run` takes them, and the other arguments are the command's
    flags. `progress` writes a line to standard error every ten seconds. It may instead be a
    function of the runs done, the most runs, and the best step so far, which is at first infinite.
    Ctrl-C returns the best so far, with a warning, and with `interrupted` set.
    """
    answer = _native.plan_layout(
        native_scenario(scenario, settings),
        allow_plugins,
        *_search_arguments(threads, progress, job, free, runs),
        whole_number("top", top, 1, _native.max_listed_layouts),
        text("export", export, "megatron"),
    )
    return _plan_of(*answer, "layouts")


def plan_fabric(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    settings: Mapping[str, Any] | None = None,
    *,
    within: float = 0.02,
    free: str | Iterable[str] = (),
    judge: str | Iterable[str] = (),
    job: str | None = None,
    runs: int | None = None,
    threads: int | None = None,
    progress: Progress | bool = True,
    allow_plugins: bool = False,
) -> Plan:
    """Finds the cheapest fabric whose step is near the best, as `sennit plan fabric` does.

    The arguments are the command's flags, or are as in `plan_layout`.
    """
    tolerance: object = within
    if not (isinstance(tolerance, numbers.Real) and 0 <= within <= 1):
        raise InputError(f"within = {within!r}: write a share from 0 to 1, as 0.02 for 2%")
    answer = _native.plan_fabric(
        native_scenario(scenario, settings),
        allow_plugins,
        *_search_arguments(threads, progress, job, free, runs),
        float(within),
        _words("judge", judge, "scattered"),
    )
    return _plan_of(*answer, "designs")


def _search_arguments(
    threads: int | None, progress: Any, job: str | None, free: Any, runs: int | None
) -> tuple[int, Progress | None, str | None, list[str], int | None]:
    if threads is None:
        threads = _native.default_threads()
    if isinstance(progress, bool):
        progress = _progress_lines() if progress else None
    elif not callable(progress):
        raise InputError("progress must be True, False or a function of three numbers")
    return (
        whole_number("threads", threads, 1, _native.max_threads),
        progress,
        text("job", job, "train"),
        _words("free", free, "all"),
        None if runs is None else whole_number("runs", runs, 1, _native.max_plan_runs),
    )


def _words(name: str, value: Any, example: str) -> list[str]:
    words = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(word, str) for word in words):
        raise InputError(f'{name} must be text or a list of it, as "{example}"')
    return words


def _progress_lines() -> Progress:
    due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def show(runs: int, max_runs: int, best_step_s: float) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        due = time.monotonic() + _SECONDS_BETWEEN_LINES
        best = f", best step {best_step_s:.4g} s" if math.isfinite(best_step_s) else ""
        print(f"sennit: {runs} of at most {max_runs} runs{best}", file=sys.stderr)

    return show


def _plan_of(written: str, summary: str, listed: str) -> Plan:
    plan = Plan(json.loads(written))
    plan._summary = summary
    lines = list(plan["warnings"])
    if plan["interrupted"]:
        lines.append("the search was stopped, so this is the best so far")
    elif not plan[listed]:
        lines.append(plan["conclusion"])
    for line in lines:
        warnings.warn(line, SimulationWarning, stacklevel=3)
    return plan
