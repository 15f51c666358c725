"""What lamaudit asks of a model."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Protocol, get_args, get_type_hints

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.usercode.attributes import attribute, unwrapped

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Pixels:
    """How a model wants its frames. Set it as the model's ``pixels`` attribute.

    Attributes:
        size: (height, width). Frames are resized to it, bilinearly.
        layout: ``chw`` or ``hwc``.
        scale: ``unit`` (float32 in 0..1), ``signed`` (-1..1), ``imagenet`` (normalised), or
            ``byte`` (uint8).
        cameras: Several cameras are joined along the ``channels``, or ``stacked`` on an axis of
            their own after the batch.
        fit: A frame of another aspect is stretched (``stretch``), or cut to the largest part of
            this aspect around its centre (``crop``).
        frame_stack: Each end of a pair is this many consecutive frames of the recording, the oldest
            first and its own last. They are joined as cameras are, with each frame's cameras
            together. The first frame stands in for those before it.
    """

    size: tuple[int, int]
    layout: Literal["chw", "hwc"] = "chw"
    scale: Literal["unit", "signed", "imagenet", "byte"] = "unit"
    cameras: Literal["channels", "stacked"] = "channels"
    fit: Literal["stretch", "crop"] = "stretch"
    frame_stack: int = 1

    def __post_init__(self) -> None:
        sides = self.size if isinstance(self.size, tuple | list) else ()
        if len(sides) != 2 or not all(isinstance(side, Integral) and side > 0 for side in sides):
            remedy = "Give (height, width), as in Pixels((224, 224))."
            raise InputError(f"the frame size cannot be {self.size!r}", remedy)
        object.__setattr__(self, "size", tuple(map(int, sides)))
        if not isinstance(self.frame_stack, Integral) or self.frame_stack < 1:
            remedy = "Give the number of consecutive frames at each end of a pair, such as 3."
            raise InputError(f"frame_stack cannot be {self.frame_stack!r}", remedy)
        object.__setattr__(self, "frame_stack", int(self.frame_stack))
        for name, kind in get_type_hints(Pixels).items():
            if name not in ("size", "frame_stack") and getattr(self, name) not in get_args(kind):
                raise unknown_name(f"pixel {name}", str(getattr(self, name)), get_args(kind))


def pixels_of(owner: object) -> Pixels | None:
    """The frames that a model or recipe asks for; None if it takes features."""
    pixels = attribute(owner, "pixels")
    if pixels is not None and not isinstance(pixels, Pixels):
        remedy = "Set it to lamaudit.Pixels((height, width)), or give it another name."
        raise InputError(f"the attribute `pixels` is a {type(pixels).__name__}", remedy)
    return pixels


def declared_context(owner: object) -> int:
    """The attribute ``context`` of a model or recipe; 0 if it is no whole number, as a layer is."""
    frames = attribute(owner, "context", 0)
    if not isinstance(frames, Integral) or isinstance(frames, bool):
        return 0
    if frames < 0:
        remedy = "Set it to the number of frames that come before the source."
        raise InputError(f"the attribute `context` is {frames}", remedy)
    return int(frames)


def accepts(function: Any, arguments: int) -> bool:
    """Whether a function, or a module's ``forward``, can be called with this many arguments."""
    function = unwrapped(function)
    try:
        signature = inspect.signature(function)
        if list(signature.parameters) == ["args", "kwargs"] and hasattr(function, "forward"):
            signature = inspect.signature(function.forward)
        signature.bind(*range(arguments))
    except TypeError:
        return False
    except ValueError:  # Compiled code shows no signature.
        return True
    return True


def context_of(model: object) -> int:
    """How many frames of context a model is given. Its call must agree with what it declares."""
    if frames := declared_context(model):
        if not accepts(model, 3):
            raise InputError(
                f"the model has the attribute context = {frames}, and takes no third argument",
                "To get the earlier frames, make its call (source, target, context). If the "
                "attribute means something else, rename it.",
            )
        return frames
    if not accepts(model, 2) and accepts(model, 3):
        raise InputError(
            "the model takes a third argument, and declares no context",
            "Set its attribute `context` to the number of frames that it takes before the source.",
        )
    return 0


class Model(Protocol):
    """A callable ``(source, target) -> code`` on batches of tensors.

    A code has any shape after the batch axis. A mapping gives several named code levels, of which
    the first decides the verdicts; an entry named ``ids`` holds a quantiser's indices, and is used
    for code usage alone. A code of whole numbers is taken as tokens.

    A model may also have any of these attributes:

    - ``pixels``: a :class:`Pixels`, to receive frames in place of features.
    - ``context``: a number of frames from before the source. The call is then
      ``(source, target, context)``, with ``context`` shaped (batch, frames, ...), oldest first.
    - ``embed(observation) -> state``: its state embedding.
    - ``decode(code, source_state) -> step``: the change of state that it predicts.
    - ``predict(source, code) -> target``: its decoder, in the space of its inputs. The second
      parameter must be named ``code``. A third one receives the context.
    - ``composition``: ``additive`` (the default), ``scaled-additive`` or ``rotation``; with the
      last, ``rotation_identity`` is the code of no motion, where that is not the unit matrix.
    - ``compose(z_ab, z_bc) -> z_ac`` and ``invert(z_ab) -> z_ba``: any other algebra.
    - ``codebook_size``: the number of entries that each token chooses from.
    """

    def __call__(self, source: Tensor, target: Tensor, /) -> Tensor | Mapping[str, Tensor]: ...
