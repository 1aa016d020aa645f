"""The part of a corpus that is kept out of training, to validate on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.config import Split
from spanbert_fast.data.store import DOCUMENTS, TokenStore
from spanbert_fast.io.errors import InputError

Part = Literal["training", "held-out"]
Ranges = NDArray[np.int64]  # [ranges, 2]: each one's first and end, in order.

NO_RANGES = np.empty((0, 2), np.int64)
# In sequences. A passage of two holds a whole block wherever it lies. The blocks across its ends go unused.
_SHORTEST_PASSAGE, _USUAL_PASSAGE = 2, 16
SMALLEST_STORE = 4 * _SHORTEST_PASSAGE


@dataclass(frozen=True)
class HeldOut:
    """It depends on nothing but the stores and these fields. Documents and passages are evenly spaced in each store."""

    share: float
    split: Split
    sequence_length: int

    def ranges(self, stores: Sequence[TokenStore]) -> list[Ranges]:
        """Of each store's tokens. Where no store has a document to spare, they are passages whatever the split."""
        if self.split == "documents" and any(store.manifest.documents > 1 for store in stores):
            return list(map(self._documents, stores))
        passages = [self._passages(store.manifest.tokens) for store in stores]
        if not any(map(len, passages)):
            raise InputError(
                f"--val-share: the corpus is too short to hold passages out, which takes {SMALLEST_STORE} sequences. "
                "Hold out whole documents, after splitting it with --documents, or name other text with --val-data."
            )
        return passages

    def _documents(self, store: TokenStore) -> Ranges:
        """A store gives at least one and keeps at least one, unless it has only one."""
        documents = store.manifest.documents
        count = min(max(1, round(self.share * documents)), documents - 1)
        chosen = _evenly_spaced(count, documents)
        store.check(DOCUMENTS, ((document, document + 2) for document in chosen.tolist()))
        return np.asarray(store.document_offsets[np.stack([chosen, chosen + 1], axis=1)])

    def _passages(self, tokens: int) -> Ranges:
        if tokens < SMALLEST_STORE * self.sequence_length:
            return NO_RANGES
        held = round(min(self.share, 0.5) * tokens)
        count = max(1, held // (_USUAL_PASSAGE * self.sequence_length))
        length = max(held // count, _SHORTEST_PASSAGE * self.sequence_length)
        firsts = _evenly_spaced(count, tokens) - length // 2
        return np.stack([firsts, firsts + length], axis=1)


def _evenly_spaced(count: int, among: int) -> NDArray[np.int64]:
    return ((np.arange(count) + 0.5) * (among / max(1, count))).astype(np.int64)


def block_runs(offsets: NDArray[np.int64], held: Ranges, part: Part) -> Ranges:
    """The numbers of the blocks that lie wholly in one part. `offsets` are where the blocks start and end."""
    tokens = held if part == "held-out" else np.concatenate([[0], held.ravel(), offsets[-1:]]).reshape(-1, 2)
    firsts, ends = np.searchsorted(offsets, tokens[:, 0]), np.searchsorted(offsets, tokens[:, 1], "right") - 1
    if part == "training":  # Whatever the offsets between them are, which are checked as they are read.
        firsts[0], ends[-1] = 0, len(offsets) - 1
    return np.stack([firsts, np.maximum(firsts, ends)], axis=1)


def documents_in(store: TokenStore, held: Ranges, part: Part) -> int:
    """How many have text in one part: those that do not lie wholly in the other."""
    other = block_runs(store.document_offsets, held, "training" if part == "held-out" else "held-out")
    return store.manifest.documents - int(np.diff(other).sum())
