from __future__ import annotations

import json
import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sennit import _native
from sennit._arguments import whole_number
from sennit._errors import InputError, SimulationWarning

if TYPE_CHECKING:
    from numpy.typing import NDArray

_DEEPEST_TABLE = 32


class Result(dict[str, Any]):
    """What `sennit run --json` writes, with tables that `pandas.DataFrame` takes as they are."""

    _flows: dict[str, NDArray[Any]] | None = None

    @property
    def jobs(self) -> list[dict[str, Any]]:
        """A row a job. Nested fields have dotted names, as `flows.p99_s`."""
        return [_flatten(job) for job in self["jobs"]]

    @property
    def faults(self) -> list[dict[str, Any]]:
        return [_flatten(fault) for fault in self["faults"]]

    @property
    def links(self) -> list[dict[str, Any]]:
        """The busiest links."""
        return [_flatten(link) for link in self["network"]["hottest_links"]]

    @property
    def flows(self) -> dict[str, NDArray[Any]]:
        """The columns of `--flows`. A flow that did not finish ends at NaN."""
        if self._flows is None:
            raise InputError("this run kept no flows; call sennit.run(..., flows=True)")
        return self._flows


def run(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    settings: Mapping[str, Any] | None = None,
    *,
    threads: int | None = None,
    flows: bool = False,
    allow_plugins: bool = False,
) -> Result:
    """Simulates a scenario: a TOML file, or a dict of the same shape.

    `settings` are those of `--set`, as `{"job.0.size": "4MB"}`. Paths in a dict start from the
    working folder. Other threads run meanwhile, and Ctrl-C stops it. A run that stalls or passes
    its time limit still returns, with a warning and a `status` that says so.
    `allow_plugins` agrees to run the code of the plug-ins that the scenario names.
    """
    if threads is None:
        threads = _native.default_threads()
    text, flow_rows = _native.simulate(
        *native_scenario(scenario, settings),
        whole_number("threads", threads, 1, _native.max_threads),
        flows,
        allow_plugins,
    )
    result = Result(json.loads(text))
    if flows:
        result._flows = _flow_columns(flow_rows, [job["name"] for job in result["jobs"]])
    for warning in result["warnings"]:
        warnings.warn(warning, SimulationWarning, stacklevel=2)
    if result["status"] != "complete":
        what = "stalled" if result["status"] == "stalled" else "ran past its time limit"
        lines = [f"the work {what} at {result['time_s']:g} s:", *result["waiting"]]
        warnings.warn("\n  ".join(lines), SimulationWarning, stacklevel=2)
    return result


def native_scenario(
    scenario: str | os.PathLike[str] | Mapping[str, Any], settings: Mapping[str, Any] | None
) -> tuple[bytes, bool, list[bytes]]:
    """The scenario's path or text, whether that is a path, and the settings for `--set`."""
    if isinstance(scenario, Mapping):
        source = _toml(scenario, ())
    elif isinstance(scenario, str | os.PathLike):
        source = os.fsdecode(scenario)
        if "\0" in source:
            raise InputError(f"the scenario's path {source!r} holds a NUL")
    else:
        raise InputError(
            f"the scenario is of type {type(scenario).__name__}; give a path or a dict"
        )
    if not isinstance(settings, Mapping | None):
        raise InputError('settings must be a dict, as {"fabric.gpus": 1024}')
    pairs = [f"{key}={_toml(value, (key,))}" for key, value in (settings or {}).items()]
    return os.fsencode(source), not isinstance(scenario, Mapping), list(map(os.fsencode, pairs))


def _toml(value: Any, path: tuple[object, ...]) -> str:
    """One inline value, so that the scenario reader sees a dict just as it sees a file."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if len(path) > _DEEPEST_TABLE:
        raise InputError(f"scenario: {path[0]} is nested too deeply, or holds itself")
    if isinstance(value, bool | str):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    if isinstance(value, float):
        return float.__repr__(value)
    if isinstance(value, int) and abs(value) < 2**63:
        return int.__repr__(value)
    if isinstance(value, Mapping):
        pairs = (f"{_toml(str(k), path)} = {_toml(v, (*path, k))}" for k, v in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple | range):
        return "[" + ", ".join(_toml(item, (*path, i)) for i, item in enumerate(value)) + "]"
    mend = "leave it out" if value is None else "write text, a 64-bit number, a list or a dict"
    raise InputError(f"scenario: {'.'.join(map(str, path))} = {value!r} is no setting; {mend}")


def _flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    row = {}
    for key, value in table.items():
        if isinstance(value, dict):
            row.update(_flatten(value, f"{prefix}{key}."))
        else:
            row[prefix + key] = value
    return row


def _flow_columns(rows: bytearray, job_names: list[str]) -> dict[str, NDArray[Any]]:
    import numpy as np

    fields = [(name, "i8") for name in ("job", "from", "to", "bytes")]
    fields += [("start_s", "f8"), ("end_s", "f8")]
    table = np.frombuffer(rows, fields)
    columns = {name: table[name] for name, _ in fields}
    columns["job"] = np.array(job_names, object)[table["job"]]
    columns["time_s"] = table["end_s"] - table["start_s"]
    return columns
