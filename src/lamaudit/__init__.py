"""Audit what the algebraic errors of a latent action model do and do not show.

The names below are the public API. Each loads on first use, so importing the package loads no
torch.
"""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "demo": "api.demo",
    "inspect": "api.inspect",
    "extract": "api.extract",
    "run": "api.run",
    "score": "api.score",
    "check": "api.check",
    "plan": "api.plan",
    "collect": "api.collect",
    "seeds": "api.seeds",
    "policy": "api.policy",
    "report": "api.report",
    "status": "api.status",
    "Model": "models.protocol",
    "Pixels": "models.protocol",
    "TrainingData": "models.training_data",
    "Plan": "study.routes.plan",
    "load_adapter": "models.adapters.load",
    "impostor": "pairing.sampler",
    "constraint_loss": "models.losses",
    "additivity_error": "models.objectives",
    "reversibility_error": "models.objectives",
    "algebra_loss": "models.objectives",
    "repair_loss": "models.objectives",
    "anchor_loss": "models.objectives",
    "variance_hinge": "models.objectives",
    "Benchmark": "policy.benchmarks.protocol",
}
__all__ = list(_HOMES)


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'lamaudit' has no attribute {name!r}")
        return getattr(importlib.import_module(f"lamaudit.{_HOMES[name]}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the layers `policy` and `report` would hide the functions of the same names.
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*__all__, "__version__"]


sys.modules[__name__].__class__ = _Package
