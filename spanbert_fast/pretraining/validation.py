"""The heads' loss and accuracy on fixed masks and questions, in all and by span length."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.data.corpus import Corpus
from spanbert_fast.io.progress import Progress
from spanbert_fast.model.batch import MaskedTokens, from_arrays
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.model.task_heads import pointing_loss
from spanbert_fast.ops.cross_entropy import NO_LABEL
from spanbert_fast.training.world import World

_LONGEST = 10  # Longer spans count with these.
_TARGETS_AT_ONCE = 256


def validate(
    network: PreTrainingNetwork,
    corpora: Sequence[Corpus],
    most_sequences: int,
    world: World,
    gives_up: Callable[[], object],
    progress: Progress | None = None,
) -> dict[str, Any] | None:
    """Scores the first sequences of each corpus's first epoch. Every rank must call this."""
    terms, backends = network.token_terms, network.chosen_backends()
    # For each span length: the targets, then each head's loss, then each head's hits.
    sums_LC = torch.zeros(_LONGEST, 1 + 2 * len(terms), dtype=torch.float64, device=world.device)
    sequence_sums = sums_LC.new_zeros(3)  # The same for NSP, or for span selection.
    gave_up = False
    for batch in _batches(corpora, most_sequences, world, progress):
        if gave_up := bool(gives_up()):
            break
        states_RD = network.states(batch, backends)
        if batch.next_labels is not None:
            sequence_sums += _scores(network.next_logits(states_RD, batch).float()[None], batch.next_labels).sum(0)
        if batch.answers is not None:
            sequence_sums += _selection_sums(
                network.answer_logits(states_RD, batch, backends), batch.answers.view(-1, 2)
            )
        if len(batch.labels):
            lengths_M = batch.spans.offsets.diff()[batch.spans.target_spans].clamp(max=_LONGEST).long()
            sums_LC += F.one_hot(lengths_M - 1, _LONGEST).T.double() @ _token_scores(network, states_RD, batch)
    if any(world.gather(gave_up)):
        return None
    by_length = {
        f"{length}+" if length == _LONGEST else str(length): _metrics(sums, terms)
        for length, sums in enumerate(world.sum(sums_LC), start=1)
        if sums[0]
    }
    metrics = _metrics(sums_LC.sum(0), terms)
    for term in network.TERMS[len(terms) :]:
        of_term = _metrics(world.sum(sequence_sums), (term,))
        metrics["loss"] = None if None in (metrics["loss"], of_term["loss"]) else metrics["loss"] + of_term["loss"]
        metrics |= {name: of_term[name] for name in (f"{term}_loss", f"{term}_accuracy")}
    return metrics | {"by_span_length": by_length}


def sequences_to_score(corpora: Sequence[Corpus], most_sequences: int) -> list[int]:
    return [min(most_sequences, corpus.blocks) for corpus in corpora]


def _batches(
    corpora: Sequence[Corpus], most_sequences: int, world: World, progress: Progress | None
) -> Iterator[MaskedTokens]:
    """They are the same for any number of ranks, which take them in turns."""
    size, earlier = 32 if world.device.type == "cuda" else 4, 0
    for corpus, count in zip(corpora, sequences_to_score(corpora, most_sequences), strict=True):
        for first in range(0, count, size)[world.rank :: world.size]:
            yield from_arrays(corpus.batch(first, min(size, count - first)), world.device)
            if progress:
                done = earlier + min(count, first + size * world.size)
                progress.update(done, f"{done:,} sequences")
        earlier += count


def _selection_sums(logits_BL2: Tensor, answers_B2: Tensor) -> Tensor:
    """A hit has both ends right."""
    asked, hits = (answers_B2 != NO_LABEL).all(1).sum(), (logits_BL2.argmax(1) == answers_B2).all(1).sum()
    return torch.stack([asked, pointing_loss(logits_BL2, answers_B2)[0], hits]).double()


def _token_scores(network: PreTrainingNetwork, states_RD: Tensor, batch: MaskedTokens) -> Tensor:
    backends = network.chosen_backends()
    hidden_KMD = network.head_states(states_RD, batch, backends)
    parts = zip(hidden_KMD.split(_TARGETS_AT_ONCE, 1), batch.labels.split(_TARGETS_AT_ONCE), strict=True)
    return torch.cat([_scores(network.logits(part_KMD, backends), labels_M) for part_KMD, labels_M in parts])


def _scores(logits_KMV: Tensor, labels_M: Tensor) -> Tensor:
    """For each target: 1, then each head's loss, then whether each head hit it."""
    losses_KM = torch.stack([F.cross_entropy(logits, labels_M.long(), reduction="none") for logits in logits_KMV])
    return torch.cat([torch.ones_like(losses_KM[:1]), losses_KM, logits_KMV.argmax(2) == labels_M]).T.double()


def _metrics(sums: Tensor, terms: tuple[str, ...]) -> dict[str, Any]:
    means = (sums[1:] / sums[0].clamp(min=1)).tolist()
    names = [f"{term}_{kind}" for kind in ("loss", "accuracy") for term in terms]
    metrics = {"loss": sum(means[: len(terms)], 0.0), **dict(zip(names, means, strict=True)), "targets": int(sums[0])}
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}
