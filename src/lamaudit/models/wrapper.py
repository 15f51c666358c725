"""The one wrapper through which lamaudit calls a model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lamaudit.core.arrays import Floats, to_array
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.features.precision import without_tf32
from lamaudit.models.compositions import OWN, Composition, composition_of, named_composition
from lamaudit.models.protocol import accepts
from lamaudit.usercode.attributes import attribute
from lamaudit.usercode.modules import evaluating
from lamaudit.usercode.user_code import parameters

_PRECISIONS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


class Placement(NamedTuple):
    """The device and the precision of a model's inputs."""

    device: str
    dtype: torch.dtype = torch.float32

    def place(self, tensor: Tensor, copy: bool) -> Tensor:
        """The tensor on this device and in this precision. Bytes stay bytes."""
        dtype = self.dtype if tensor.is_floating_point() else tensor.dtype
        return tensor.to(self.device, dtype, copy=copy)


def _placements(module: nn.Module) -> list[Placement]:
    """Those of a module's parameters, float32 first. Without any, the devices of its buffers."""
    found = [
        Placement(str(part.device), part.dtype)
        for part in module.parameters()
        if part.dtype in _PRECISIONS and not part.is_meta
    ] or [Placement(str(part.device)) for part in module.buffers() if not part.is_meta]
    return sorted(dict.fromkeys(found), key=lambda one: _PRECISIONS.index(one.dtype))


def device_of(model: object, otherwise: str = "cpu") -> str:
    """Where a module's weights are."""
    own = _placements(model) if isinstance(model, nn.Module) else []
    return own[0].device if own else otherwise


def code_levels(output: object, batch: int) -> dict[str, Tensor]:
    """What a model returned, by level: the primary one first, and ``ids`` last."""
    levels: dict[str, Any] = dict(output) if isinstance(output, Mapping) else {"": output}
    remedy = "Return one tensor with the batch on its first axis, or a dict of named ones."
    for name, code in levels.items():
        named = f" for {name!r}" if name else ""
        if not isinstance(code, Tensor):
            raise InputError(f"the model returned a {type(code).__name__}{named}", remedy)
        if code.ndim == 0 or len(code) != batch:
            shape = tuple(code.shape)
            raise InputError(f"the model returned shape {shape}{named} for {batch} pairs", remedy)
    if not set(levels) - {"ids"}:
        raise InputError("the model returned no code", remedy)
    return {str(name): levels[name] for name in sorted(levels, key=lambda name: name == "ids")}


def model_method(model: object, name: str) -> Any:
    """A method of the protocol, or None. A layer that happens to have its name is not one."""
    found = attribute(model, name)
    is_layer = isinstance(model, nn.Module) and isinstance(found, nn.Module)
    return found if callable(found) and not is_layer else None


