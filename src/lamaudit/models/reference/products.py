"""Matrix products of a stack of models, on the faster of the CPU's two libraries.

PyTorch's MKL runs at half speed on AMD processors with AVX-512, and its oneDNN does not.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

_LEAST_WIDTH = 256
"""On narrower inputs, the cost of calling oneDNN eats the gain."""


def _linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``torch.nn.functional.linear``, by the operator that torch.compile uses for it."""
    product: Tensor = torch.ops.mkldnn._linear_pointwise(values, weight, bias, "none", [], "")
    return product


@cache
def _one_dnn_is_faster() -> bool:
    """Told by the processor's make and not by a timing, so that a machine repeats its numbers."""
    with suppress(OSError, AttributeError, RuntimeError), Path("/proc/cpuinfo").open() as lines:
        is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
        if is_wide and torch.backends.mkl.is_available() and "AuthenticAMD" in lines.read(256):
            # The operator is not public, so it is tried before it is trusted.
            values = torch.arange(12.0).reshape(3, 4)
            return torch.equal(_linear(values.T, values.T), values.T @ values)
    return False


def _multiplied(left: Tensor, right: Tensor) -> Tensor:
    products = [_linear(one, other.T) for one, other in zip(left, right, strict=True)]
    return products[0][None] if len(products) == 1 else torch.stack(products)


class _OneDnnAffine(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(values, weight)
        product = _multiplied(values, weight)
        return product if bias is None else product.add_(bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (values, weight), needs = context.saved_tensors, context.needs_input_grad
        gradient = gradient.contiguous()
        return (
            _multiplied(gradient, weight.mT) if needs[0] else None,
            _multiplied(values.mT, gradient) if needs[1] else None,
            gradient.sum(dim=1, keepdim=True) if needs[2] else None,
        )


def affine(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """(K, n, out) ``values @ weight + bias``, from (K, n, in), (K, in, out) and (K, 1, out)."""
    is_plain = values.is_cpu and values.dtype == weight.dtype == torch.float32
    if (
        is_plain
        and weight.requires_grad
        and weight.shape[1] >= _LEAST_WIDTH
        and _one_dnn_is_faster()
    ):
        product: Tensor = _OneDnnAffine.apply(values, weight, bias)  # type: ignore[no-untyped-call]
        return product
    return torch.bmm(values, weight) if bias is None else torch.baddbmm(bias, values, weight)
