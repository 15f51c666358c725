"""The attributes of a model, seen through the wrappers that training puts around it."""

from __future__ import annotations

from typing import Any

# By name, so that asking imports no torch.
_WRAPPERS = {
    "DataParallel": "module",
    "DistributedDataParallel": "module",
    "AveragedModel": "module",
    "OptimizedModule": "_orig_mod",
}


def inner_module(model: object) -> Any:
    """The module inside one of torch's own wrappers; None for anything else."""
    for kind in type(model).__mro__:
        if kind.__name__ in _WRAPPERS and kind.__module__.startswith("torch."):
            return getattr(model, _WRAPPERS[kind.__name__])
    return None


def unwrapped(model: object) -> Any:
    """The model inside any DataParallel, DDP, AveragedModel or ``torch.compile``."""
    inner = inner_module(model)
    return model if inner is None else unwrapped(inner)


def attribute(model: object, name: str, default: Any = None) -> Any:
    """An attribute of a model or, if it is a wrapper that lacks it, of the model inside."""
    inner = inner_module(model)
    return getattr(model, name, default if inner is None else attribute(inner, name, default))
