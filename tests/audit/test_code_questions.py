"""The four questions about what a code carries."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from calibration import cases_codes, cases_hard
from calibration.case import GIVEN, Case, World
from calibration.disguises import DISGUISES
from calibration.repetition import Repetition

import lamaudit
from lamaudit.data.worlds import simulate
from lamaudit.measures.content.change import _Changes
from lamaudit.measures.fitting.ridge import Ridge
from lamaudit.measures.samples import Samples
from lamaudit.pairing.pairings import Pairings
from lamaudit.questions import ABOUT_THE_CODE
from lamaudit.questions.thresholds import BLIND_TO_BACKGROUND, against
from lamaudit.report.opening import Opening, headline

SIMULATED = [world for world in cases_codes.WORLDS if world.simulate]

WALKED = simulate("random-walk", recordings=50, frames=30)
WALK = World("walk", simulate=lambda seed: WALKED.dataset)


@cache
def repetition(world):
    return Repetition(world, 0, None, bootstrap_draws=100)


def findings(model, world=SIMULATED[0]):
    return repetition(world).findings(Case("", world, {GIVEN: model}, {}), ABOUT_THE_CODE)


def assert_answers(found, answers):
    for finding, answer in zip(found.values(), answers.split(), strict=True):
        assert answer in (finding.verdict, "either"), finding.summary


@pytest.mark.parametrize(("place", "row"), list(enumerate(cases_codes.TABLE.values())))
def test_each_kind_of_code_gets_its_answers(place, row):
    model, answers = row
    assert_answers(findings(model, SIMULATED[place % len(SIMULATED)]), answers)


@pytest.mark.parametrize("disguise", DISGUISES)
def test_the_form_of_a_code_does_not_matter(disguise):
    assert_answers(findings(cases_codes.disguised(cases_codes.action, disguise)), "yes no yes yes")


@pytest.mark.parametrize("value", [0.0, 0.3])
def test_a_constant_code_with_rounding_error_carries_nothing(value):
    def constant(training):
        jitter = np.float32(1 + 1e-7 * np.sign(training.features))
        return lambda a, b: value * jitter[b]

    assert_answers(findings(constant), "no no no no")


def test_a_copy_that_is_switched_off_on_still_frames_still_leaks():
    def gated(training):
        return lambda a, b: training.features[b] * (a != b)[:, None]

    found = findings(gated)["leakage"]
    assert (found.verdict, found.estimate) == ("yes", pytest.approx(1, abs=0.1))
    assert found.details["copied_frame"] == "target" and "the target frame" in found.summary


def test_a_copy_that_only_moving_pairs_show_leaks_and_a_foretold_change_does_not():
    def leakage(model, world):
        case = Case("", world, {GIVEN: model}, {})
        return repetition(world).findings(case, ["leakage"])["leakage"]

    found = leakage(cases_codes.disguised(cases_codes.gated_copy, "binary"), WALK)
    assert found.verdict == "yes" and "whichever way the pair runs" in found.headline

    # On a circle, the place tells the direction of the step exactly.
    angle = 0.3 * np.arange(len(WALKED.controllable)) + WALKED.dataset.state_recording
    circle = np.float32(np.stack([np.cos(angle), np.sin(angle)], axis=1))
    dataset = replace(WALKED.dataset, features=circle, action=None, action_names=())
    found = leakage(cases_hard.signs_of_the_change, World("circle", simulate=lambda _: dataset))
    assert found.verdict != "yes"


def test_what_a_fit_could_have_missed_widens_only_the_upper_end():
    def half_noise(training):
        encode = cases_hard.codebook_ids(training)
        return lambda a, b: encode(a, b) + training.rng.normal(0, 0.15, (len(a), 64))

    def transfer(model):
        case = Case("", WALK, {GIVEN: model}, {})
        return repetition(WALK).findings(case, ["transfer"])["transfer"]

    found = transfer(half_noise)
    low, high = found.interval
    assert high < 0.8 and high - found.estimate > 2 * (found.estimate - low) > 0
    found = transfer(cases_hard.codebook_ids)
    assert found.estimate < found.interval[1] == 1  # No share is over 1.


@pytest.mark.parametrize("name", cases_hard.TABLE)
def test_each_hard_kind_of_code_gets_its_answers(name):
    model, answers = cases_hard.TABLE[name]
    case = Case("", WALK, {GIVEN: model}, cases_codes.truths_of(answers))
    for question, finding in repetition(WALK).findings(case).items():
        truth = case.truths[question]
        assert finding.verdict not in truth.false, finding.summary
        assert truth.expected in (finding.verdict, None), finding.summary


def test_absolute_actions_do_not_hide_a_copy():
    starts = np.random.default_rng(0).normal(0, 20, (50, 1))[WALKED.dataset.state_recording]
    apart = replace(WALKED.dataset, features=np.float32(WALKED.dataset.features + starts))
    world = World("apart", cases_hard.with_absolute_actions, lambda seed: apart)
    found = repetition(world).findings(replace(cases_hard.ABSOLUTE, world=world))
    assert_answers(found, "yes no")
    assert found["leakage"].estimate > 0.8 and found["leakage"].details["copied_frame"] is None


def test_absolute_actions_neither_condemn_a_step_nor_favour_a_leak(tmp_path, no_rendering):
    def scored(apart):
        """The goal is the target's two leading features, in recordings that lie so far apart."""
        starts = np.random.default_rng(0).normal(0, apart, (50, 2))[WALKED.dataset.state_recording]
        data = replace(WALKED.dataset, features=np.float32(WALKED.controllable[:, :2] + starts))
        data = cases_hard.with_absolute_actions(data, None)
        models = {"step": lambda a, b: b - a, "leak": lambda a, b: (b - 0.8 * a)[:, :1]}
        asked = {"questions": ["action-content", "transfer"], "max_pairs": 150, "max_triples": 150}
        asked |= {"workers": 1, "bootstrap_draws": 200}
        return lamaudit.score(data, model=models, out=tmp_path / str(apart), **asked)

    assert scored(0).comparison["best"] == "step"
    results = scored(30)  # The source now leaves under 0.02 of the goal open.
    assert results.comparison["why_none"] == "no-measure"
    of_step = {one.question: one.verdict for one in results.findings if "step" in one.subject}
    assert (of_step["action-content"], of_step["transfer"]) == ("unresolved", "unresolved")


