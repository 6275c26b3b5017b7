"""Takes Gloo's place in programs that name Gloo."""

import functools
import inspect
from typing import Any

from torch.distributed import distributed_c10d

from sennit._errors import InputError
from sennit.torch._backend import HAS_PYTHON_BACKENDS, NAME


def _in_place_of(backend: str) -> str:
    by_device = distributed_c10d.BackendConfig(backend).get_device_backend_map()
    if by_device.get("cpu") != "gloo":
        return backend
    if set(by_device.values()) == {"gloo"}:
        return NAME
    if not HAS_PYTHON_BACKENDS:
        raise InputError(f"to take Gloo's place in {backend!r}, sennit needs PyTorch 2.16")
    return ",".join(f"{device}:{name}" for device, name in (by_device | {"cpu": NAME}).items())


@functools.cache
def replace_gloo() -> None:
    """From now on, a process group that asks for Gloo on the CPU gets Sennit.

    `get_backend()` still answers as the program expects, and `get_backend_config()` names Sennit.
    """
    make_group = distributed_c10d._new_process_group_helper
    signature = inspect.signature(make_group)

    @functools.wraps(make_group)
    def make_ours(*arguments: Any, **options: Any) -> Any:
        bound = signature.bind(*arguments, **options)
        asked = bound.arguments["backend"]
        bound.arguments["backend"] = _in_place_of(asked)
        group, store = make_group(*bound.args, **bound.kwargs)
        groups = distributed_c10d._world.pg_map
        if group in groups:
            groups[group] = (asked, groups[group][1])
        return group, store

    distributed_c10d._new_process_group_helper = make_ours
