"""Shows the backend's operations to PyTorch's profiler and flight recorder."""

import collections
import functools
import itertools
import json
import os
import pickle
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch._C import _distributed_c10d as c10d

Method = TypeVar("Method", bound=Callable[..., Any])
Entry = dict[str, Any]

# PyTorch's analyser refuses the entries of a backend that it does not know.
_KNOWN_BACKEND = "gloo"
# Clear of the numbers that PyTorch gives its own groups.
_group_ids = itertools.count(1 << 20)
_DEEPEST_STACK = 32

_is_profiling = torch.autograd._profiler_enabled


class Recorder:
    """The latest operations, as the flight recorder's entries.

    Python cannot add to PyTorch's own buffer, so these are merged into its dumps.
    """

    def __init__(self, capacity: int) -> None:
        self.entries: collections.deque[Entry] = collections.deque(maxlen=capacity)
        self.groups: dict[str, GroupTrace] = {}
        self.record_ids = itertools.count()

    def merged(
        self,
        dump: Entry,
        includeCollectives: bool | None = None,
        includeStackTraces: bool | None = None,
        onlyActive: bool | None = None,
    ) -> Entry:
        for group in list(self.groups.values()):
            config = {"name": group.name, "desc": "sennit", "ranks": str(group.ranks)}
            dump.setdefault("pg_config", {})[group.name] = config
            dump.setdefault("pg_status", {})[str(group.id)] = dict(group.status)
        if includeCollectives is False:
            return dump
        own = [
            {key: entry[key] for key in entry if key != "frames" or includeStackTraces is not False}
            for entry in list(self.entries)
            if not (onlyActive and entry["retired"])
        ]
        entries = dump.get("entries", []) + own
        dump["entries"] = sorted(entries, key=lambda entry: entry["time_created_ns"])
        return dump


_recorder: Recorder | None = None


def _start_recorder() -> Recorder | None:
    global _recorder
    size = os.environ.get("TORCH_FR_BUFFER_SIZE", "")
    if _recorder is not None or not size.isdecimal() or int(size) == 0:
        return _recorder
    recorder = _recorder = Recorder(int(size))
    as_pickle, as_json = c10d._dump_fr_trace, c10d._dump_fr_trace_json

    def dump(*arguments: Any, **options: Any) -> bytes:
        theirs = pickle.loads(as_pickle(*arguments, **options))
        wanted = {key: value for key, value in options.items() if key != "backend"}
        return pickle.dumps(recorder.merged(theirs, *arguments[:3], **wanted))

    def dump_json(includeCollectives: bool | None = None, onlyActive: bool | None = None) -> bytes:
        theirs = json.loads(as_json(includeCollectives, onlyActive))
        return json.dumps(recorder.merged(theirs, includeCollectives, False, onlyActive)).encode()

    c10d._dump_fr_trace, c10d._dump_fr_trace_json = dump, dump_json
    return recorder


def _describe(tensors: Any) -> tuple[list[list[int]], list[str]]:
    """Sizes and types. A list with a tensor for each rank counts as their stack."""
    sizes, types = [], []
    for item in [tensors] if isinstance(tensors, torch.Tensor) else tensors:
        parts = item if isinstance(item, list) else [item]
        if parts:
            sizes.append([len(parts)] * isinstance(item, list) + list(parts[0].shape))
            types.append(parts[0].type().rpartition(".")[2].removesuffix("Tensor"))
    return sizes, types


class GroupTrace:
    """One group's part of the flight record. `ranks` are its members' ranks in the whole job."""

    def __init__(self, name: str, ranks: list[int]) -> None:
        self.name, self.ranks = name, ranks
        self.id = next(_group_ids)
        self.recorder = _start_recorder()
        self.status = {
            "last_enqueued_collective": -1,
            "last_started_collective": -1,
            "last_completed_collective": -1,
        }
        self._collectives = self._messages = self._parts = 0
        if self.recorder is not None:
            self.recorder.groups[name] = self

    def of_part(self, members: list[int]) -> "GroupTrace":
        """For a split or a shrink. Every member gives it the same name."""
        self._parts += 1
        ranks = [self.ranks[member] for member in members]
        return GroupTrace(f"{self.name}/{self._parts}/{ranks[0]}", ranks)

    def begin(self, title: str, inputs: Any, outputs: Any, timeout_s: float) -> Entry | None:
        if self.recorder is None:
            return None
        is_p2p = title.startswith(("send", "recv"))
        self._messages += is_p2p
        self._collectives += not is_p2p
        self.status["last_enqueued_collective"] = self._collectives
        stack = itertools.islice(traceback.walk_stack(None), _DEEPEST_STACK)
        entry = {
            "frames": [
                {"name": frame.f_code.co_name, "filename": frame.f_code.co_filename, "line": line}
                for frame, line in stack
            ],
            "record_id": next(self.recorder.record_ids),
            "pg_id": self.id,
            "process_group": (self.name, "sennit"),
            "thread_name": threading.current_thread().name,
            "thread_id": str(threading.get_ident()),
            "collective_seq_id": self._collectives,
            "p2p_seq_id": self._messages,
            "op_id": self._collectives + self._messages,
            "profiling_name": f"{_KNOWN_BACKEND}:{title}",
            "time_created_ns": time.time_ns(),
            "state": "scheduled",
            "time_discovered_started_ns": None,
            "time_discovered_completed_ns": None,
            "duration_ms": None,
            "retired": False,
            "timeout_ms": round(1000 * timeout_s),
            "is_p2p": is_p2p,
        }
        entry["input_sizes"], entry["input_dtypes"] = _describe(inputs)
        entry["output_sizes"], entry["output_dtypes"] = _describe(outputs)
        self.recorder.entries.append(entry)
        return entry

    def complete(self, entry: Entry | None) -> None:
        if entry is None:
            return
        now = entry["time_discovered_completed_ns"] = time.time_ns()
        entry["duration_ms"] = (now - entry["time_created_ns"]) / 1e6
        entry["state"], entry["retired"] = "completed", True
        if not entry["is_p2p"]:
            self.status["last_completed_collective"] = entry["collective_seq_id"]


def traced(
    title: str, *, inputs: int | None = 1, outputs: int | None = 0
) -> Callable[[Method], Method]:
    """For a method of `Operations`, whose tensors are the arguments at these places.

    The title may name the arguments, as {1}, and this rank, as {rank}.
    """

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def call(self: Any, *arguments: Any, **options: Any) -> Any:
            trace: GroupTrace = self._trace
            if trace.recorder is None and not _is_profiling():
                return method(self, *arguments, **options)
            # A receive from any rank has no peer to show, so it shows this rank.
            shown = [self.comm.rank if each is None else each for each in arguments]
            name = title.format(*shown, rank=self.comm.rank)
            tensors: list[Any] = [
                [] if place is None else arguments[place] for place in (inputs, outputs)
            ]
            entry = trace.begin(name, tensors[0], tensors[1], self._timeout.total_seconds())
            with torch.profiler.record_function(f"sennit:{name}") as span:
                work = method(self, *arguments, **options)
                if work is None or work.is_completed():
                    if work is None or work.is_success():
                        trace.complete(entry)
                    return work
                future = work.get_future()
                span._call_end_callbacks_on_future(future)
            future.add_done_callback(lambda _: trace.complete(entry) if work.is_success() else None)
            return work

        return cast(Method, call)

    return decorate