@pytest.mark.parametrize(("share", "least", "most"), [(0, 0, 6), (0.04, 92, 100)])
def test_all_pairs_together_bound_a_weak_share_of_the_change(share, least, most):
    changes, rng = _Changes(Samples(Pairings(WALKED.dataset))), np.random.default_rng(0)
    steps = {split: rows[:, :1] for split, rows in changes.steps.changes().items()}
    # The share is of what the source leaves open.
    source = np.c_[changes.steps.source.rows["train"], np.ones(len(steps["train"]))]
    left = steps["train"] - source @ np.linalg.lstsq(source, steps["train"], rcond=None)[0]
    size = np.sqrt(share / (1 - share)) / left.std()
    codes = (
        Ridge({split: size * rows + rng.normal(size=rows.shape) for split, rows in steps.items()})
        for _ in range(100)
    )
    assert least <= sum(changes.most_shared(code) > share for code in codes) <= most


def test_a_code_of_an_action_that_the_features_miss_is_not_called_uninformative():
    unseen = np.random.default_rng(0).standard_normal((len(WALKED.controllable), 2))
    source, target = WALKED.dataset.source, WALKED.dataset.target
    dataset = replace(WALKED.dataset, action=unseen[target] - unseen[source], action_names=())
    world = World("unseen", simulate=lambda seed: dataset)
    case = Case("", world, {GIVEN: lambda training: lambda a, b: unseen[b] - unseen[a]}, {})
    assert repetition(world).findings(case, ["informative"])["informative"].verdict == "no"
    found = repetition(world).findings(case, ["informative", "action-content"])
    assert_answers(found, "unresolved yes")


@pytest.mark.parametrize(("beside", "verdict"), [(0.0, "no"), (0.27, "unresolved")])
def test_a_code_that_is_mostly_a_level_is_cleared_only_if_the_action_gives_it(beside, verdict):
    level, other = np.random.default_rng(0).standard_normal((2, len(WALKED.controllable), 1))
    dataset = replace(WALKED.dataset, action=level[WALKED.dataset.source], action_names=())

    def model(training):
        step, state = cases_codes.nuisance(training), level + beside * other
        return lambda a, b: np.hstack([0.2 * step(a, b), state[a]])

    case = Case("", World("level", simulate=lambda seed: dataset), {GIVEN: model}, {})
    found = repetition(case.world).findings(case, ["leakage"])["leakage"]
    assert found.verdict == verdict and found.interval[1] < 0.1


