"""The convolutional trunks that are pretrained on stacked cameras and reused for each camera."""

from __future__ import annotations

from collections import OrderedDict

import torch
from torch import Tensor, nn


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
