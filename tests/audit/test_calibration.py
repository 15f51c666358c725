"""The calibration in benchmarks/ runs, on simulated worlds."""

from collections import Counter

import numpy as np
from calibration.case import Truth
from calibration.cases import CASES
from calibration.rates import Tally, misses, tables
from calibration.repetition import Repetition
from calibration.worlds import CONTROLLED, RANDOM_WALK


def named(name):
    return next(case for case in CASES if case.name == name)


def test_a_model_with_no_algebraic_loss_can_learn_succession():
    case = named("Planted dynamics; no algebraic loss")
    finding = Repetition(CONTROLLED, 0, None, seeds=3).findings(case)["succession"]
    assert finding.verdict == "learned"
    assert set(finding.details["statistics"]) == {"linear", "mlp"}


def test_training_that_only_adds_noise_is_not_learning():
    case = named("Training only adds noise, and more on wrong pairs")
    finding = Repetition(RANDOM_WALK, 0, None, seeds=3).findings(case)["succession"]
    by_error = finding.details["statistics"]["additivity"]
    assert by_error["gain"] > 0 and by_error["interval_over_untrained"][0] > 0
    assert finding.verdict == "unresolved"


def test_repetitions_differ_in_their_split():
    one, other = (Repetition(CONTROLLED, number, None).dataset for number in (0, 1))
    assert not np.array_equal(one.recording_split, other.recording_split)


def test_rates_come_with_intervals_and_a_miss_is_named():
    tally = Tally("q", "case", "data", Truth(("yes",), "no"), Counter(yes=6, no=89, unresolved=5))
    assert "| 100 | 6 (2.2 to 12.6%) | 89 (81.2 to 94.4%) |" in tables([tally])
    assert len(misses([tally])) == 2
