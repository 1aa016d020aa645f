"""The masker's law, statistically, and its invariants, as properties."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from spanbert_fast import SpanMasker
from spanbert_fast.data.masker import masker_arguments
from spanbert_fast.runtime.native import native
from tests.support import text
from tests.support.text import CLS, ENDING_IDS, MASK, PAD, PIECES, SEP, UNK, WORD_IDS

PAPER = [0.2241, 0.1792, 0.1434, 0.1147, 0.0918, 0.0734, 0.0587, 0.0470, 0.0376, 0.0301]
ORDINARY = np.arange(len(text.SPECIALS), len(PIECES))


@pytest.fixture(scope="module")
def masker(tokenizer):
    return SpanMasker.from_tokenizer(tokenizer, seed=0)


def sequences_of(body, count):
    return np.tile([CLS, *body, SEP], (count, 1))


def mask_all(masker, ids, epoch=0):
    return masker(ids, sample_ids=np.arange(len(ids)), epoch=epoch)


def covered(batch):
    chosen = np.zeros(batch.input_ids.shape, bool)
    for sequence, first, last in batch.spans:
        chosen[sequence, first : last + 1] = True
    return chosen


def assert_follows(observed, weights):
    assert stats.chisquare(observed, np.divide(weights, np.sum(weights)) * np.sum(observed)).pvalue > 0.001


@pytest.mark.parametrize("word", [[WORD_IDS[0]], [WORD_IDS[0], *ENDING_IDS[:2]]], ids=["1 token", "3 tokens"])
def test_lengths_in_words_are_truncated_geometric(masker, word):
    # In very long sequences the one span that the budget cuts does not show.
    spans = mask_all(masker, sequences_of(word * 200_000, 10)).spans
    words = (spans[:, 2] - spans[:, 1] + 1) // len(word)
    assert_follows(np.bincount(words)[1:], PAPER)
    assert words.mean() == pytest.approx(3.797, abs=0.03)  # Clamping would give 4.463.


def test_starts_are_uniform_over_words_whatever_their_length(masker):
    body = [WORD_IDS[0], WORD_IDS[1], *ENDING_IDS] * 100_000
    starts = mask_all(masker, sequences_of(body, 10)).spans[:, 1] - 1
    assert_follows(np.bincount(starts * 20 // len(body)), np.ones(20))
    assert np.mean(starts % 6 == 0) == pytest.approx(0.5, abs=0.01)  # A uniform token would give 1/6.


def test_every_start_is_equally_likely_up_to_the_sequence_s_ends(masker):
    spans = mask_all(masker, sequences_of(WORD_IDS[:6], 30_000)).spans
    assert len(spans) == 30_000
    assert_follows(np.bincount(spans[:, 1])[1:], np.ones(6))


def test_a_full_sequence_has_77_targets(masker):
    assert set(covered(mask_all(masker, sequences_of(WORD_IDS[:1] * 510, 200))).sum(1)) == {77}


def test_words_of_several_tokens_leave_little_of_the_budget(masker):
    body = np.random.default_rng(0).choice(WORD_IDS + ENDING_IDS, 510)
    assert 76.5 < covered(mask_all(masker, sequences_of(body, 500))).sum(1).mean() <= 77


def test_80_10_10_is_drawn_once_for_each_span(tokenizer):
    counts = np.ones(len(PIECES))
    counts[WORD_IDS[0]] = 0  # So that a random token can be told from a kept one.
    batch = mask_all(SpanMasker.from_tokenizer(tokenizer, piece_counts=counts), sequences_of(WORD_IDS[:1] * 510, 1000))
    kinds = np.where(batch.input_ids == MASK, 0, np.where(batch.input_ids == WORD_IDS[0], 2, 1))
    per_span = [set(kinds[sequence, first : last + 1]) for sequence, first, last in batch.spans]
    assert {len(found) for found in per_span} == {1}
    assert_follows(np.bincount([found.pop() for found in per_span]), [8, 1, 1])


@pytest.mark.parametrize("counts", [None, np.arange(len(PIECES)) ** 2 + 1.0], ids=["uniform", "unigram"])
def test_random_tokens_follow_the_counts_and_are_never_special(tokenizer, counts):
    batch = mask_all(SpanMasker.from_tokenizer(tokenizer, piece_counts=counts), sequences_of(WORD_IDS[:1] * 510, 5000))
    changed = batch.input_ids[:, 1:-1][(batch.input_ids[:, 1:-1] != WORD_IDS[0])]
    drawn = np.bincount(changed[changed != MASK], minlength=len(PIECES))
    assert drawn[: len(text.SPECIALS)].sum() == 0
    others = ORDINARY[WORD_IDS[0] != ORDINARY]
    assert_follows(drawn[others], np.ones(len(others)) if counts is None else counts[others])


def test_masks_are_unrelated_across_epochs_samples_and_seeds(masker, tokenizer):
    ids = sequences_of(WORD_IDS[:1] * 510, 400)
    first = covered(mask_all(masker, ids))
    assert (covered(mask_all(masker, ids)) == first).all()
    other_seed = covered(mask_all(SpanMasker.from_tokenizer(tokenizer, seed=1), ids))
    next_epoch = covered(mask_all(masker, ids, epoch=1))
    for other in (next_epoch, other_seed, np.roll(first, 1, 0), np.roll(next_epoch, 1, 0)):
        assert other[first].mean() == pytest.approx(0.15, abs=0.02)


def test_padding_does_not_count_towards_the_budget(masker):
    ids = np.pad(sequences_of(WORD_IDS[:4], 200), ((0, 0), (0, 506)), constant_values=PAD)
    chosen = covered(mask_all(masker, ids))
    assert set(chosen.sum(1)) == {1}
    assert set(chosen.nonzero()[1]) == {1, 2, 3, 4}


@st.composite
def batches(draw):
    """Padded sequences of any length, with any share of continuations, and with special tokens inside."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    lengths = draw(st.lists(st.integers(0, 200), min_size=1, max_size=5))
    continuations, specials = draw(st.sampled_from([0, 0.2, 0.9])), draw(st.sampled_from([0, 0.1]))
    ids = np.full((len(lengths), max(lengths) + 2 + draw(st.integers(0, 70))), PAD)
    for sequence, length in zip(ids, lengths, strict=True):
        body = np.where(random.random(length) < continuations, ENDING_IDS[0], random.choice(WORD_IDS, length))
        body = np.where(random.random(length) < specials, random.choice([UNK, SEP, MASK], length), body)
        sequence[: length + 2] = [CLS, *body, SEP]
    return ids, random.integers(2**63, size=len(ids)), draw(st.integers(0, 2**64 - 1))


