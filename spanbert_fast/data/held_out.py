"""Holding a share of the documents out of training. Which ones depends on nothing but the stores and the share."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.store import DOCUMENTS, TokenStore
from spanbert_fast.io.errors import InputError

Part = Literal["training", "held-out"]


def held_out_documents(stores: Sequence[TokenStore], share: float | None) -> list[NDArray[np.int64]]:
    """Evenly spaced in each store, which gives at least one and keeps at least one, unless it has only one."""
    chosen = []
    for documents in (store.manifest.documents for store in stores):
        count = min(max(1, round(share * documents)), documents - 1) if share else 0
        chosen.append(((np.arange(count) + 0.5) * (documents / max(1, count))).astype(np.int64))
    if share and not any(map(len, chosen)):
        raise InputError(
            "--val-share holds out whole documents, and the corpus is one document. Split it with --documents, or "
            "name other text with --val-data."
        )
    return chosen


def block_runs(store: TokenStore, offsets: NDArray[np.int64], held: NDArray[np.int64], part: Part) -> NDArray[np.int64]:
    """The [first, end) numbers of the blocks in one part."""
    store.check(DOCUMENTS, ((document, document + 2) for document in held.tolist()))
    edges = np.searchsorted(offsets, store.document_offsets[np.stack([held, held + 1], axis=1).ravel()])
    return (edges if part == "held-out" else np.concatenate([[0], edges, [len(offsets) - 1]])).reshape(-1, 2)
