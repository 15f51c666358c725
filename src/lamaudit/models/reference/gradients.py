"""The backward pass of the reference models, written out.

At these sizes autograd's bookkeeping costs about as much as the matrix products. Each function is
the derivative of its namesake in ``objectives``, and the tests compare the two. ``d_x`` is the
gradient of the loss with respect to ``x``. Nothing mixes the cells on the leading axis, so one that
diverges leaves the others unharmed.
"""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from lamaudit.models.losses import CLAMP, VARIANCE_FLOOR, Hinge, TripleCodes
from lamaudit.models.reference.network import StackedNetwork


def squared_error(predicted: Tensor, true: Tensor) -> Tensor:
    return (predicted - true).mul_(2 / (true.shape[1] * true.shape[2]))


def anchor(predicted: Tensor, true: Tensor) -> Tensor:
    if true.is_floating_point():
        return squared_error(predicted, true)
    chances, label = predicted.softmax(dim=-1), true.unsqueeze(-1)
    return chances.scatter_(-1, label, chances.gather(-1, label) - 1).div_(true.shape[1])


def variance_hinge(states: Tensor) -> Tensor:
    centred = states - states.mean(dim=1, keepdim=True)
    spread = (centred * centred).mean(dim=1, keepdim=True).add_(VARIANCE_FLOOR).sqrt_()
    return centred.mul_((spread < 1) / (spread * -(states.shape[1] * states.shape[2])))


class _Error:
    """``|residual| / max(|reference|, CLAMP)`` for each triple, shaped (K, batch, 1)."""

    def __init__(self, residual: Tensor, reference: Tensor) -> None:
        self._residual, self._reference = residual, reference
        self._size = torch.linalg.vector_norm(residual, dim=-1, keepdim=True)
        self._scale = torch.linalg.vector_norm(reference, dim=-1, keepdim=True).clamp_min_(CLAMP)
        self.value: Tensor = self._size / self._scale

    def backward(self, slope: Tensor, d_reference: Tensor) -> Tensor:
        """Add the normaliser's part to ``d_reference``, and return ``d_residual``."""
        slope = slope / self._scale
        d_scale = slope * self.value * (self._scale > CLAMP)
        d_reference.addcmul_(self._reference, d_scale.div_(self._scale), value=-1)
        return self._residual.mul_(torch.where(self._size > 0, slope / self._size, 0.0))


def _additivity(z: TripleCodes) -> _Error:
    return _Error((z["ac"] - z["ab"]).sub_(z["bc"]), z["ac"])


def _reversibility(z: TripleCodes) -> _Error:
    return _Error(z["ba"] + z["ab"], z["ab"])


def _add_additivity(error: _Error, d_z: TripleCodes, slope: Tensor) -> None:
    d_residual = error.backward(slope, d_z["ac"])
    d_z["ac"].add_(d_residual)
    d_z["ab"].sub_(d_residual)
    d_z["bc"].sub_(d_residual)


def _add_reversibility(error: _Error, d_z: TripleCodes, slope: Tensor) -> None:
    d_residual = error.backward(slope, d_z["ab"])
    d_z["ab"].add_(d_residual)
    d_z["ba"].add_(d_residual)


def add_algebra(z: TripleCodes, d_z: TripleCodes, weight: Tensor) -> None:
    """Add the gradient of ``weight * algebra_loss`` to ``d_z``."""
    slope = weight / z["ab"].shape[1]
    _add_additivity(_additivity(z), d_z, slope)
    _add_reversibility(_reversibility(z), d_z, slope)


def add_hinge(
    z: TripleCodes, d_z: TripleCodes, weight: Tensor, margin: Tensor, hinge: Hinge
) -> None:
    """Add the gradient of the negatives' part of ``weight * repair_loss`` to ``d_z``."""
    slope, additivity = -weight / z["ab"].shape[1], _additivity(z)
    if hinge == "triple":
        _add_additivity(additivity, d_z, slope * (additivity.value < margin))
        return
    reversibility = _reversibility(z)
    slope = slope * ((additivity.value + reversibility.value).mean(dim=1, keepdim=True) < margin)
    _add_additivity(additivity, d_z, slope)
    _add_reversibility(reversibility, d_z, slope)


class Backward:
    """Writes the gradients of a network's weights, after its forward pass."""

    def __init__(self, network: StackedNetwork, gradients: Mapping[str, Tensor]) -> None:
        self._network, self._gradients = network, gradients

    def _record(self, name: str, values: Tensor, d_output: Tensor) -> None:
        torch.bmm(values.mT, d_output, out=self._gradients[f"{name}.weight"])
        if f"{name}.bias" in self._gradients:
            torch.sum(d_output, dim=1, keepdim=True, out=self._gradients[f"{name}.bias"])

    def through(self, name: str, d_output: Tensor) -> Tensor:
        """The gradient of a linear layer's input."""
        return torch.bmm(d_output, self._network.weights[f"{name}.weight"].mT)

    def linear(self, name: str, values: Tensor, d_output: Tensor) -> Tensor:
        self._record(name, values, d_output)
        return self.through(name, d_output)

    def two_layers(self, name: str, d_output: Tensor) -> Tensor:
        """Returns the hidden layer's gradient, since that of the input is often not needed."""
        values, hidden, active = self._network.activations[name]
        d_active = self.linear(f"{name}.1", active, d_output)
        d_hidden: Tensor = torch.ops.aten.gelu_backward(d_active, hidden)
        self._record(f"{name}.0", values, d_hidden)
        return d_hidden

    def decoder(self, code: Tensor, d_target: Tensor) -> tuple[Tensor, Tensor]:
        """``d_code`` and ``d_source``, given the gradient of the predicted target state."""
        if "decode.weight" in self._gradients:
            return self.linear("decode", code, d_target), d_target
        d_inputs = self.through("decode.0", self.two_layers("decode", d_target))
        return d_inputs[..., -code.shape[-1] :], d_inputs[..., : -code.shape[-1]]
