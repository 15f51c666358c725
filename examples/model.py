"""A model is any callable from two batches of observations to a batch of codes.

lamaudit score features.npz --model examples/model.py:encode --out runs/score
"""

import torch


def encode(source, target):
    return torch.tanh(target - source)


def signs(source, target):
    return torch.sign(target - source)
