"""The network stack for AI training: a simulator, and collectives on arrays and CPU tensors.

`import sennit.torch` adds the "sennit" backend to `torch.distributed`.
"""

from sennit import _loading  # noqa: F401 (It must be the first to load the extension.)
from sennit._communicator import Communicator, Request, Store
from sennit._errors import CommError, InputError, SimulationWarning
from sennit._native import version as __version__
from sennit._optical import OpticalPlan, plan_optical
from sennit._planning import Plan, plan_fabric, plan_layout
from sennit._router import Router
from sennit._simulation import Result, run

__all__ = [
    "CommError",
    "Communicator",
    "InputError",
    "OpticalPlan",
    "Plan",
    "Request",
    "Result",
    "Router",
    "SimulationWarning",
    "Store",
    "__version__",
    "plan_fabric",
    "plan_layout",
    "plan_optical",
    "run",
]
