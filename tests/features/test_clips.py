import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.footage import noise, windows, with_spans

from lamaudit.features.clips import Clips

SPANS = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 12)), min_size=1, max_size=12)


@given(SPANS, st.integers(1, 16), st.integers(1, 5))
def test_the_clips_of_a_transition_share_no_frame(spans, length, stride):
    dataset = with_spans(noise(2, 1), sorted((start, start + gap) for start, gap in spans))
    clips = Clips.of(dataset, length, stride).numbers(slice(None))
    assert clips.shape == (len(dataset.state_frame), length) and clips.min() >= 0
    assert np.array_equal(clips[:, -1], dataset.state_frame) and (np.diff(clips) >= 0).all()
    assert (clips[dataset.source].max(1) < clips[dataset.target].min(1)).all()


def test_a_clip_is_cut_only_when_it_must_be_and_then_with_a_warning():
    dataset = windows(noise(1, 11), 5)
    fitting, long = Clips.of(dataset, 3, 2), Clips.of(dataset, 4, 2)
    assert fitting.numbers(slice(None)).tolist() == [[0, 0, 0], [1, 3, 5], [6, 8, 10]]
    assert fitting.notices("e") == ()
    assert long.numbers(slice(1, None)).tolist() == [[1, 1, 3, 5], [6, 6, 8, 10]]
    assert "2 of 3 clips" in long.notices("e")[0].message
