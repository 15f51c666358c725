import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from lamaudit import InputError
from lamaudit.data.worlds import simulate
from lamaudit.models.reference import scaling
from lamaudit.models.reference.scaling import fit_scaling


def with_width(width):
    """A small data set with random features of unequal spread, and its training rows."""
    dataset, rng = simulate(recordings=12, frames=8).dataset, np.random.default_rng(0)
    features = rng.normal(3, rng.uniform(0.5, 5, width), (len(dataset.features), width))
    training = (dataset.recording_split == "train")[dataset.state_recording]
    return replace(dataset, features=features.astype(np.float32)), training


@pytest.mark.parametrize("width", [20, 300])
def test_scaling_is_fitted_on_the_training_split_alone(width):
    dataset, training = with_width(width)
    before = fit_scaling(dataset, "fixed", 6).apply(dataset.features)[training]
    dataset.features[~training] += 100
    after = fit_scaling(dataset, "fixed", 6).apply(dataset.features)[training]
    np.testing.assert_array_equal(before, after)


@pytest.mark.parametrize("components", [6, 400])
@pytest.mark.parametrize("width", [20, 300])
def test_the_fixed_state_is_the_whitened_principal_components(width, components, monkeypatch):
    monkeypatch.setattr(scaling, "_BLOCK_NUMBERS", 700)
    dataset, training = with_width(width)
    dataset.features[:, 7] = 2.5
    varying = np.delete(dataset.features, 7, axis=1).astype(np.float64)
    standard = (varying - varying[training].mean(axis=0)) / varying[training].std(axis=0)
    count = min(components, width - 1, training.sum() - 1)
    axes = np.linalg.svd(standard[training], full_matrices=False)[2][:count].T
    expected = standard @ (axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)]))
    found = fit_scaling(dataset, "fixed", components).apply(dataset.features)
    np.testing.assert_allclose(found, expected / expected[training].std(axis=0), atol=1e-5)


def test_wide_features_need_no_matrix_of_their_width_squared():
    dataset, _ = with_width(20_000)
    tracemalloc.start()
    try:
        assert fit_scaling(dataset, "fixed", 6).projection.shape == (20_000, 6)
        assert tracemalloc.get_traced_memory()[1] < 10 * dataset.features.nbytes
    finally:
        tracemalloc.stop()


def test_a_table_that_is_too_large_on_both_sides_is_refused(monkeypatch):
    monkeypatch.setattr("lamaudit.core.memory.host_memory", lambda: 50_000)
    with pytest.raises(InputError, match=r"300 features needs about(.|\n)*--states learned"):
        fit_scaling(with_width(300)[0], "fixed", 6)
