"""Codes for the pixel world, built by hand: the red dot's step, and the background's change.

lamaudit policy pixel-world --out runs/codes --model examples/pixel_world_codes.py:step
"""

import torch

import lamaudit


def red_dot(frames):
    """(batch, 2) the place of the red dot. The background is grey, so it cancels."""
    redness = (frames[:, 0] - frames[:, 2]).clamp_min(0)
    axis = torch.linspace(-1, 1, frames.shape[-1], device=frames.device)
    moments = torch.stack([redness.sum(1) @ axis, redness.sum(2) @ axis], dim=1)
    return moments / redness.sum((1, 2))[:, None].clamp_min(1e-6)


def step(source, target):
    return red_dot(target) - red_dot(source)


def turned(source, target):
    """The step, turned by an angle that depends on where the dot is. No linear map reads it."""
    angle, (x, y) = torch.pi * red_dot(source)[:, 0], step(source, target).T
    return torch.stack([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()], 1)


def background(source, target):
    """The change along the top edge, which the dots hardly reach."""
    return (target - source)[:, 2, 0, ::4]


step.pixels = turned.pixels = background.pixels = lamaudit.Pixels((32, 32))
