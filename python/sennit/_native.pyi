from collections.abc import Callable, Sequence
from typing import Any

version: str
max_listed_layouts: int
max_plan_runs: int
max_threads: int

def address_of(array: object, /) -> int: ...
def default_threads() -> int: ...
def suggest(unknown: str, choices: Sequence[str], /) -> str: ...
def simulate(
    source: bytes,
    is_path: bool,
    settings: Sequence[bytes],
    threads: int,
    keep_flows: bool,
    allow_plugins: bool,
    /,
) -> tuple[str, bytearray]: ...
def plan_layout(
    scenario: tuple[bytes, bool, list[bytes]],
    allow_plugins: bool,
    threads: int,
    progress: Callable[[int, int, float], object] | None,
    job: str | None,
    free: Sequence[str],
    runs: int | None,
    top: int,
    export: str | None,
    /,
) -> tuple[str, str]: ...
def plan_fabric(
    scenario: tuple[bytes, bool, list[bytes]],
    allow_plugins: bool,
    threads: int,
    progress: Callable[[int, int, float], object] | None,
    job: str | None,
    free: Sequence[str],
    runs: int | None,
    within: float,
    judge: Sequence[str],
    /,
) -> tuple[str, str]: ...
def plan_optical(
    matrix: int,
    ports: int,
    switches: int,
    reconfiguration: float,
    algorithm: int,
    effort: int | None,
    seed: int | None,
    /,
) -> tuple[float, float, bytearray, bytearray, bytearray]: ...

class Pending:
    @property
    def source(self) -> int: ...
    def wait(self, seconds: float | None, /) -> bool: ...
    def done(self) -> bool: ...

class RouterHandle: ...

class Rank:
    def __init__(
        self,
        rank: int,
        size: int,
        store: object,
        timeout_ms: int,
        fp8_from: int,
        threads: int,
        texts: Sequence[str | None],
        /,
    ) -> None: ...
    def place(self) -> tuple[int, int]: ...
    def split(self, color: int, key: int, /) -> Rank | None: ...
    def shrink(self, excluded: Sequence[int], /) -> Rank: ...
    def close(self, patience: float | None, /) -> None: ...
    def abort(self) -> None: ...
    def set_timeout(self, milliseconds: int, wait: bool, /) -> Pending | None: ...
    def paths(self) -> list[dict[str, Any]]: ...
    def allocate(self, size: int, /) -> bytearray: ...
    def regular(
        self,
        operation: int,
        send: int,
        recv: int,
        count: int,
        dtype: int,
        op: int,
        root: int,
        precision: int,
        algorithm: int,
        error_feedback: int,
        owners: object,
        wait: bool,
        /,
    ) -> Pending | None: ...
    def barrier(self, wait: bool, /) -> Pending | None: ...
    def all_to_all_v(
        self,
        send: int,
        send_counts: Sequence[int],
        send_offsets: Sequence[int],
        recv: int,
        recv_counts: Sequence[int],
        recv_offsets: Sequence[int],
        dtype: int,
        owners: object,
        wait: bool,
        /,
    ) -> Pending | None: ...
    def dynamic(
        self,
        send: int,
        send_capacity: int,
        send_counts: int,
        send_offsets: int,
        recv: int,
        recv_capacity: int,
        recv_counts: int,
        dtype: int,
        owners: object,
        wait: bool,
        /,
    ) -> Pending | None: ...
    def post(
        self,
        sending: bool,
        data: int,
        count: int,
        dtype: int,
        peer: int,
        tag: int,
        owners: object,
        /,
    ) -> Pending: ...
    def make_router(
        self,
        experts_per_rank: int,
        top_k: int,
        hidden: int,
        token_capacity: int,
        row_capacity: int,
        dtype: int,
        /,
    ) -> RouterHandle: ...
    def dispatch(
        self,
        router: RouterHandle,
        tokens: int,
        token_count: int,
        experts: int,
        rows: int,
        row_counts: int,
        owners: object,
        wait: bool,
        /,
    ) -> Pending | None: ...
    def combine(
        self,
        router: RouterHandle,
        rows: int,
        weights: int,
        tokens: int,
        owners: object,
        wait: bool,
        /,
    ) -> Pending | None: ...
