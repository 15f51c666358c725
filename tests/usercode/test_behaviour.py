import numpy as np
import pytest

from lamaudit.core.storage.store import Entry, Store
from lamaudit.usercode.behaviour import known_by

CODES = np.random.default_rng(0).normal(size=(200, 8)).astype(np.float32)


def one_row_moved(codes, amount):
    return codes + amount * (np.arange(len(codes)) == 7)[:, None].astype(codes.dtype)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (CODES, CODES * np.float32(1 + 2e-6), True),
        (CODES, one_row_moved(CODES, 1e-3), False),
        (CODES + 1000, one_row_moved(CODES + 1000, 0.1), False),
        (np.full((200, 1), 10**7), one_row_moved(np.full((200, 1), 10**7), 1), False),
        (CODES, one_row_moved(CODES, np.nan), False),
        (CODES, CODES[:, :4], False),
    ],
)
def test_only_rounding_keeps_the_identity_and_undoing_a_change_brings_it_back(
    tmp_path, first, second, same
):
    before, after, back = (
        known_by(Store(tmp_path), "name", Entry({"codes": codes}))
        for codes in (first, second, first)
    )
    assert (before == after) == same and back == before
