"""Optical flow, on scenes whose true motion is known."""

import numpy as np
import pytest
from scipy import ndimage

from lamaudit.features.flow import FRAME, THINGS, summed_motion

pytest.importorskip("cv2")


def texture(seed, side=96):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(side, side)), side / 40
    )
    return np.repeat((110 + 35 * noise / noise.std())[..., None], 3, axis=2)


def filmed(scene, shift=(0, 0), turn=0, zoom=0):
    """The scene after it has moved so about its centre; the shift is x and y, in frame sides."""
    side, (cos, sin) = len(scene), np.exp(-zoom) * np.array([np.cos(turn), np.sin(turn)])
    y, x = np.indices((side, side)) - (side - 1) / 2 - side * np.array(shift)[::-1, None, None]
    places = np.array([cos * y - sin * x, cos * x + sin * y]) + (side - 1) / 2
    planes = np.moveaxis(scene, 2, 0)
    colours = [ndimage.map_coordinates(c, places, order=1, mode="reflect") for c in planes]
    return np.stack(colours, axis=-1).clip(0, 255).astype(np.uint8)


def with_dot(scene, x, y, colour=(255, 40, 40)):
    rows, columns = np.indices(scene.shape[:2]) / len(scene)
    cover = np.exp(-((((columns - x) ** 2 + (rows - y) ** 2) / 0.06**2) ** 2))[..., None]
    return scene + cover * (np.array(colour) - scene)


@pytest.mark.parametrize("side", [48, 300])
def test_the_frames_shift_turn_and_zoom_are_the_true_ones(side):
    scene, radius = texture(0, side), 6**-0.5
    frames = [filmed(scene, (0.02 * t, -0.01 * t), 0.02 * t, -0.015 * t) for t in range(3)]
    true = [0.04, -0.02, 0.04 * radius, -0.03 * radius]
    assert summed_motion(frames)[FRAME] == pytest.approx(true, abs=0.003)


@pytest.mark.parametrize("scene", [texture(1), np.full((96, 96, 3), 105.0)], ids=["rich", "blank"])
def test_a_thing_before_a_noisy_still_camera_moves_no_frame(scene):
    # On the blank background, the dot has the same grey as what is behind it.
    rng = np.random.default_rng(0)
    frames = [with_dot(scene, 0.3 + 0.03 * t, 0.6 - 0.015 * t) for t in range(11)]
    motion = summed_motion([filmed(one + rng.normal(0, 3, one.shape)) for one in frames])
    assert not motion[FRAME].any()
    assert motion[THINGS] == pytest.approx([0.3, -0.15], rel=0.3)


def test_a_shaken_camera_is_taken_out_of_a_things_motion():
    scenes = [with_dot(texture(2), 0.3 + 0.03 * t, 0.5) for t in range(5)]
    shifts = [(0, 0), (0.02, 0.02), (-0.01, 0.04), (-0.03, 0.05), (-0.04, 0.08)]
    motion = summed_motion(list(map(filmed, scenes, shifts)))
    assert motion[FRAME] == pytest.approx([-0.04, 0.08, 0, 0], abs=0.004)
    assert motion[THINGS] == pytest.approx([0.12, 0], abs=0.04)


def test_noise_and_light_are_no_motion():
    scene, rng = texture(3), np.random.default_rng(0)
    frames = [filmed(scene + 20 * (t % 2) + rng.normal(0, 4, scene.shape)) for t in range(6)]
    assert np.abs(summed_motion(frames)).max() < 0.002


@pytest.mark.parametrize("other", [texture(5), np.zeros((96, 96, 3))], ids=["cut", "black"])
def test_a_cut_or_a_black_frame_has_no_motion_to_measure(other):
    assert np.isnan(summed_motion([filmed(one) for one in (texture(4), other, texture(4))])).all()


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (8, 900), (700, 12), (1080, 1920)])
def test_a_frame_of_any_shape_can_be_read(shape):
    frame = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert summed_motion([frame, np.roll(frame, 1, axis=1)]).shape == (6,)