@pytest.mark.parametrize(
    ("readable", "transfer", "code"),
    [
        ("linearly", "yes", lambda step, pose: step),
        ("not linearly", "no", lambda step, pose: np.hstack([pose[:, :1], step * pose[:, :1]])),
        ("only with the scene", "no", lambda step, pose: step * pose[:, :1]),
        ("not there", "no", lambda step, pose: pose[:, :1]),
    ],
)
def test_the_finding_says_what_it_takes_to_read_the_action(readable, transfer, code):
    def model(training):
        q, pose = WALKED.controllable, np.sign(training.features)
        return lambda a, b: code(q[b] - q[a], pose[a] * (a != b)[:, None])

    found = findings(model, WALK)
    assert found["action-content"].details["readable"] == readable
    assert found["transfer"].verdict == transfer
    low, high = found["action-content"].interval
    assert high - low > 1e-3 or readable == "linearly"


def test_the_size_of_the_action_does_not_transfer_though_the_action_explains_it():
    def size(training):
        q = WALKED.controllable
        return lambda a, b: np.linalg.norm(q[b] - q[a], axis=1, keepdims=True)

    found = findings(size, WALK)["transfer"]
    assert found.estimate > 0.8 and found.verdict == "no"


def test_too_few_pairs_give_no_no():
    few = World("few", simulate=lambda seed: simulate(recordings=10, frames=8).dataset)
    for finding in findings(cases_codes.noise, few).values():
        assert finding.verdict == "unresolved" and "too few" in finding.note


def test_the_rules():
    assert [against(ends, 0.5) for ends in [(0.6, 0.9), (0.1, 0.4), (0.4, 0.6), None]] == [
        *("yes", "no", "unresolved", "unresolved")
    ]


def test_knowing_the_pose_does_not_count_against_a_code_beside_the_difference(tmp_path):
    # The pose raises the score that the code's gain starts from, and so lowers its gain.
    dataset = simulate("exchangeable", recordings=24, frames=12, nuisance=0).dataset
    pose = np.sign(dataset.features[dataset.source, :1])
    step = (dataset.features[dataset.target] - dataset.features[dataset.source])[:, :1]
    dataset = replace(dataset, action=np.hstack([pose, step]), action_names=())

    def model(source, target):
        return torch.cat([source[:, :1].sign(), target - source], dim=1)

    results = lamaudit.score(
        dataset, model=model, out=tmp_path, workers=1, questions="action-content"
    )
    (found,) = (one for one in results.findings if one.question == "action-content")
    assert "does better than a plain feature difference" in found.summary


def test_a_scored_model_is_set_beside_the_difference_at_every_level(tmp_path):
    def model(source, target):
        # The direction of the step is 0 / 0 on a still frame.
        step = target - source
        return {"direction": step / step.norm(dim=1, keepdim=True), "copy": target}

    dataset = simulate("exchangeable", recordings=24, frames=12, nuisance=0).dataset
    results = lamaudit.score(
        dataset, model=model, out=tmp_path, workers=1, questions=ABOUT_THE_CODE
    )
    found = {one.question: one for one in results.findings if one.question in ABOUT_THE_CODE}
    assert_answers(found, "yes no yes yes")
    assert BLIND_TO_BACKGROUND in found["informative"].note
    assert "quiet dimensions can still hold the whole scene" in found["leakage"].note
    for question in ("action-content", "transfer"):
        assert "does worse than a plain feature difference" in found[question].summary
        assert "does worse than a plain feature difference" in headline(found[question])
    firsts = {question: one.headline for question, one in found.items()}
    assert [name for name, first in firsts.items() if "95% interval" not in first] == ["leakage"]
    assert found["leakage"].interval == (0, 0)

    state_share = results.table(baselines=True)["state_share"].round(3).to_dict()
    state_share["model, copy"] = Opening(results).lineup.levels[0].value("state_share")
    assert state_share == {
        "model": 0,
        # The action explains the other half of a copy.
        "model, copy": pytest.approx(0.5, abs=0.15),
        "feature difference": 0,
        "target copy": pytest.approx(0.5, abs=0.15),
        "constant code": 0,
    }
