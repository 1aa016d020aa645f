"""Blocks, their order and the packed batches."""

import json
import os
import sys
import threading
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from spanbert_fast import InputError, SpanMasker, prepare
from spanbert_fast.data.config import MaskingConfig
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.store import TokenStore
from spanbert_fast.runtime.native import native
from tests.support import text
from tests.support.stores import documents_of, original_sequences, store_of
from tests.support.text import CLS, ENDING_IDS, SEP


@pytest.fixture(scope="module", params=[16, 32], ids=["16-bit", "32-bit"])
def tokenizer(request):
    if request.param == 16:
        return text.tokenizer()
    return text.tokenizer([*text.PIECES[:7], *(f"[unused{number}]" for number in range(2**16)), *text.PIECES[7:]])


@pytest.fixture(scope="module")
def store(tokenizer, tmp_path_factory):
    return store_of(text.documents(40), tokenizer, tmp_path_factory.mktemp("store"))


def test_blocks_are_full_stay_in_their_document_and_cut_only_overlong_words(tmp_path):
    store = store_of([*text.documents(30), "mill" + "s" * 20], text.tokenizer(), tmp_path)
    offsets, continues = store.block_offsets(8), np.isin(store.tokens, ENDING_IDS)
    assert set(store.document_offsets) <= set(offsets)
    assert np.diff(offsets)[-3:].tolist() == [8, 8, 5]
    for first, end in pairwise(offsets[:-3]):
        assert 0 < end - first <= 8 and not continues[first]
        if end not in store.document_offsets:  # The next word did not fit.
            assert continues[end + 1 : first + 9].all()


def test_the_block_index_is_built_once(store, monkeypatch):
    first = store.block_offsets(11)
    monkeypatch.delattr(native, "block_offsets")
    assert (store.block_offsets(11) == first).all()


def test_each_epoch_visits_every_block_once_in_a_new_order(store, tokenizer):
    corpus = Corpus([store], tokenizer, 18, seed=0)
    blocks = Counter((CLS, *store.tokens[a:b].tolist(), SEP) for a, b in pairwise(store.block_offsets(16)))
    epochs = [original_sequences(corpus.batch(epoch * corpus.blocks, corpus.blocks)) for epoch in (0, 1, 10**12)]
    epochs.append(original_sequences(Corpus([store], tokenizer, 18, seed=1).batch(0, corpus.blocks)))
    assert all(Counter(sequences) == blocks for sequences in epochs)
    assert len({tuple(sequences) for sequences in epochs}) == 4


def test_the_order_is_uniform(tmp_path):
    tokenizer = text.tokenizer()
    corpus = Corpus([store_of(text.STEMS[:4], tokenizer, tmp_path)], tokenizer, 8, seed=0)
    orders = Counter(map(bytes, corpus.batch(0, 4 * 6000)["labels"].reshape(-1, 4)))
    assert len(orders) == 24 and stats.chisquare(list(orders.values())).pvalue > 0.001


def test_a_sample_does_not_depend_on_how_batches_are_cut(store, tokenizer):
    corpus = Corpus([store], tokenizer, 32, seed=0)
    first = corpus.blocks - 5  # Across an epoch's end.
    whole, parts = corpus.batch(first, 12), [corpus.batch(first + start, 3) for start in range(0, 12, 3)]
    for name in ("token_ids", "positions", "labels", "target_positions"):
        assert (whole[name] == np.concatenate([part[name] for part in parts])).all()


