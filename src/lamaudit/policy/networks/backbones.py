"""The convolutional trunks of the policies, and the copying of pretrained weights into them."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from lamaudit.core.errors import InputError

_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")
_ANCHOR = "conv1.weight"
_BLOCK = re.compile(r"layer\d+\.\d+\.$")


def unit_images(frames: Tensor) -> Tensor:
    """uint8 (N, H, W, C) as float (N, C, H, W) in 0..1, still channels-last in memory."""
    return frames.permute(0, 3, 1, 2).float().div_(255)


def small_backbone(channels: int) -> nn.Sequential:
    """Three convolutions: (channels, H, W) to (32, H / 8, W / 8)."""
    shapes = [(channels, 16, 4, 4, 0), (16, 32, 3, 2, 1), (32, 32, 3, 1, 1)]
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for number, shape in enumerate(shapes, 1):
        layers[f"conv{number}"] = nn.Conv2d(*shape, bias=False)
        layers[f"bn{number}"] = nn.BatchNorm2d(shape[1])
        layers[f"relu{number}"] = nn.ReLU(inplace=True)
    return nn.Sequential(layers)


class ResidualBlock(nn.Module):
    """ResNet's basic block."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu()))
        return torch.relu(residual + self.downsample(maps))


def resnet_backbone(channels: int) -> nn.Sequential:
    """ResNet-18 up to its second stage: (channels, H, W) to (128, H / 8, W / 8).

    Its tensors have the usual names, so a ResNet-18 checkpoint transfers into it.
    """
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(channels, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1),
        layer1=nn.Sequential(ResidualBlock(64, 64), ResidualBlock(64, 64)),
        layer2=nn.Sequential(ResidualBlock(64, 128, 2), ResidualBlock(128, 128)),
    )
    backbone = nn.Sequential(layers)
    for module in backbone.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
    return backbone


BACKBONES = {"convolutional": small_backbone, "transformer": resnet_backbone}


def output_shape(backbone: nn.Module, channels: int, size: tuple[int, int]) -> torch.Size:
    """The (C, h, w) of a backbone's maps, found without touching its running statistics."""
    backbone.eval()
    with torch.no_grad():
        shape: torch.Size = backbone(torch.zeros(1, channels, *size)).shape[1:]
    backbone.train()
    return shape


@dataclass(frozen=True)
class TransferRecord:
    """The fate of each parameter tensor. Running statistics go with their layer, uncounted.

    Attributes:
        moved: The encoder's tensors that are copied.
        left: Its other tensors, each with the reason.
        fresh: The backbone's tensors that keep their random initialisation.
    """

    moved: list[str]
    left: dict[str, str]
    fresh: list[str]


def _prefixes(weights: Mapping[str, Tensor]) -> list[str]:
    """What stands before each backbone's own names. A residual block has a conv1 too."""
    found = (name.removesuffix(_ANCHOR) for name in weights if name.endswith(_ANCHOR))
    return sorted((prefix for prefix in found if not _BLOCK.search(prefix)), key=len)


def transfer(weights: Mapping[str, Tensor], backbones: Sequence[nn.Module]) -> TransferRecord:
    """Copy every tensor whose name and shape fit into each of some identical backbones."""
    places, prefix = backbones[0].state_dict(), "".join(_prefixes(weights)[:1])
    local = {name: name.removeprefix(prefix) for name in weights if name.startswith(prefix)}
    fitting, left = {}, {}
    for name, tensor in weights.items():
        place = places.get(local.get(name, ""))
        if place is None:
            left[name] = "no such tensor in the policy's backbone"
        elif place.shape != tensor.shape:
            left[name] = f"shape {tuple(tensor.shape)}, where the policy has {tuple(place.shape)}"
        else:
            fitting[local[name]] = tensor
    for backbone in backbones:
        backbone.load_state_dict(fitting, strict=False)
    return TransferRecord(
        moved=[name for name in fitting if not name.endswith(_STATISTICS)],
        left={name: why for name, why in left.items() if not name.endswith(_STATISTICS)},
        fresh=[name for name, _ in backbones[0].named_parameters() if name not in fitting],
    )


def _require_first_layers(record: TransferRecord, convolutions: Sequence[str], path: Path) -> None:
    """Refuse weights that would sit behind a random layer, and so get inputs they never saw."""
    last = max(at for at, name in enumerate(convolutions) if name not in record.fresh)
    if gaps := [name for name in convolutions[:last] if name in record.fresh]:
        raise InputError(
            f"has no {gaps[0]} that fits, so its later layers would sit behind a random one",
            "Pretrain it on one camera's RGB frames, or give --backbone-transfer partial.",
            path,
        )


def read_backbone(path: Path, backbone: nn.Module, partial: bool = False) -> dict[str, Tensor]:
    """A user's pretrained weights for the first layers of ``backbone``; if ``partial``, for any."""
    remedy = "Save the state dict with safetensors.torch.save_file; pickles are not read."
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot be read as safetensors ({error})", remedy, path) from error
    if len(prefixes := _prefixes(weights)) > 1:
        raise InputError(
            f"holds more than one backbone, under {prefixes[0]!r} and {prefixes[1]!r}",
            "Save only the one to transfer.",
            path,
        )
    record = transfer(weights, [backbone])
    shapes = {name: tuple(p.shape) for name, p in backbone.named_parameters() if p.ndim == 4}
    if shapes.keys().isdisjoint(record.moved):
        wanted = [f"{name} {shape}" for name, shape in shapes.items()]
        raise InputError(
            "none of its convolutions has a name and shape of the policy's backbone",
            f"These are: {', '.join(wanted)}.",
            path,
        )
    if not partial:
        _require_first_layers(record, list(shapes), path)
    if not all(torch.isfinite(tensor).all() for tensor in backbone.state_dict().values()):
        raise InputError("holds weights that are not finite", "Save another checkpoint.", path)
    return {name: t.float() if t.is_floating_point() else t for name, t in weights.items()}
