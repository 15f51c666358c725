"""Calling a model in the middle of its training, and leaving it as it was."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from lamaudit.models.encode import evaluating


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
