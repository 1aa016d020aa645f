"""Blocks, their order and the packed batches."""

import sys
import threading
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

from spanbert_fast import InputError, SpanMasker
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.native import native
from tests.support import text
from tests.support.stores import documents_of, store_of
from tests.support.text import CLS, ENDING_IDS, SEP


@pytest.fixture(scope="module", params=[16, 32], ids=["16-bit", "32-bit"])
def tokenizer(request):
    if request.param == 16:
        return text.tokenizer()
    return text.tokenizer([*text.PIECES[:7], *(f"[unused{number}]" for number in range(2**16)), *text.PIECES[7:]])


@pytest.fixture(scope="module")
def store(tokenizer, tmp_path_factory):
    return store_of(text.documents(40), tokenizer, tmp_path_factory.mktemp("store"))


def original_rows(batch):
    ids = batch["token_ids"].copy()
    real = batch["labels"] >= 0
    ids[batch["reads"][batch["target_reads"][real]]] = batch["labels"][real]
    return [tuple(ids[first:end].tolist()) for first, end in pairwise(batch["row_offsets"])]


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
    epochs = [original_rows(corpus.batch(epoch * corpus.blocks, corpus.blocks)) for epoch in (0, 1, 10**12)]
    epochs.append(original_rows(Corpus([store], tokenizer, 18, seed=1).batch(0, corpus.blocks)))
    assert all(Counter(rows) == blocks for rows in epochs)
    assert len({tuple(rows) for rows in epochs}) == 4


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
    masker = SpanMasker.from_tokenizer(tokenizer, seed=3, piece_counts=store.piece_counts)
    ids, spans, starts = [], [], []
    for sample, row in enumerate(original_rows(batch)):
        masked = masker([row], [sample])
        spans += [(len(ids) + first, len(ids) + last) for _, first, last in masked.spans.tolist()]
        starts.append(len(ids))
        ids += masked.input_ids[0].tolist()
    reads = batch["reads"]
    assert batch["token_ids"].tolist() == ids
    assert batch["positions"].tolist() == [i - a for a, b in pairwise([*starts, len(ids)]) for i in range(a, b)]
    assert reads.tolist() == sorted({i for first, last in spans for i in range(first - 1, last + 2)})
    assert (batch["read_offsets"] == np.searchsorted(reads, batch["row_offsets"])).all()
    assert list(zip(reads[batch["left_reads"]] + 1, reads[batch["right_reads"]] - 1, strict=True)) == spans
    targets = [(i, span, i - first) for span, (first, last) in enumerate(spans) for i in range(first, last + 1)]
    assert (
        list(zip(reads[batch["target_reads"]], batch["target_spans"], batch["target_positions"], strict=True))
        == targets
    )
    assert np.diff(batch["span_offsets"]).tolist() == [last - first + 1 for first, last in spans]


def test_the_store_s_bits_decide_where_words_start(tmp_path):
    tokenizer = text.tokenizer()
    store = store_of(["mill " * 200], tokenizer, tmp_path)
    store.word_starts = np.full(25, 0b00010001, np.uint8)
    batch = Corpus([store], tokenizer, 102, seed=0).batch(0, 50)
    for side, position in (("left_reads", 0), ("right_reads", 1)):
        assert set(batch["positions"][batch["reads"][batch[side]]] % 4) == {position}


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
    assert Counter(original_rows(corpus.batch(0, corpus.blocks))) == Counter(documents)


def test_a_store_of_another_tokenizer_is_refused(store):
    with pytest.raises(InputError, match="differs from this run's"):
        Corpus([store], text.tokenizer(do_lower_case=True), 32, seed=0)


def test_unigram_entropy_leaves_unknown_words_out(tmp_path):
    tokenizer = text.tokenizer()
    corpus = Corpus([store_of(["mill mill old a xyz"], tokenizer, tmp_path)], tokenizer, 8, seed=0)
    assert corpus.unigram_entropy() == pytest.approx(stats.entropy([2, 1, 1]))
