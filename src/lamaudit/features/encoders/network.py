"""Running a vision transformer as a frozen encoder."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lamaudit.core.arrays import Array, Floats
from lamaudit.features.encoders.preprocessing import Preprocessing
from lamaudit.features.encoders.protocol import Loaded
from lamaudit.features.precision import without_tf32
from lamaudit.features.settings import Pooling, Precision
from lamaudit.features.staging import stager

_FRAMES_IN_A_GPU_BATCH = 64
_TOKENS = 256
"""About how many rows a product has, which oneDNN lays the weights out for."""


@dataclass(frozen=True)
class Network:
    """A module, and how to get tokens from it.

    Attributes:
        tokens: Normalised (B, T, 3, H, W) clips to (B, N, D) tokens. The patch tokens come last,
            ordered by time, row and column.
        patch: The side of a patch in pixels.
        leading: How many class and register tokens come first.
        norm: A normalisation that the model applies after pooling.
    """

    module: nn.Module
    tokens: Callable[[Tensor], Tensor]
    patch: int
    leading: int = 0
    norm: nn.Module | None = None


class _PackedLinear(nn.Module):
    """The same product, with the frozen weights laid out for the CPU once, not each call.

    These are the two operators that torch.compile uses for it, without the wait for a compiler.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _TOKENS)
        self.bias = layer.bias

    @property
    def weight(self) -> Tensor:
        dense: Tensor = self._packed.to_dense()
        return dense

    def forward(self, values: Tensor) -> Tensor:
        product: Tensor = torch.ops.mkldnn._linear_pointwise(
            values.to(self._packed.dtype), self._packed, self.bias, "none", [], ""
        )
        return product


def _packing_helps(dtype: torch.dtype) -> bool:
    """Whether oneDNN's products beat MKL's here. On a CPU with only AVX2 they are slower."""
    if not torch.backends.mkl.is_available() or torch.backends.cpu.get_cpu_capability() == "AVX2":
        return False
    # The operators are not public, so they are tried before they are trusted.
    layer, values = nn.utils.skip_init(nn.Linear, 3, 2), torch.arange(12.0).reshape(2, 2, 3)
    layer.load_state_dict({"weight": values[1], "bias": values[0, 0, 1:]})
    layer, values = layer.to(dtype), values.to(dtype)
    try:
        with torch.no_grad():
            return torch.equal(_PackedLinear(layer)(values), layer(values))
    except (AttributeError, RuntimeError):
        return False


def pack_linear_layers(module: nn.Module, dtype: torch.dtype, device_type: str) -> None:
    """Round frozen weights to the products' precision and lay them out once, not in every call."""
    packs = device_type == "cpu" and _packing_helps(dtype)
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:
                child.to(dtype)
                setattr(parent, name, _PackedLinear(child) if packs else child)


def pool(tokens: Tensor, pooling: Pooling, leading: int, side: int) -> Tensor:
    """(B, N, D) tokens over a side x side grid of patches, to (B, 1 or 4, D)."""
    if pooling == "cls":
        return tokens[:, :1]
    patches = tokens[:, leading:]
    if pooling == "mean":
        return patches.mean(1, keepdim=True)
    grid = patches.unflatten(1, (-1, side, side)).mean(1)
    halves = (slice(None, (side + 1) // 2), slice(side // 2, None))
    return torch.stack([grid[:, rows, cols].mean((1, 2)) for rows in halves for cols in halves], 1)


def freeze(
    network: Network,
    preprocessing: Preprocessing,
    clip_length: int,
    pooling: Pooling,
    precision: Precision,
    device: str,
) -> Loaded:
    """The network on a device, with its preprocessing and pooling."""
    network.module.float().eval().requires_grad_(False).to(device)
    kind = torch.device(device).type
    reduced = precision == "bfloat16"
    pack_linear_layers(network.module, torch.bfloat16 if reduced else torch.float32, kind)
    mean = torch.tensor(preprocessing.mean, device=device)[:, None, None]
    std = torch.tensor(preprocessing.std, device=device)[:, None, None]
    batch = 1 if kind == "cpu" else max(1, _FRAMES_IN_A_GPU_BATCH // clip_length)

    @torch.no_grad()
    @without_tf32()
    def encode(clips: Array | Tensor) -> Floats:
        pixels = torch.as_tensor(clips, device=device)
        if kind != "cpu" and len(clips) < batch:
            # A GPU picks its kernels by shape, and a short batch would be rounded differently.
            pixels = torch.cat([pixels, pixels.new_zeros(batch - len(clips), *pixels.shape[1:])])
        colours = pixels.permute(0, 1, 4, 2, 3).contiguous() / 255
        with torch.autocast(kind, torch.bfloat16) if reduced else torch.no_grad():
            tokens = network.tokens((colours - mean) / std)
        pooled = pool(tokens.float(), pooling, network.leading, preprocessing.crop // network.patch)
        if network.norm is not None:
            pooled = network.norm(pooled)
        return pooled[: len(clips)].flatten(1).cpu().numpy()

    return Loaded(preprocessing, encode, batch, stager(device))