@given(batches())
def test_invariants(masker, case):
    ids, samples, epoch = case
    before = ids.copy()
    batch = masker(ids, samples, epoch)
    chosen, special = covered(batch), ids < len(text.SPECIALS)
    assert (ids == before).all()
    assert (batch.input_ids[~chosen] == ids[~chosen]).all()
    assert not (chosen & special).any()
    assert all(
        used <= math.ceil(tokens * 15 / 100) for used, tokens in zip(chosen.sum(1), (~special).sum(1), strict=True)
    )
    assert batch.spans.tolist() == sorted(batch.spans.tolist())
    for sequence, first, last in batch.spans:
        assert ids[sequence, first] in WORD_IDS and ids[sequence, last + 1] not in ENDING_IDS
        assert 1 <= np.isin(ids[sequence, first : last + 1], WORD_IDS).sum() <= 10
        assert not chosen[sequence, first - 1] and not chosen[sequence, last + 1]


@given(batches())
def test_a_sequence_s_mask_depends_on_neither_its_batch_nor_its_padding(masker, case):
    ids, samples, epoch = case
    together = masker(ids, samples, epoch).input_ids
    for sequence, sample, expected in zip(ids, samples, together, strict=True):
        alone = masker(sequence[None, sequence != PAD], [sample], epoch).input_ids[0]
        assert (alone == expected[sequence != PAD]).all()


@pytest.fixture(scope="module")
def both_paths(tokenizer):
    if native.best_vector_path() != "avx2":
        pytest.skip("this CPU has no AVX2")
    return [
        native.Masker(**masker_arguments(tokenizer, 7, np.arange(len(PIECES)), path)) for path in ("avx2", "portable")
    ]


@given(batches())
def test_the_vector_and_portable_paths_give_the_same_bytes(both_paths, case):
    vector, portable = ([array.tobytes() for array in path.mask_padded(*case)] for path in both_paths)
    assert vector == portable


@pytest.mark.parametrize("bad", [-1, len(PIECES), 2**31, 2**32 + 6, -(2**63)])
@pytest.mark.parametrize("position", [0, 13, 18])
def test_an_id_outside_the_vocabulary_is_refused_with_its_place(both_paths, bad, position):
    ids = sequences_of(WORD_IDS[:1] * 17, 3)
    ids[2, position] = bad
    for path in both_paths:
        with pytest.raises(ValueError, match=f"sequence 2: the id {bad} at position {position} is outside"):
            path.mask_padded(ids, np.arange(3), 0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.uint64, ">i8"])
def test_any_integer_type_and_layout_gives_the_same_mask(masker, dtype):
    ids = sequences_of(WORD_IDS * 5, 4)
    awkward = np.asfortranarray(ids.astype(dtype))
    awkward.flags.writeable = False
    assert (mask_all(masker, awkward).input_ids == mask_all(masker, ids).input_ids).all()


@pytest.mark.parametrize("shape", [(0, 8), (3, 0)])
def test_empty_batches(masker, shape):
    batch = mask_all(masker, np.zeros(shape, int))
    assert (batch.input_ids.shape, batch.spans.shape) == (shape, (0, 3))


@pytest.mark.parametrize(
    "ids, samples, epoch, message",
    [
        ([CLS, SEP], [0], 0, r"\[batch, length\]"),
        ([[CLS, SEP]], [0, 1], 0, "one entry for each"),
        ([[2.0, 3.0]], [0], 0, "must hold integers"),
        ([[CLS, SEP]], [0], -1, "epoch must be between"),
    ],
)
def test_wrong_arguments_are_named(masker, ids, samples, epoch, message):
    with pytest.raises((TypeError, ValueError), match=message):
        masker(ids, samples, epoch)


def test_an_added_special_token_is_never_masked():
    tokenizer = text.tokenizer()
    tokenizer.add_tokens(["<doc>"], special_tokens=True)
    ids = sequences_of([WORD_IDS[0], tokenizer.convert_tokens_to_ids("<doc>")], 50)
    assert set(covered(mask_all(SpanMasker.from_tokenizer(tokenizer), ids)).nonzero()[1]) == {1}


def test_a_pickled_masker_gives_the_same_masks(masker):
    ids = sequences_of(WORD_IDS * 5, 20)
    assert (mask_all(pickle.loads(pickle.dumps(masker)), ids).input_ids == mask_all(masker, ids).input_ids).all()
