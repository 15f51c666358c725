"""The calibration in benchmarks/ runs, on simulated worlds."""

from collections import Counter

import numpy as np
from calibration.case import Truth
from calibration.cases import CASES
from calibration.rates import Tally, misses, tables
from calibration.repetition import Repetition
from calibration.worlds import CONTROLLED


def test_a_clear_cue_is_learned():
    case = next(case for case in CASES if case.name == "Controlled dynamics")
    assert (
        Repetition(case.world, 0, None, seeds=3).findings(case)["succession"].verdict == "learned"
    )


def test_repetitions_differ_in_their_split():
    one, other = (Repetition(CONTROLLED, number, None).dataset for number in (0, 1))
    assert not np.array_equal(one.recording_split, other.recording_split)


def test_rates_come_with_intervals_and_a_miss_is_named():
    tally = Tally("q", "case", "data", Truth(("yes",), "no"), Counter(yes=6, no=89, unresolved=5))
    assert "| 100 | 6 (2.2 to 12.6%) | 89 (81.2 to 94.4%) |" in tables([tally])
    assert len(misses([tally])) == 2
