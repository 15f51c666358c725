from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from lamaudit.data.worlds import simulate
from lamaudit.measures.algebra.bounds import Bounds, Reconstruction, Reparameterisation
from lamaudit.measures.algebra.destruction import destruction, steps_moved
from lamaudit.measures.algebra.errors import Algebra
from lamaudit.measures.algebra.geometry import Geometry, rank_correlation
from lamaudit.measures.algebra.horizons import Horizons
from lamaudit.measures.algebra.separation import Separation
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.collapse import Collapse, effective_rank
from lamaudit.measures.content.probes import LinearProbes
from lamaudit.measures.references import difference_code, exact_potentials
from lamaudit.measures.samples import Samples
from lamaudit.pairing.pairings import Pairings
from lamaudit.pairing.settings import PairingSettings

WORLD = simulate("exchangeable", recordings=40, frames=20)
FEATURES = WORLD.dataset.features.astype(float)
QUERIES = Samples(Pairings(WORLD.dataset))
norm = np.linalg.norm


def bent(source, target):
    """A code that satisfies neither identity."""
    return np.tanh(FEATURES[target]) - 0.7 * FEATURES[source] + 0.1


def table(scores):
    return {
        " ".join(filter(None, (row.measure, row.bin, row.scored_on, row.horizon))): row.value
        for row in scores.rows
        if row.split == "test"
    }


def measured(measure, code, **extras):
    pairs = measure.pairs()
    return table(measure.score(Codes(pairs, code(*pairs.T), **extras)))


@pytest.mark.parametrize("pairing", ["real", "destroyed"])
def test_the_three_definitions_equal_a_loop_over_triples(pairing):
    found, triples = measured(Algebra(QUERIES), bent), QUERIES.triples("test", pairing)
    loop = [
        (
            norm(bent(a, c) - bent(a, b) - bent(b, c)),
            norm(bent(a, c)),
            norm(bent(b, a) + bent(a, b)),
            norm(bent(a, b)),
        )
        for a, b, c in zip(triples.a, triples.b, triples.c, strict=True)
    ]
    add, span, rev, step = np.transpose(loop)
    expected = {
        "additivity": np.median(add / span),
        "additivity_mean": np.mean(add / span),
        "additivity_expectation": add.mean(),
        "additivity_ratio": (add**2).mean() / (step**2).mean(),
        "additivity_squared_residual": (add**2).mean(),
        "code_energy": (step**2).mean(),
        "reversibility": np.median(rev / step),
    }
    assert {name: found[f"{name} {pairing}"] for name in expected} == pytest.approx(expected)


def test_constant_zero_and_offset_codes():
    def constant(source, target):
        return np.ones((len(source), 4))

    found = measured(Algebra(QUERIES), constant)
    assert (found["additivity real"], found["reversibility real"]) == (1, 2)
    assert measured(Collapse(QUERIES), constant)["code_offset_share"] == 1
    assert measured(Algebra(QUERIES), lambda a, b: 0 * constant(a, b))["additivity real"] == 0
    assert measured(Collapse(QUERIES), lambda a, b: 0 * constant(a, b))["code_zero_share"] == 1
    found = measured(Algebra(QUERIES), lambda a, b: FEATURES[b] - FEATURES[a] + 9)
    assert found["additivity real"] > 0.9
    assert found["additivity_centred real"] < 1e-12


@pytest.mark.parametrize(("name", "r2"), [("controllable", 1), ("nuisance", 0), ("mixture", 1)])
def test_exact_codes_share_their_errors_but_not_their_content(name, r2):
    potential = exact_potentials(WORLD)[name]
    algebra, probe = Algebra(QUERIES), LinearProbes(QUERIES)
    errors = table(algebra.score(difference_code(potential, algebra.pairs())))
    assert max(errors[f"additivity {pairing}"] for pairing in ("real", "destroyed")) < 1e-15
    assert errors["reversibility destroyed"] == 0
    content = table(probe.score(difference_code(potential, probe.pairs())))
    assert content["action_r2_code"] == pytest.approx(r2, abs=0.02)
    # The action is q' - q with both independent, so q alone explains half of it.
    assert content["action_r2_source"] == pytest.approx(0.5, abs=0.07)


def test_horizons_equal_a_loop_over_spans():
    dataset = WORLD.dataset
    starts = [row for row in dataset.transitions_in("test") if dataset.start[row] + 4 <= 19]
    errors = [
        norm(bent(s, s + 4) - sum(bent(s + k, s + k + 1) for k in range(4))) / norm(bent(s, s + 4))
        for s in dataset.source[starts]
    ]
    found = measured(Horizons(QUERIES), bent)
    assert found["additivity real 4"] == pytest.approx(np.median(errors))
    plain = measured(Algebra(QUERIES), bent)["additivity destroyed"]
    assert found["additivity destroyed 2"] == pytest.approx(plain)


def with_decoder(measure, noise):
    """Codes that a known linear decoder maps to the true step, give or take some noise."""
    pairs, decoder = measure.pairs(), np.diag(np.linspace(0.5, 4, 8))
    step = FEATURES[pairs[:, 1]] - FEATURES[pairs[:, 0]]
    decoded = step + noise * bent(*pairs.T) / norm(bent(*pairs.T), axis=1, keepdims=True)
    states = FEATURES[np.unique(pairs)]
    values = decoded @ np.linalg.inv(decoder)
    return Codes(pairs, values, states=states, decoded=decoded, decoder=decoder)