def test_the_packed_batch_is_the_public_masker_s_result_with_its_indices(store, tokenizer):
    batch = Corpus([store], tokenizer, 100, seed=3).batch(0, 30)
    masker = SpanMasker.from_tokenizer(tokenizer, seed=3, piece_counts=store.token_counts)
    ids, spans, starts = [], [], []
    for sample, sequence in enumerate(original_sequences(batch)):
        masked = masker([sequence], [sample])
        spans += [(len(ids) + first, len(ids) + last) for _, first, last in masked.spans.tolist()]
        starts.append(len(ids))
        ids += masked.input_ids[0].tolist()
    queries = batch["queries"]
    assert batch["token_ids"].tolist() == ids
    assert batch["positions"].tolist() == [i - a for a, b in pairwise([*starts, len(ids)]) for i in range(a, b)]
    assert queries.tolist() == sorted({i for first, last in spans for i in range(first - 1, last + 2)})
    assert (batch["query_offsets"] == np.searchsorted(queries, batch["sequence_offsets"])).all()
    assert list(zip(queries[batch["left_queries"]] + 1, queries[batch["right_queries"]] - 1, strict=True)) == spans
    targets = [(i, span, i - first) for span, (first, last) in enumerate(spans) for i in range(first, last + 1)]
    assert (
        list(zip(queries[batch["target_queries"]], batch["target_spans"], batch["target_positions"], strict=True))
        == targets
    )
    assert np.diff(batch["span_offsets"]).tolist() == [last - first + 1 for first, last in spans]


def test_the_store_s_bits_decide_where_words_start(tmp_path):
    tokenizer = text.tokenizer()
    store = store_of(["mill " * 200], tokenizer, tmp_path)
    store.word_starts = np.full(25, 0b00010001, np.uint8)
    batch = Corpus([store], tokenizer, 102, seed=0).batch(0, 50)
    for side, position in (("left_queries", 0), ("right_queries", 1)):
        assert set(batch["positions"][batch["queries"][batch[side]]] % 4) == {position}


def test_the_vector_and_portable_paths_give_the_same_bytes(store, tokenizer):
    if native.best_vector_path() != "avx2":
        pytest.skip("this CPU has no AVX2")
    vector, portable = (Corpus([store], tokenizer, 150, 0, path).batch(0, 500) for path in ("avx2", "portable"))
    assert all(vector[name].tobytes() == portable[name].tobytes() for name in vector)


def test_filler_rounds_the_counts_to_a_few_sizes_and_changes_nothing_else(store, tokenizer):
    corpus, shapes = Corpus([store], tokenizer, 32, seed=0), set()
    for first in range(0, 6400, 64):
        exact, filled = corpus.batch(first, 64), corpus.batch(first, 64, corpus.multiples(64))
        assert all((filled[name][: len(exact[name])] == exact[name]).all() for name in exact)
        assert (filled["labels"][len(exact["labels"]) :] == -1).all()
        shapes.add(tuple(len(array) for array in filled.values()))
    assert len(shapes) <= 16


def test_batches_are_built_with_the_gil_released(store, tokenizer):
    corpus, built = Corpus([store], tokenizer, 128, seed=0), []
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # From here on, a thread runs until it gives the GIL up.
    try:
        builder = threading.Thread(target=lambda: built.append(corpus.batch(0, 50_000)))
        builder.start()
        ran_meanwhile = not built
    finally:
        sys.setswitchinterval(interval)
    builder.join()
    assert ran_meanwhile and built


def test_several_stores_are_one_corpus(store, tokenizer, tmp_path):
    other = store_of(["Paris Hotel", "old ."], tokenizer, tmp_path)
    corpus = Corpus([other, store], tokenizer, 512, seed=0)
    documents = [(CLS, *ids, SEP) for ids in documents_of(other) + documents_of(store)]
    assert Counter(original_sequences(corpus.batch(0, corpus.blocks))) == Counter(documents)


def test_a_store_of_another_tokenizer_is_refused(store):
    with pytest.raises(InputError, match="differs from this run's"):
        Corpus([store], text.tokenizer(do_lower_case=True), 32, seed=0)


def test_unigram_entropy_leaves_unknown_words_out(tmp_path):
    tokenizer = text.tokenizer()
    corpus = Corpus([store_of(["mill mill old a xyz"], tokenizer, tmp_path)], tokenizer, 8, seed=0)
    assert corpus.unigram_entropy() == pytest.approx(stats.entropy([2, 1, 1]))


