"""The rule of the pick, on scores that are given."""

import numpy as np
import pytest

from lamaudit.audit.picking import Candidate, pick
from lamaudit.core.results import Scores
from lamaudit.measures.content.action_content import ACTION_GAIN, FEW_LABELS, WITHOUT_TARGET
from lamaudit.measures.measure import add_ratio
from lamaudit.stats.bootstrap import Resampling

RECORDINGS = 12
RESAMPLING = Resampling(np.arange(RECORDINGS), 200)
DEFAULTS = (FEW_LABELS, ACTION_GAIN)


def scores(few, gain, state=0.0, spread=0.01, cut=None):
    """Scores that are the same on both splits, and vary by ``spread`` over recordings."""
    found, wobble = Scores(), spread * np.resize([1, -1], RECORDINGS)
    values = {FEW_LABELS: few, ACTION_GAIN: gain, "state_share": state, WITHOUT_TARGET: 0.5}
    values["scene_cut_copying"] = cut or (state if state > 0.9 else 0.4)
    for name, value in values.items():
        items = np.stack([value + wobble, np.ones(RECORDINGS)])
        add_ratio(found, name, {"val": items, "test": items})
    return found


def picked(models, constant=None):
    constant = constant or scores(-0.035, 0, spread=0)
    candidates = {name: Candidate(scores(*one), constant) for name, one in models.items()}
    return pick(candidates, DEFAULTS, lambda _: RESAMPLING)


# A LAPO on Push-T and its rivals: from the code alone, the gain, and the state's share.
LAPO = {
    "step 0": (0.0, 0.02, 0.6),
    "step 300": (0.13, 0.17, 0.2),
    "step 1,000": (0.10, 0.17, 0.3),
    "step 3,000": (0.08, 0.38, 0.6),
    "size": (0.0, 0.20),
    "source": (0.05, 0.019, 1.0),
    "target": (0.02, 0.41, 1.0),
}


@pytest.mark.parametrize(
    ("models", "best", "by"),
    [
        (LAPO, "step 3,000", ACTION_GAIN),
        (LAPO | {"displacement": (0.9, 0.91)}, "displacement", FEW_LABELS),
        ({"part": (0.3, 0.35), "turned": (0, 1.0), "target": (0, 1.0, 1.0)}, "part", FEW_LABELS),
        ({"leaky": (0.7, 0.4, 0.5), "clean": (0.4, 0.2)}, "leaky", FEW_LABELS),
        ({"shown": (0.7, 0.3, 0, 0.01, 1.0), "clean": (0.4, 0.2)}, "shown", FEW_LABELS),
        ({"posed": (0.21, 0.04, 0.32), "turned": (0.01, 0.25)}, "turned", ACTION_GAIN),
        ({"both": (0.55, 0.06, 0.93, 0.01, 0.5), "step": (0, 0.06)}, "step", ACTION_GAIN),
        ({"pose": (0.7, 0.0, 0.5), "clean": (0.4, 0.0)}, "clean", FEW_LABELS),
        ({"target": (0.3, 0.3, 1.0), "turned": (0, 0.25)}, "turned", ACTION_GAIN),
        ({"target": (0, 0.4, 1.0), "noise": (-0.05, 0)}, "target", ACTION_GAIN),
        ({"unsure": (0.2, 0, 0, 0.5), "turned": (0, 0.1)}, "turned", ACTION_GAIN),
        ({"unsure": (0.6, 0.1, 0, 1.5), "poor": (0.1, 0.1)}, None, FEW_LABELS),
        ({"posed": (0.3, 0.06, 0.4, 0.15), "turned": (0, 0.03, 0, 0.15)}, None, FEW_LABELS),
        ({"noise": (-0.01, 0.01), "pose": (0.3, 0, 1.0)}, None, FEW_LABELS),
    ],
)
def test_the_pick(models, best, by):
    found = picked(models)
    assert (found.best, found.by) == (best, by)


@pytest.mark.parametrize(
    "items",
    [
        [[911, 944, 1093, 878, 953], [1050, 9000, 1231, 983, 1054]],
        [[86, 23, 644, 198, 57], [181, 56, 1144, 391, 114]],
    ],
)
def test_recordings_that_move_unequally_do_not_hide_a_steady_lead(items):
    found, items = Scores(), np.array(items, float)
    add_ratio(found, FEW_LABELS, {"val": items, "test": items})
    resampling = Resampling(np.arange(5), 200)
    assert Candidate(found, Scores()).beats_constant(FEW_LABELS, lambda _: resampling)


def test_with_labels_a_model_must_beat_chance():
    chance = scores(0.5, 0, spread=0)
    assert picked({"coin": (0.51, 0)}, chance).best is None
    assert picked({"coin": (0.51, 0), "turned": (0.5, 0.3)}, chance).best == "turned"


def test_a_model_that_leads_on_neither_measure_changes_nothing():
    rng, tried = np.random.default_rng(0), 0
    for _ in range(150):
        drawn = rng.random((4, 4)) ** 2 * [0.6, 0.6, 1.1, 0.4] - [0.05, 0.02, 0, 0]
        models = dict(enumerate(map(tuple, drawn)))
        constant = scores(-0.035, 0, spread=0)
        candidates = {name: Candidate(scores(*one), constant) for name, one in models.items()}
        leaders = {
            name
            for by in DEFAULTS
            for name in pick(candidates, [by], lambda _: RESAMPLING).contenders[:1]
        }
        whole = picked(models)
        for extra in models.keys() - leaders:
            without = picked({name: one for name, one in models.items() if name != extra})
            rest = [name for name in whole.contenders if name != extra]
            assert without == (whole.by, rest, whole.best)
            tried += 1
    assert tried > 300