def test_bounds_under_a_known_decoder_and_residual():
    bounds, triples = Bounds(QUERIES), QUERIES.triples("test", "real")
    codes = with_decoder(bounds, 0.1)
    found = table(bounds.score(codes))
    assert (found["decoder_rank"], found["decoder_condition"]) == (8, pytest.approx(8))
    a, b, c = triples.a, triples.b, triples.c
    numerator = norm((codes.of(a, c) - codes.of(a, b) - codes.of(b, c)) @ codes.decoder, axis=1)
    assert found["additivity_bound_used real"] == pytest.approx(np.median(numerator) / 0.3)
    steps = norm(FEATURES[b] - FEATURES[a], axis=1)
    assert found["residual_one_step real"] == pytest.approx(np.median(0.1 / steps))
    assert found["additivity_code_bound_holds real"] == 1
    # Codes that the decoder did not map this way break the code-space bound.
    unrelated = replace(codes, values=10 * bent(*codes.pairs.T))
    assert table(bounds.score(unrelated))["additivity_code_bound_holds real"] < 0.1
    reconstruction = Reconstruction(QUERIES)
    error = table(reconstruction.score(with_decoder(reconstruction, 0.1)))["reconstruction real"]
    assert error == pytest.approx(0.1**2 / 8)


def test_a_change_of_basis_moves_an_inexact_error_only():
    measure, name = Reparameterisation(QUERIES), "additivity_reparameterised_change real"
    assert table(measure.score(with_decoder(measure, 0)))[name] < 1e-6
    assert 1e-3 < table(measure.score(with_decoder(measure, 0.5)))[name] < 1


def test_geometry_in_the_clock_world_and_its_bins():
    clock = Samples(Pairings(simulate("clock", nuisance=0).dataset))
    found = measured(Geometry(clock), lambda a, b: np.ones((len(a), 2)))
    assert found["bend_position 3 real"] == pytest.approx(np.degrees(2.4), abs=1e-3)
    triples = QUERIES.triples("test", "real")
    steps = norm(FEATURES[triples.b] - FEATURES[triples.a], axis=1)
    longest = np.argsort(steps)[-len(steps) // 5 :]
    expected = np.median(norm(bent(triples.a, triples.b)[longest], axis=1))
    found = measured(Geometry(QUERIES), bent)
    assert found["displacement_normaliser 5 real"] == pytest.approx(expected)


def test_rank_correlation_with_ties_equals_scipy():
    one, other = np.random.default_rng(0).integers(0, 6, (2, 80))
    assert rank_correlation(one, one + other) == pytest.approx(stats.spearmanr(one, one + other)[0])


def test_effective_rank_and_code_usage():
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((30, 5)))[0].T
    assert effective_rank(np.vstack([axes, -axes])) == pytest.approx(5)
    collapse = Collapse(QUERIES)
    ids = collapse.pairs()[:, :1] % 2
    found = measured(collapse, bent, ids=ids, codebook_size=8)
    assert (found["code_usage"], found["code_perplexity"]) == (0.25, pytest.approx(2, abs=0.01))


def test_separation_of_a_code_that_is_additive_on_real_triples_alone():
    def knows_the_order(source, target):
        near = np.isin(target - source, (1, 2))[:, None]
        return np.where(near, FEATURES[target] - FEATURES[source], 100.0)

    found = measured(Separation(QUERIES), knows_the_order)
    assert found["separation_redrawn"] == pytest.approx(1)
    assert found["separation_matched"] > 0.005
    plain = measured(Separation(QUERIES), lambda a, b: FEATURES[b] - FEATURES[a])
    assert max(map(abs, plain.values())) < 1e-12


def test_destruction_counts_equal_a_loop():
    labelled = replace(WORLD.dataset, label=(WORLD.dataset.start // 10).astype(str))
    samples = Samples(Pairings(labelled))
    found, (source, impostor) = table(destruction(samples)), samples.steps("test", "destroyed").T
    triples = samples.triples("test", "destroyed")
    true, false = (norm(FEATURES[end] - FEATURES[source], axis=1) for end in (source + 1, impostor))
    expected = {
        "swap_steps_moved": np.median(np.abs(impostor - source - 1)),
        "swap_magnitude_ratio": np.median(false / true),
        "nearer_is_true_share": np.mean(true < false),
        "real_edge_share_bc": np.mean(np.abs(triples.c - triples.b) == 1),
        "swap_label_changed_share": np.mean((impostor % 20 - 1) // 10 != source % 20 // 10),
    }
    assert {name: found[f"{name} destroyed"] for name in expected} == pytest.approx(expected)
    assert steps_moved(labelled, np.array([3]), np.array([9])).tolist() == [5]
    assert found["mlp_classifier_accuracy destroyed"] == pytest.approx(0.5, abs=0.08)


def test_the_classifiers_find_a_swap_that_shows():
    drift = WORLD.dataset.features + 3.0 * WORLD.dataset.state_frame[:, None]
    careless = Pairings(replace(WORLD.dataset, features=drift), PairingSettings(swap="uniform"))
    assert table(destruction(Samples(careless)))["mlp_classifier_accuracy destroyed"] > 0.85


def test_codes_around_another_identity_are_no_offset():
    found = measured(Collapse(QUERIES), lambda a, b: 1 + 1e-3 * bent(a, b), invert=np.reciprocal)
    assert "code_offset_share" not in found
    assert found["code_effective_rank"] > 5


def test_unlabelled_transitions_are_no_class():
    label = np.where(WORLD.dataset.action[:, 0] > 0, "right", "left")
    label[WORLD.dataset.recording % 2 == 0] = ""
    probe = LinearProbes(Samples(Pairings(replace(WORLD.dataset, action=None, label=label))))
    found = table(probe.score(difference_code(WORLD.controllable, probe.pairs())))
    assert found["balanced_accuracy_code"] > 0.9
