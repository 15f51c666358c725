"""The measures that need the model itself, on models whose numbers are known."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import lamaudit
from lamaudit.data.worlds import simulate
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.responses import Responses
from lamaudit.models.observations import Observations
from lamaudit.models.responses import responses
from lamaudit.pairing.context import Timeline
from lamaudit.pairing.couples import draw_couples

DATA = simulate(recordings=40, frames=24, controllable=16, nuisance=0).dataset
COUPLES = draw_couples(DATA)
FEATURES = Observations(DATA.features, None, Timeline(DATA))


def model(encode, **attributes):
    vars(encode).update(attributes)
    return encode


def rows(subject, observations=FEATURES):
    found = responses(subject, observations, COUPLES, batch=24)
    codes = Codes(COUPLES[0], COUPLES[0], responses=found)
    scores = Responses(SimpleNamespace(dataset=DATA), draws=200).score(codes)
    return {row.measure: row for row in scores.rows}


def measured(*arguments):
    return {name: row.value for name, row in rows(*arguments).items()}


def test_couples_are_real_test_pairs_of_different_recordings():
    recording = DATA.state_recording[COUPLES[..., 0]]
    assert COUPLES.shape == (2, 64, 2)
    assert (COUPLES[..., 1] == COUPLES[..., 0] + 1).all()
    assert (DATA.recording_split[recording] == "test").all()
    assert (recording[0] != recording[1]).all()


def test_an_exact_decoder_gains_all_and_doubles_the_error_with_another_code():
    exact = model(lambda a, b: b - a, predict=lambda source, code: source + code)
    found, with_other = measured(exact), rows(exact)["own_decoder_gain_other_code"]
    steps = np.diff(DATA.features[COUPLES], axis=2)
    other = 1 - np.sum((steps - steps[::-1]) ** 2) / np.sum(steps**2)
    assert found["own_decoder_gain"] == pytest.approx(1)
    assert found["own_decoder_gain_other_code"] == pytest.approx(other, rel=1e-4)
    assert with_other.low < -1 < with_other.high
    assert found["own_decoder_gain_lost"] == pytest.approx(1 - other, rel=1e-4)
    assert found["cycle_transfer"] == pytest.approx(1, abs=1e-3)


def test_a_decoder_that_takes_half_of_the_step_loses_half_again_in_a_cycle():
    found = measured(model(lambda a, b: b - a, predict=lambda source, code: source + code / 2))
    assert found["own_decoder_gain"] == pytest.approx(1 - 0.5**2)
    assert found["cycle_transfer"] == pytest.approx(0.75**2 / 0.5**2, rel=1e-4)
    assert found["own_decoder_gain_cycled_code"] == pytest.approx(1 - 0.75**2, rel=1e-4)


def test_a_decoder_that_ignores_the_code_loses_nothing_and_one_that_copies_loses_the_scene():
    ignoring = measured(model(lambda a, b: b - a, predict=lambda source, code: source))
    assert ignoring["own_decoder_gain"] == ignoring["own_decoder_gain_lost"] == 0
    copying = measured(model(lambda a, b: b, predict=lambda source, code: code))
    assert copying["own_decoder_gain"] == 1
    assert copying["own_decoder_gain_other_code"] < -10


def test_a_decoder_of_states_and_one_with_context_are_measured_too():
    parts = {"embed": lambda frame: 3 * frame, "decode": lambda code, state: 1.5 * code}
    found = measured(model(lambda a, b: b - a, **parts))
    assert found["own_decoder_gain"] == pytest.approx(0.75)
    assert "cycle_transfer" not in found

    def predict(source, code, context):
        return context[:, 0] + code

    found = measured(model(lambda a, b, context: b - context[:, 0], context=1, predict=predict))
    assert found["own_decoder_gain_cycled_code"] == pytest.approx(1)


def test_another_kind_of_predict_is_left_alone_and_a_wrong_one_is_named():
    unrelated = model(lambda a, b: b - a, predict=lambda source, target: 1 / 0)
    assert responses(unrelated, FEATURES, COUPLES) == {}
    assert "is not used" in {one.name: one.message for one in lamaudit.check(unrelated)}["predict"]
    with pytest.raises(lamaudit.InputError, match=r"`predict` returned \(24, 2\)"):
        measured(model(lambda a, b: b - a, predict=lambda source, code: code[:, :2]))
    found = measured(model(lambda a, b: b - a, predict=lambda source, code: code * torch.nan))
    assert found == {"responses_not_finite": 128}


def test_a_decoder_of_bytes_gains_all_and_a_model_without_one_is_not_tried():
    table = np.random.default_rng(0).integers(0, 256, (len(DATA.features), 1, 4, 4, 3), np.uint8)
    frames = Observations(table, lamaudit.Pixels((4, 4), scale="byte"))
    exact = model(lambda a, b: b.float() - a, predict=lambda source, code: source + code)
    assert measured(exact, frames)["own_decoder_gain"] == 1
    assert responses(lambda a, b: 1 / 0, frames, COUPLES) == {}
