"""The paper's other masking schemes, and the settings."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbert_fast import InputError, SpanMasker
from spanbert_fast.data.config import MaskingConfig
from spanbert_fast.data.masker import masker_arguments
from spanbert_fast.runtime.native import native
from tests.data.test_masker import assert_follows, batches, covered, mask_all, sequences_of
from tests.support import text
from tests.support.text import ENDING_IDS, MASK, PIECES, WORD_IDS

WORD = [WORD_IDS[0], *ENDING_IDS[:2]]


def masked(tokenizer, ids, **settings):
    return mask_all(SpanMasker.from_tokenizer(tokenizer, **settings), ids)


def test_subwords_are_uniform_tokens_with_a_draw_for_each(tokenizer):
    batch = masked(tokenizer, sequences_of(WORD * 20, 5000), masking="subwords")
    chosen = covered(batch)
    assert set(chosen.sum(1)) == {9}
    assert_follows(chosen.sum(0)[1:-1], np.ones(60))
    pairs = chosen[:, 1:] & chosen[:, :-1]
    both = (batch.input_ids[:, 1:] == MASK) & (batch.input_ids[:, :-1] == MASK)
    assert both[pairs].mean() == pytest.approx(0.8**2, abs=0.02)


def test_words_are_uniform_and_whole_with_a_draw_for_each(tokenizer):
    batch = masked(tokenizer, sequences_of(WORD * 20, 5000), masking="words")
    chosen, hidden = (flags[:, 1:-1].reshape(-1, 20, 3) for flags in (covered(batch), batch.input_ids == MASK))
    assert set(chosen.sum(2).flat) == set(hidden.sum(2).flat) == {0, 3} and set(chosen.sum((1, 2))) == {9}
    assert_follows(chosen[..., 0].sum(0), np.ones(20))
    assert hidden[chosen].mean() == pytest.approx(0.8, abs=0.01)


def test_half_of_the_draws_are_phrases(tokenizer):
    ids = sequences_of(WORD_IDS[:1] * 30_000, 4)
    ids[:, 1:15_001:3], ids[:, 2:15_001:3] = WORD_IDS[1], WORD_IDS[2]
    phrases = [(sequence, first, first + 1) for sequence in range(4) for first in range(1, 15_001, 3)]
    masker = SpanMasker.from_tokenizer(tokenizer, masking="phrases", mask_rate=0.03)
    chosen = covered(masker(ids, np.arange(4), phrases=phrases))
    whole = (chosen[:, 1:15_001:3] & chosen[:, 2:15_001:3]).sum()
    assert whole / (chosen.sum() - whole) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("p, longest", [(0.5, 4), (0.1, 30), (0, 3), (1, 10), (0.2, 1), (0.01, 100)])
def test_p_and_the_longest_span_set_the_law(tokenizer, p, longest):
    ids = sequences_of(WORD_IDS[:1] * 300_000, 5)
    spans = masked(tokenizer, ids, geometric_p=p, longest_span=longest).spans
    counts, law = np.bincount(spans[:, 2] - spans[:, 1]), np.trim_zeros((1.0 - p) ** np.arange(longest))
    assert len(counts) == len(law)
    if len(law) > 1:
        assert_follows(counts, law)


@pytest.mark.parametrize("shares", [(1, 0), (0, 1), (0, 0), (0.5, 0.3)])
def test_the_shares_are_settings(tokenizer, shares):
    counts = np.arange(len(PIECES)) != WORD_IDS[0]
    ids = sequences_of(WORD_IDS[:1] * 510, 500)
    batch = masked(tokenizer, ids, mask_share=shares[0], random_share=shares[1], piece_counts=counts)
    firsts = batch.input_ids[batch.spans[:, 0], batch.spans[:, 1]]
    found = np.mean(firsts == MASK), np.mean((firsts != MASK) & (firsts != WORD_IDS[0]))
    assert found == pytest.approx(shares, abs=0.02 if 0 < shares[0] < 1 else 0)


@pytest.mark.parametrize("masking", ["spans", "subwords", "words"])
@pytest.mark.parametrize("rate, expected", [(0.07, 7), (0.15, 15), (0.4, 40), (0.555, 56)])
def test_the_rate_is_met(tokenizer, masking, rate, expected):
    chosen = covered(masked(tokenizer, sequences_of(WORD_IDS[:1] * 100, 200), masking=masking, mask_rate=rate)).sum(1)
    assert chosen.max() == expected and chosen.mean() > 0.99 * expected


@given(
    batches(),
    st.sampled_from(["spans", "subwords", "words", "phrases"]),
    st.sampled_from(["0.01", "0.15", "0.6", "0.999"]),
    st.sampled_from([1, 10, 512]),
)
def test_invariants_of_every_scheme_on_both_paths(tokenizer, case, masking, rate, longest):
    ids, samples, epoch = case
    settings = MaskingConfig(
        masking=masking, mask_rate=float(rate), longest_span=longest, geometric_p=2 / (1 + longest)
    )
    words = [(sequence, np.flatnonzero(~np.isin(ids[sequence], ENDING_IDS))) for sequence in range(len(ids))]
    phrases = [
        (sequence, a, b - 1) for sequence, starts in words for a, b in zip(starts[::2], starts[3::2], strict=False)
    ]
    best, portable = (
        SpanMasker(masker_arguments(tokenizer, 0, None, path, settings))(
            ids, samples, epoch, phrases=phrases if masking == "phrases" else None
        )
        for path in (native.best_vector_path(), "portable")
    )
    assert best.input_ids.tobytes() == portable.input_ids.tobytes() and best.spans.tolist() == portable.spans.tolist()
    chosen, special = covered(best), ids < len(text.SPECIALS)
    assert (best.input_ids[~chosen] == ids[~chosen]).all() and not (chosen & special).any()
    assert all(used <= math.ceil(n * Fraction(rate)) for used, n in zip(chosen.sum(1), (~special).sum(1), strict=True))
    assert best.spans.tolist() == sorted(best.spans.tolist())
    for sequence, first, last in best.spans:
        assert not chosen[sequence, first - 1] and not chosen[sequence, last + 1]
        assert masking == "subwords" or (ids[sequence, first] in WORD_IDS and ids[sequence, last + 1] not in ENDING_IDS)


def test_supplied_word_starts_replace_the_vocabulary_s(tokenizer):
    ids = sequences_of(WORD_IDS[:1] * 100, 50)
    starts = np.broadcast_to(np.arange(102) % 4 == 1, ids.shape)
    spans = SpanMasker.from_tokenizer(tokenizer)(ids, np.arange(50), word_starts=starts).spans
    assert (set(spans[:, 1] % 4), set(spans[:, 2] % 4)) == ({1}, {0})


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({}, "give both or neither"),
        ({"phrases": [[0, 1]]}, r"phrases must be \[count, 3\]"),
        ({"phrases": [[1, 1, 1]]}, "phrase 0 is not inside a sequence"),
        ({"phrases": [[0, 1, 1], [0, 2, 5]]}, "phrase 1 is not inside a sequence"),
        ({"phrases": [[0, -1, 1]]}, "not inside a sequence"),
        ({"phrases": [], "word_starts": [[True]]}, "word_starts must have the shape"),
    ],
)
def test_wrong_phrases_and_word_starts_are_named(tokenizer, arguments, message):
    with pytest.raises(ValueError, match=message):
        SpanMasker.from_tokenizer(tokenizer, masking="phrases")(sequences_of(WORD, 1), [0], **arguments)


@pytest.mark.parametrize("name, value", [("masking", "nouns"), ("geometric_p", math.nan), ("longest_span", 2.5)])
def test_wrong_settings_are_named(tokenizer, name, value):
    with pytest.raises(InputError, match=f"--{name.replace('_', '-')} is"):
        SpanMasker.from_tokenizer(tokenizer, **{name: value})
