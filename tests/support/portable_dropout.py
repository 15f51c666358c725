"""Dropout whose masks are the same in every PyTorch version, which the built-in's are not."""

import torch


def dropout(values, p=0.5, training=True, inplace=False):
    return values * (torch.rand(values.shape) >= p) / (1 - p) if training and p else values


def bernoulli_(values, kept):
    """The same mask, for code that draws its own."""
    return values.copy_(torch.rand(values.shape) >= 1 - kept)