class WrappedModel:
    """A model that is called in evaluation mode, on copies of inputs that suit its weights.

    A module gets its inputs on the device and in the precision of its parameters. Any other model
    gets float32 on ``device``, since it may convert them itself. If a first call raises, the
    placements of the modules that it reached are tried. What it returns is copied too, since a
    model may hand out a buffer that it fills again.

    Args:
        device: Where a model that is no module takes its inputs.
        spare_device: One more device to try, for a function whose weights are plain tensors.
        preserve: Leave the modules exactly as they were. That copies their weights to the host.

    Attributes:
        modules: The outermost modules that it has been seen to use.
    """

    def __init__(
        self, model: Any, device: str = "cpu", *, spare_device: str = "cpu", preserve: bool = True
    ) -> None:
        self.model, self._preserve, self._is_running = model, preserve, False
        self.modules: list[nn.Module] = []
        own = _placements(model) if isinstance(model, nn.Module) else []
        self._usual = own[0] if own else Placement(device)
        self._fallbacks = [Placement(one) for one in (self._usual.device, device, spare_device)]
        self._settled: dict[str, Placement] = {}
        self._code_types: set[torch.dtype] = set()

    @classmethod
    def of(cls, model: Any, device: str = "cpu") -> WrappedModel:
        """The model, wrapped unless it is already."""
        return model if isinstance(model, cls) else cls(model, device)

    @property
    def device(self) -> str:
        """Where it takes its inputs, as far as is known yet."""
        return self._usual.device

    @property
    def placements(self) -> list[Placement]:
        """Those of the weights in ``modules``."""
        return list(dict.fromkeys(chain.from_iterable(map(_placements, self.modules))))

    @property
    def rounding(self) -> float:
        """The relative spacing of the coarsest floats among its weights and its codes so far."""
        types = {torch.float32, *self._code_types, *(one.dtype for one in self.placements)}
        return max(torch.finfo(dtype).eps for dtype in types if dtype.is_floating_point)

    @contextmanager
    def running(self) -> Iterator[None]:
        """A block for several calls, so that the modules change their mode only once."""
        if self._is_running:
            yield
            return
        self._is_running = True
        try:
            with without_tf32(), evaluating(self.modules, self._preserve):
                yield
        finally:
            self._is_running = False

    def _attempt(
        self, function: Callable[..., Any], inputs: list[Tensor], at: Placement, copy: bool = True
    ) -> Any:
        is_numbered = at.device.startswith("cuda:")
        with torch.cuda.device(at.device) if is_numbered else nullcontext():
            return function(*(at.place(one, copy) for one in inputs))

    def _call(
        self,
        name: str,
        function: Callable[..., Any],
        inputs: list[Tensor],
        first: Placement,
        copy: bool = True,
    ) -> Any:
        """Call one of its methods, at the first placement at which that has ever run."""
        with self.running():
            if name in self._settled:
                return self._attempt(function, inputs, self._settled[name], copy)
            errors: dict[Placement, Exception] = {}
            untried = [first]
            while untried:
                try:
                    result = self._attempt(function, inputs, untried[0])
                except LamauditError:
                    raise
                except Exception as error:
                    errors[untried[0]] = error
                    known = (*self.placements, self._usual, *self._fallbacks)
                    untried = [one for one in known if one not in errors]
                else:
                    self._settled[name] = untried[0]
                    return result
            # Where the inputs did not suit the weights, the error says only that.
            raise errors[next(iter(self.placements), first)]

    def __call__(self, *inputs: Tensor, copy: bool = True) -> dict[str, Tensor]:
        """The code levels, as ``code_levels`` gives them, of a source, a target and any context.

        Args:
            copy: False if nothing else reads these inputs, so that the model may change them.
        """
        output = self._call("forward", self.model, list(inputs), self._usual, copy)
        self._usual = self._settled["forward"]
        levels = code_levels(output, len(inputs[0]))
        self._code_types |= {code.dtype for code in levels.values()}
        return {name: code.detach().clone() for name, code in levels.items()}

    @property
    def embeds(self) -> bool:
        return model_method(self.model, "embed") is not None

    @property
    def decodes(self) -> bool:
        return self.embeds and model_method(self.model, "decode") is not None

    @property
    def predicts(self) -> bool:
        """Many classes have a ``predict`` for another purpose, so it must name its ``code``."""
        predict = model_method(self.model, "predict")
        return predict is not None and list(parameters(predict))[1:2] == ["code"]

    def embed(self, observation: Tensor) -> Tensor:
        """Its state for each observation."""
        embed = model_method(self.model, "embed")
        state: Tensor = self._call("embed", embed, [observation], self._usual)
        return state.detach().clone()

    def decode(self, code: Tensor, source_state: Tensor) -> Tensor:
        """The change of state that it predicts, one row a pair."""
        decode = model_method(self.model, "decode")
        with self.running():
            step: Tensor = decode(code.clone(), source_state.to(code.device, copy=True))
        if step.numel() != source_state.numel():
            raise InputError(
                "the model's `decode` does not return the shape of its `embed`",
                "Make it return the change of state that it predicts, or rename it.",
            )
        return step.detach().reshape(len(step), -1).clone()

    def predict(self, source: Tensor, code: Tensor, *context: Tensor) -> Tensor:
        """The targets that it predicts, on the device of ``source``."""
        predict = model_method(self.model, "predict")
        inputs = [source, *context] if accepts(predict, 3) else [source]
        found = self._call(
            "predict", lambda seen, *more: predict(seen, code.clone(), *more), inputs, self._usual
        )
        if not isinstance(found, Tensor) or found.shape != source.shape:
            shape = tuple(found.shape) if isinstance(found, Tensor) else f"a {type(found).__name__}"
            raise InputError(
                f"the model's `predict` returned {shape}, for targets shaped {tuple(source.shape)}",
                "Make it return the target, laid out and scaled as the model receives it.",
            )
        return found.detach().to(source.device, copy=True)

    def _on_arrays(self, name: str, function: Callable[..., Tensor], *codes: Floats) -> Floats:
        inputs = [torch.tensor(code, dtype=torch.float32) for code in codes]
        return to_array(self._call(name, function, inputs, Placement(self.device))).astype(
            np.float64
        )

    @property
    def composition(self) -> Composition:
        """Its composition, as functions of arrays."""
        found = composition_of(self.model)
        if found.name == OWN:
            compose = partial(self._on_arrays, "compose", found.compose)
            return Composition(OWN, compose, partial(self._on_arrays, "invert", found.invert))
        if found.identity is None:
            return found
        return named_composition(found.name, to_array(torch.as_tensor(found.identity)).copy())
