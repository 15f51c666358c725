"""What lamaudit asks of a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Pixels:
    """How a model wants its frames. Set it as the model's ``pixels`` attribute.

    Attributes:
        size: (height, width). Frames are resized to it, bilinearly, without keeping the aspect.
        layout: ``chw`` or ``hwc``.
        scale: ``unit`` (float32 in 0..1), ``signed`` (-1..1), ``imagenet`` (normalised), or
            ``byte`` (uint8).
        cameras: Several cameras are joined along the ``channels``, or ``stacked`` on an axis of
            their own after the batch.
    """

    size: tuple[int, int]
    layout: Literal["chw", "hwc"] = "chw"
    scale: Literal["unit", "signed", "imagenet", "byte"] = "unit"
    cameras: Literal["channels", "stacked"] = "channels"


class Model(Protocol):
    """A callable ``(source, target) -> code`` on batches of tensors.

    A code has any shape after the batch axis. A mapping gives several named code levels, of which
    the first decides the verdicts; an entry named ``ids`` holds a quantiser's indices, and is used
    for code usage alone.

    A model may also have any of these attributes:

    - ``pixels``: a :class:`Pixels`, to receive frames in place of features.
    - ``embed(observation) -> state``: its state embedding.
    - ``decode(code, source_state) -> step``: the change of state that it predicts.
    - ``compose(z_ab, z_bc) -> z_ac`` and ``invert(z_ab) -> z_ba``: its algebra, where that is not
      addition and negation.
    - ``codebook_size``: the number of entries that each token chooses from.
    """

    def __call__(self, source: Tensor, target: Tensor, /) -> Tensor | Mapping[str, Tensor]: ...
