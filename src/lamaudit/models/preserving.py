"""Calling a model in the middle of its training, and leaving it as it was."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from lamaudit.models.encode import evaluating

_WRAPPERS_FOLLOWED = 3


def modules_behind(model: object, depth: int = _WRAPPERS_FOLLOWED) -> list[nn.Module]:
    """The model if it is a module; else the modules that the function or object refers to."""
    if isinstance(model, nn.Module):
        return [model]
    if not depth or inspect.isclass(model) or inspect.ismodule(model):
        return []
    if inspect.ismethod(model):
        held = [model.__self__]
    elif isinstance(model, partial):
        held = [model.func, *model.args, *model.keywords.values()]
    elif inspect.isfunction(model):
        used = inspect.getclosurevars(model)
        held = [*used.nonlocals.values(), *used.globals.values(), *(model.__defaults__ or ())]
    else:
        held = list(getattr(model, "__dict__", {}).values())
    found = (module for each in held for module in modules_behind(each, depth - 1))
    return list({id(module): module for module in found}.values())


@contextmanager
def preserved(modules: Sequence[nn.Module]) -> Iterator[None]:
    """Evaluation mode for a block, after which the modes and the modules' tensors are as before.

    Some quantisers count or move their entries even in evaluation mode, so buffers and plain tensor
    attributes are put back. Parameters are not copied.
    """
    tables = [
        table for top in modules for each in top.modules() for table in (each._buffers, vars(each))
    ]
    saved = [
        (table, name, tensor, tensor.detach().clone())
        for table in tables
        for name, tensor in table.items()
        if isinstance(tensor, Tensor) and not (nn.parameter.is_lazy(tensor) or tensor.is_sparse)
    ]
    try:
        with ExitStack() as stack:
            for module in modules:
                stack.enter_context(evaluating(module))
            yield
    finally:
        for table, name, tensor, before in saved:
            table[name] = tensor
            if not torch.equal(tensor, before):
                tensor.data.copy_(before)
