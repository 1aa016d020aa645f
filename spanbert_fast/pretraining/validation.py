"""Both heads' loss and accuracy on fixed masks, in all and by span length."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.console import Progress
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.model.batch import MaskedTokens, from_arrays
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.training.world import World

TERMS = PreTrainingNetwork.TERMS
_LONGEST = 10  # Longer spans count with these.
_TARGETS_AT_ONCE = 256


def validate(
    network: PreTrainingNetwork,
    corpus: Corpus,
    most_rows: int,
    world: World,
    gives_up: Callable[[], object],
    progress: Progress | None = None,
) -> dict[str, Any] | None:
    """Scores the first rows of the corpus's first epoch. Every rank must call this."""
    # The batches are the same for any number of ranks, which take them in turns.
    rows, size = min(most_rows, corpus.blocks), 32 if world.device.type == "cuda" else 4
    # For each span length: the targets, then each head's loss, then each head's hits.
    sums_LC = torch.zeros(_LONGEST, 1 + 2 * len(TERMS), dtype=torch.float64, device=world.device)
    gave_up = False
    for first in range(0, rows, size)[world.rank :: world.size]:
        if gave_up := bool(gives_up()):
            break
        batch = from_arrays(corpus.batch(first, min(size, rows - first)), world.device)
        if len(batch.labels):
            lengths_M = batch.spans.offsets.diff()[batch.spans.target_spans].clamp(max=_LONGEST).long()
            sums_LC += F.one_hot(lengths_M - 1, _LONGEST).T.double() @ _scores(network, batch)
        if progress:
            progress.update(done := min(rows, first + size * world.size), f"{done:,} rows")
    if any(world.gather(gave_up)):
        return None
    by_length = {
        f"{length}{'+' * (length == _LONGEST)}": _figures(sums)
        for length, sums in enumerate(world.sum(sums_LC), start=1)
        if sums[0]
    }
    return _figures(sums_LC.sum(0)) | {"by_span_length": by_length}


def _scores(network: PreTrainingNetwork, batch: MaskedTokens) -> Tensor:
    backends = network.chosen_backends()
    hidden_KMD = network.head_states(network.encoder(batch.tokens, batch.reads, backends), batch, backends)
    parts = []
    for part_KMD, labels_M in zip(
        hidden_KMD.split(_TARGETS_AT_ONCE, 1), batch.labels.long().split(_TARGETS_AT_ONCE), strict=True
    ):
        logits_KMV = network.logits(part_KMD)
        losses_KM = torch.stack([F.cross_entropy(logits, labels_M, reduction="none") for logits in logits_KMV])
        parts.append(torch.cat([torch.ones_like(losses_KM[:1]), losses_KM, logits_KMV.argmax(2) == labels_M]).T)
    return torch.cat(parts).double()


def _figures(sums: Tensor) -> dict[str, Any]:
    means = (sums[1:] / sums[0].clamp(min=1)).tolist()
    names = [f"{term}_{kind}" for kind in ("loss", "accuracy") for term in TERMS]
    figures = {"loss": sum(means[: len(TERMS)]), **dict(zip(names, means, strict=True)), "targets": int(sums[0])}
    return {name: value if math.isfinite(value) else None for name, value in figures.items()}
