"""Two segments in a sequence, for next-sentence prediction."""

import math
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

from spanbert_fast import InputError
from spanbert_fast.data.config import MaskingConfig
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.held_out import HeldOut
from tests.support import text
from tests.support.stores import original_sequences, store_of
from tests.support.text import CLS, ENDING_IDS, SEP

# Every word is used once, so its id tells its document and its place.
WORDS, DOCUMENTS, FIRST_ID = 150, 10, len(text.PIECES)
TOKENIZER = text.tokenizer([*text.PIECES, *(f"w{number}x" for number in range(WORDS * DOCUMENTS))])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    words = [f"w{number}x" + "s" * (number % 4 == 0) for number in range(WORDS * DOCUMENTS)]
    texts = [" ".join(words[first : first + WORDS]) for first in range(0, len(words), WORDS)]
    return store_of(texts, TOKENIZER, tmp_path_factory.mktemp("store"))


def corpus_of(store, length=32, **options):
    return Corpus([store], TOKENIZER, length, 0, has_pairs=True, **options)


def pairs_of(batch):
    """Each sequence's two segments, as the numbers of their words."""
    for sequence in original_sequences(batch):
        middle = sequence.index(SEP)
        assert sequence[0] == CLS and sequence[-1] == SEP and sequence.count(SEP) == 2
        assert sequence[1] not in ENDING_IDS and sequence[middle + 1] not in ENDING_IDS
        yield [
            [token - FIRST_ID for token in part if token >= FIRST_ID] for part in (sequence[:middle], sequence[middle:])
        ]


def test_half_the_second_segments_follow_and_half_are_of_another_document(store):
    batch = corpus_of(store).batch(0, 4000)
    labels, lengths, cuts = batch["next_labels"], np.diff(batch["sequence_offsets"]), []
    for (one, other), is_random in zip(pairs_of(batch), labels, strict=True):
        assert all(b == a + 1 for part in (one, other) for a, b in pairwise(part))
        assert one[0] // WORDS == one[-1] // WORDS and other[0] // WORDS == other[-1] // WORDS
        assert other[0] // WORDS != one[0] // WORDS if is_random else other[0] == one[-1] + 1
        if not is_random and len(one + other) == 23:
            cuts.append(len(one))
    assert stats.binomtest(int(labels.sum()), len(labels)).pvalue > 0.01
    assert set(cuts) == set(range(1, 23)) and stats.chisquare(np.bincount(cuts)[1:]).pvalue > 0.01
    assert lengths.max() == 32 and abs(lengths[labels == 0].mean() - lengths[labels == 1].mean()) < 0.6


def test_where_a_second_segment_ends_does_not_tell_its_label(store):
    """A document is one full sequence and a short one. The short one's true second segment always ends the document."""
    batch = corpus_of(store, 128).batch(0, 400)
    for (one, other), length in zip(pairs_of(batch), np.diff(batch["sequence_offsets"]), strict=True):
        assert (other[-1] % WORDS == WORDS - 1) == (one[0] % WORDS > 0) == (length < 100)


def test_a_corpus_that_is_nearly_one_document_is_warned_of(store, tmp_path):
    lopsided = store_of([" ".join(["the old mill"] * 9000), "the mill"], TOKENIZER, tmp_path)
    assert "of the pairs have a random second segment" in corpus_of(lopsided, 128).doubts()
    assert corpus_of(store, 128).doubts() is None


@pytest.mark.parametrize("selects_boundaries", [False, True])
def test_types_queries_and_each_segment_s_own_budget(store, selects_boundaries):
    corpus = corpus_of(store, masking=MaskingConfig(masking="subwords"), selects_boundaries=selects_boundaries)
    batch = corpus.batch(0, 50)
    assert np.array_equal(batch["queries"][batch["query_offsets"][:-1]], batch["sequence_offsets"][:-1])
    assert (np.diff(batch["queries"]) > 0).all() and (
        len(batch["queries"]) > len(batch["labels"]) + 50
    ) == selects_boundaries
    is_target = np.isin(np.arange(len(batch["token_ids"])), batch["queries"][batch["target_queries"]])
    for sequence, (first, end) in zip(original_sequences(batch), pairwise(batch["sequence_offsets"]), strict=True):
        middle = first + sequence.index(SEP)
        assert batch["token_types"][first:end].tolist() == [int(index > middle) for index in range(first, end)]
        assert batch["positions"][first:end].tolist() == list(range(end - first))
        for segment in (is_target[first + 1 : middle], is_target[middle + 1 : end - 1]):
            assert segment.sum() == math.ceil(0.15 * len(segment) - 1e-9)
    padded = corpus.batch(0, 50, corpus.multiples(50))
    assert len(padded["token_types"]) == len(padded["token_ids"]) > len(batch["token_ids"])


def test_a_pair_depends_only_on_its_sample_s_number(store):
    whole, alone = corpus_of(store).batch(10**12, 9), corpus_of(store, vector_path="portable").batch(10**12 + 8, 1)
    for name in ("token_ids", "token_types", "labels", "next_labels"):
        assert np.array_equal(whole[name][-len(alone[name]) :], alone[name])


def test_no_segment_crosses_between_training_and_held_out_documents(store):
    training, held_out = (
        {
            word // WORDS
            for pair in pairs_of(corpus_of(store, held_out=HeldOut(0.2, "documents", 64), part=part).batch(0, 500))
            for segment in pair
            for word in segment
        }
        for part in ("training", "held-out")
    )
    assert len(held_out) == 2 and training == set(range(DOCUMENTS)) - held_out


def test_documents_of_one_word_and_words_longer_than_a_sequence(tmp_path):
    store = store_of(["mill", "old", "mill" + "s" * 20, "the old"], TOKENIZER, tmp_path / "short")
    batch = corpus_of(store, 6).batch(0, 200)
    assert all(4 <= len(sequence) <= 6 and sequence.count(SEP) == 2 for sequence in original_sequences(batch))
    with pytest.raises(InputError, match="--nsp .* one document"):
        corpus_of(store_of(["the old mill"], TOKENIZER, tmp_path / "one"))
