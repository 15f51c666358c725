"""The baselines that need no training."""

import numpy as np
import torch

import lamaudit
from lamaudit.core.hashing import random_stream
from lamaudit.features import flow


def takes(side, **layout):
    def mark(model):
        model.pixels = lamaudit.Pixels((side, side), **layout)
        return model

    return mark


def pair_by_pair(code):
    """A model from a function of two arrays of bytes."""

    @takes(224, layout="hwc", scale="byte")
    def model(source, target):
        ends = zip(source.cpu().numpy(), target.cpu().numpy(), strict=True)
        return torch.tensor(np.array([code(*pair) for pair in ends]), dtype=torch.float32)

    return model


@takes(16)
def pixel_difference(source, target):
    return target - source


@takes(16)
def source_copy(source, target):
    return source


@takes(16)
def target_copy(source, target):
    return target


@takes(16)
def constant(source, target):
    return torch.ones(len(source), 8)


@takes(16, scale="byte")
def noise(source, target):
    ends = zip(source.cpu().numpy(), target.cpu().numpy(), strict=True)
    return torch.tensor(np.array([random_stream(*pair).normal(size=8) for pair in ends]))


@pair_by_pair
def mean_motion(source, target):
    return np.nan_to_num(flow.summed_motion([source, target]))


@pair_by_pair
def optical_flow(source, target):
    cv2 = flow.opencv()
    method = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    # Red less green, since in plain grey a red thing can vanish against its background.
    ends = (127 + (frame[..., 0] / 2 - frame[..., 1] / 2) for frame in (source, target))
    field = method.calc(*(frame.astype(np.uint8) for frame in ends), None)
    return cv2.resize(field, (8, 8), interpolation=cv2.INTER_AREA)
