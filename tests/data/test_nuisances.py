import numpy as np

from lamaudit.data.nuisances import distractor, light, paste, shake

FRAMES = np.random.default_rng(0).integers(0, 200, (2, 20, 40, 3), np.uint8)


def test_a_patch_covers_its_disc_alone_and_is_cut_off_at_the_edge():
    patch = distractor(np.random.default_rng(0))
    pasted = paste(FRAMES, patch, (0.75, 0.5), 0.5)
    rows, columns = np.nonzero((pasted != FRAMES).any(axis=(0, 3)))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (5, 14, 25, 34)
    assert (pasted[:, 5, 25] == FRAMES[:, 5, 25]).all()
    assert (pasted[:, 9, 29] == patch[31, 31, :3]).all()
    assert (paste(FRAMES, patch, (0, 0), 0.5)[:, :3, :3] == pasted[:, 10:13, 30:33]).all()


def test_a_shake_moves_whole_pixels_and_light_scales_them():
    assert (shake(FRAMES, (0.05, -0.05))[:, :-1, 2:] == FRAMES[:, 1:, :-2]).all()
    assert (light(FRAMES, (1, 0, 2)) == (FRAMES * np.array([1, 0, 2])).clip(max=255)).all()
    grey = np.full((2, 4, 3), 80, np.uint8)
    assert light(grey, (1, 1, 1), (1, 0))[0, :, 0].tolist() == [50, 70, 90, 110]
