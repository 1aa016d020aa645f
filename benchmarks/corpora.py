"""Corpora for the benchmarks, made with no network from the demo's real English."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.demo import demo_texts, demo_tokenizer
from spanbert_fast.data.encoding import Encoder
from spanbert_fast.data.passages import Passages
from spanbert_fast.data.prepare import prepare_fragments
from spanbert_fast.data.store_writer import write_store

tokenizer = cache(demo_tokenizer)
_FOLDER = tempfile.TemporaryDirectory()


@cache
def full_sequences(length: int, vector_path: str = "auto") -> Corpus:
    """Every sequence has exactly `length` tokens, so that a peer needs no padding and no attention mask."""
    text = Encoder(tokenizer(), "tokenizer").encode(Passages([" ".join(demo_texts())]))
    ends = np.arange(length - 2, len(text.ids), length - 2)
    sequences = text._replace(ids=text.ids[: ends[-1]], word_starts=text.word_starts[: ends[-1]], document_ends=ends)
    store = write_store(Path(tempfile.mkdtemp(dir=_FOLDER.name)), [sequences], tokenizer(), "the demo")
    return Corpus([store], tokenizer(), length, 0, vector_path)


@cache
def uneven_sequences(length: int) -> Corpus:
    """The documents as they are: each one's last sequence is as long as it happens to be."""
    fragments = [fragment for text in demo_texts() for fragment in (text, None)]
    store = prepare_fragments(fragments, tokenizer(), Path(tempfile.mkdtemp(dir=_FOLDER.name)), "the demo")
    return Corpus([store], tokenizer(), length, 0)
