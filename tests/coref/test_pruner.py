import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbert_fast.runtime.native import native
from spanbert_fast.tasks.coref.decoding import best_uncrossed


@given(st.sets(st.tuples(st.integers(0, 12), st.integers(0, 5)), max_size=40), st.integers(0, 20), st.randoms())
def test_both_pruners_keep_the_best_spans_that_do_not_cross(shapes, most, random):
    spans = [(start, start + width) for start, width in shapes]
    scores, kept = [random.choice([-np.inf, -1, 0, 1, 2, 3, np.nan]) for _ in spans], []
    for number in sorted(range(len(spans)), key=lambda n: np.inf if np.isnan(scores[n]) else -scores[n]):
        a, b = spans[number]
        if len(kept) < most and not any(a < c <= b < d or c < a <= d < b for c, d in (spans[n] for n in kept)):
            kept.append(number)
    starts, ends = np.array(spans, int).reshape(-1, 2).T
    assert native.keep_uncrossed(starts, ends, np.array(scores), most).tolist() == sorted(kept, key=spans.__getitem__)
    scores = np.where(np.isnan(scores), -np.inf, scores)  # It gets only those above a least score.
    assert best_uncrossed(starts, ends, scores, most).tolist() == kept


@pytest.mark.parametrize("starts, ends", [([-1], [0]), ([3], [2]), ([0], [2**40]), ([0, 1], [1])])
def test_the_pruner_refuses_what_is_no_span(starts, ends):
    with pytest.raises(ValueError):
        native.keep_uncrossed(np.array(starts), np.array(ends), np.zeros(len(starts)), 1)
