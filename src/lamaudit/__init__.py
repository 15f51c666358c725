"""Audit what the algebraic errors of a latent action model do and do not show.

The names below are the public API. Each loads on first use, so importing the package loads no
torch.
"""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lamaudit.api.bench import bench as bench
    from lamaudit.api.check import check as check
    from lamaudit.api.collect import collect as collect
    from lamaudit.api.demo import demo as demo
    from lamaudit.api.encode import encode as encode
    from lamaudit.api.extract import extract as extract
    from lamaudit.api.inspect import inspect as inspect
    from lamaudit.api.monitor import Monitor as Monitor
    from lamaudit.api.plan import plan as plan
    from lamaudit.api.policy import policy as policy
    from lamaudit.api.report import load as load
    from lamaudit.api.report import report as report
    from lamaudit.api.run import run as run
    from lamaudit.api.score import score as score
    from lamaudit.api.seeds import seeds as seeds
    from lamaudit.api.status import status as status
    from lamaudit.core.errors import InputError as InputError
    from lamaudit.core.errors import LamauditError as LamauditError
    from lamaudit.core.results import Finding as Finding
    from lamaudit.core.results import Results as Results
    from lamaudit.models.adapters.load import load_adapter as load_adapter
    from lamaudit.models.constraint import constraint_loss as constraint_loss
    from lamaudit.models.losses import additivity_error as additivity_error
    from lamaudit.models.losses import algebra_loss as algebra_loss
    from lamaudit.models.losses import anchor_loss as anchor_loss
    from lamaudit.models.losses import repair_loss as repair_loss
    from lamaudit.models.losses import reversibility_error as reversibility_error
    from lamaudit.models.losses import variance_hinge as variance_hinge
    from lamaudit.models.protocol import Model as Model
    from lamaudit.models.protocol import Pixels as Pixels
    from lamaudit.models.training_data import TrainingData as TrainingData
    from lamaudit.pairing.sampler import context_frames as context_frames
    from lamaudit.pairing.sampler import impostor as impostor
    from lamaudit.policy.benchmarks.protocol import Benchmark as Benchmark
    from lamaudit.sources.plan.plan import Plan as Plan

__version__ = "0.3.0"

_HOMES = {
    "demo": "api.demo",
    "inspect": "api.inspect",
    "extract": "api.extract",
    "run": "api.run",
    "score": "api.score",
    "bench": "api.bench",
    "encode": "api.encode",
    "check": "api.check",
    "plan": "api.plan",
    "collect": "api.collect",
    "seeds": "api.seeds",
    "policy": "api.policy",
    "report": "api.report",
    "load": "api.report",
    "status": "api.status",
    "Monitor": "api.monitor",
    "Results": "core.results",
    "Finding": "core.results",
    "InputError": "core.errors",
    "LamauditError": "core.errors",
    "Model": "models.protocol",
    "Pixels": "models.protocol",
    "TrainingData": "models.training_data",
    "Plan": "sources.plan.plan",
    "load_adapter": "models.adapters.load",
    "impostor": "pairing.sampler",
    "context_frames": "pairing.sampler",
    "constraint_loss": "models.constraint",
    "additivity_error": "models.losses",
    "reversibility_error": "models.losses",
    "algebra_loss": "models.losses",
    "repair_loss": "models.losses",
    "anchor_loss": "models.losses",
    "variance_hinge": "models.losses",
    "Benchmark": "policy.benchmarks.protocol",
}
__all__ = list(_HOMES)


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'lamaudit' has no attribute {name!r}")
        return getattr(importlib.import_module(f"lamaudit.{_HOMES[name]}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the layers `bench`, `policy` and `report` would hide the functions so named.
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*__all__, "__version__"]

    def __reduce__(self) -> tuple[Any, ...]:
        # A notebook's recipe is pickled with its globals, and cloudpickle knows plain modules only.
        return importlib.import_module, (__name__,)


sys.modules[__name__].__class__ = _Package
