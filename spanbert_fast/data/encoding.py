"""Tokenising batches of passages: ids, word starts and phrases."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain

import numpy as np

from spanbert_fast.data.config import Words
from spanbert_fast.data.passages import Passages
from spanbert_fast.data.store import Chunk
from spanbert_fast.data.text_encoder import plain_encoder
from spanbert_fast.data.token_classes import token_classes
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.data.word_cache import CachingTokenizer, ids_of, offsets_of
from spanbert_fast.data.words import phrase_tokens, segmenter_for
from spanbert_fast.runtime.native import native

# The tokenizer spreads a batch over all cores. A second batch keeps them busy while Python handles the first.
_BATCHES_AT_ONCE = 2


class Encoder:
    def __init__(self, tokenizer: HfTokenizer, words: Words) -> None:
        self._asked = words
        self.words = "tokenizer" if words == "auto" else words
        """Who has said where words start, so far."""
        self._classes, self._backend = token_classes(tokenizer), plain_encoder(tokenizer)
        self._tokenise = CachingTokenizer(self._backend, len(self._classes))

    def encode_all(self, batches: Iterable[Passages]) -> Iterator[Chunk]:
        pending: deque[Future[Chunk]] = deque()
        with ThreadPoolExecutor(_BATCHES_AT_ONCE, "tokenizer") as pool:
            for batch in batches:
                pending.append(pool.submit(self.encode, batch))
                if len(pending) > _BATCHES_AT_ONCE:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def encode(self, batch: Passages) -> Chunk:
        segmenter = segmenter_for(self._asked, batch.texts)
        if segmenter and self._asked == "auto":
            self.words = "jieba"
        needs_offsets = bool(segmenter or batch.phrases)
        if needs_offsets:
            encodings = self._backend.encode_batch(batch.texts, add_special_tokens=False)
            ids, bounds = ids_of(encodings)
        else:
            ids, bounds = self._tokenise(batch.texts)
        starts = native.word_starts(self._classes[ids])
        passage_starts = bounds[bounds < len(ids)]
        starts[passage_starts] = True
        phrases = np.empty((0, 2), np.int64)
        if needs_offsets:
            pairs = chain.from_iterable(encoding.offsets for encoding in encodings)
            offsets = np.fromiter(chain.from_iterable(pairs), np.int64, 2 * len(ids)).reshape(-1, 2)
            offsets += np.repeat(offsets_of(map(len, batch.texts))[:-1], np.diff(bounds))[:, None]
            if segmenter:
                starts = segmenter(batch.texts, offsets, starts)
                starts[passage_starts] = True
            if batch.phrases:
                phrases = phrase_tokens(np.concatenate(batch.phrases), offsets, starts)
        return Chunk(ids, starts, bounds[batch.document_ends], phrases)