def test_weights_set_the_shares_of_every_stretch_and_each_store_has_whole_epochs(tmp_path):
    tokenizer, words = text.tokenizer(), [text.STEMS[:7], text.STEMS[7:10], text.STEMS[10:12]]
    stores = [store_of(documents, tokenizer, tmp_path / str(number)) for number, documents in enumerate(words)]
    corpus = Corpus(stores, tokenizer, 8, seed=0, weights=[1, 6, 3])
    for first in (0, 10**12 + 7):
        labels = tokenizer.convert_ids_to_tokens(corpus.batch(first, 100)["labels"].tolist())
        assert [sum(label in store_words for label in labels) for store_words in words] == pytest.approx(
            [10, 60, 30], abs=1
        )
    labels = tokenizer.convert_ids_to_tokens(corpus.batch(0, 1000)["labels"].tolist())
    for store_words in words:
        visits = [label for label in labels if label in store_words]
        epochs = [
            visits[start : start + len(store_words)] for start in range(0, 10 * len(store_words), len(store_words))
        ]
        assert all(sorted(epoch) == sorted(store_words) for epoch in epochs) and len(set(map(tuple, epochs))) > 1
    assert corpus.unigram_entropy() == pytest.approx(stats.entropy([1 / 7] * 7 + [2] * 3 + [1.5] * 2))


@pytest.mark.slow
def test_a_store_of_more_than_2_to_the_32_tokens_is_sampled_to_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(TokenStore, "check", lambda *_: None)  # Its 9 GB are made up, and have no checksums.
    tokenizer, tokens = text.tokenizer(), 2**32 + 2**29
    folder = store_of(["mill"], tokenizer, tmp_path).folder
    manifest = json.loads((folder / "token-store.json").read_text())
    (folder / "token-store.json").write_text(json.dumps(manifest | {"tokens": tokens}))
    np.array([0, tokens]).tofile(folder / "document-offsets.bin")
    os.truncate(folder / "tokens.bin", 2 * tokens)  # Sparse: all padding, but for a mark in each block past 2**32.
    os.truncate(folder / "word-starts.bin", tokens // 8)
    np.memmap(folder / "tokens.bin", "<u2", "r+")[2**32 :: 2**20] = text.WORD_IDS[2]
    corpus = Corpus([TokenStore(folder)], tokenizer, 2**20 + 2, seed=0)
    assert corpus.blocks == 4096 + 512
    first_ids = [corpus.batch(sample, 1)["token_ids"][1] for sample in range(2**40, 2**40 + 90)]
    assert 3 <= first_ids.count(text.WORD_IDS[2]) <= 20


@pytest.mark.parametrize(
    "file, values",
    [("tokens.bin", np.full(6, 999, "<u2")), ("phrases.bin", np.array([2, 1])), ("blocks/6.bin", np.array([0, -4, 6]))],
)
def test_a_damaged_store_is_named_and_never_crashes(tmp_path, file, values):
    tokenizer = text.tokenizer()
    folder = prepare([{"text": "the old mill and a river", "phrases": [[0, 7]]}], tmp_path, tokenizer=tokenizer)
    (folder / file).parent.mkdir(exist_ok=True)
    values.tofile(folder / file)
    with pytest.raises(InputError, match=f"{folder}: damaged"):
        Corpus([TokenStore(folder)], tokenizer, 8, seed=0, masking=MaskingConfig(masking="phrases")).batch(0, 1)


def test_a_rate_that_spans_cannot_reach_is_pointed_out(tmp_path):
    tokenizer = text.tokenizer()
    stores = [store_of(["mill " * 1000], tokenizer, tmp_path)]

    def doubts(**settings):
        return Corpus(stores, tokenizer, 102, seed=0, masking=MaskingConfig(**settings)).doubts()

    assert doubts(mask_rate=0.5) is None and doubts(mask_rate=0.9, masking="words") is None
    assert "where --mask-rate is 0.9" in doubts(mask_rate=0.9, longest_span=2)


@given(st.integers(0, 2**32), st.sampled_from([0.002, 0.02, 0.5]), st.integers(1, 700))
def test_blocks_end_at_the_last_word_start_that_fits(seed, density, capacity):
    starts = np.random.default_rng(seed).random(3000) < density
    expected = [0]
    while 3000 - (first := expected[-1]) > capacity:
        expected.append(next((cut for cut in range(first + capacity, first, -1) if starts[cut]), first + capacity))
    found = native.block_offsets(np.packbits(starts, bitorder="little"), 3000, np.array([0, 3000]), capacity)
    assert found.tolist() == [*expected, 3000]
