"""A packed batch: the real tokens of all sequences, end to end. B counts sequences, and L a padded one's tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from spanbert_fast.model.sequence import SpannedText, TokenSequence, token_types
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.ops.cross_entropy import NO_LABEL
from spanbert_fast.ops.sbo_head import Spans
from spanbert_fast.ops.sequences import Sequences
from spanbert_fast.runtime.precision import cpu_has_amx

IGNORED_LABEL = -100  # As in Transformers.


@dataclass(frozen=True)
class Tokens:
    ids: Tensor
    positions: Tensor
    sequences: Sequences
    types: Tensor | None = None
    """Left out, every token is of type 0."""


@dataclass(frozen=True)
class Queries:
    """The tokens whose last-layer states are wanted, in packed order. Only they are that layer's attention queries."""

    index: Tensor
    sequences: Sequences


@dataclass(frozen=True)
class MaskedTokens:
    """A batch for pre-training."""

    tokens: Tokens
    queries: Queries
    """The targets and the span boundaries."""
    labels: Tensor
    """[targets]: the original tokens, and NO_LABEL for padding."""
    target_queries: Tensor
    """[targets]: each target's place among the queries."""
    spans: Spans
    next_labels: Tensor | None = None
    """[B], for pairs: 1 if the second segment is from another document. [CLS] is then each sequence's first query."""
    answers: Tensor | None = None
    """[2 B], for questions: each answer's first and last position, or NO_LABEL. Every token is then a query."""


@dataclass(frozen=True)
class TaskBatch:
    """A batch for a fine-tuned head."""

    tokens: Tokens
    queries: Queries | None
    targets: Tensor | None = None
    positions: Tensor | None = None
    features: Tensor | None = None
    """These two are those of `SpannedText`s, with places in the packed tokens. Padding may follow, with NO_LABEL."""


def from_arrays(
    arrays: Mapping[str, NDArray[np.int32]], device: torch.device, most_padding: tuple[int, int] | None = None
) -> MaskedTokens:
    """Move the batch builder's arrays to the device without waiting for it.

    `most_padding` bounds the padding among the tokens and among the queries. With it, the integers that describe the
    sequences are bounds too, so that batches of one shape launch the same kernels with the same arguments.
    """

    def moved(name: str) -> Tensor:
        return to_device(torch.from_numpy(arrays[name]), device)

    def sequences(offsets_name: str, values_name: str, padding: int) -> Sequences:
        return _sequences(arrays[offsets_name], len(arrays[values_name]), padding, device)

    token_padding, query_padding = most_padding or (0, 0)
    optional = ("token_types", "next_labels", "answers")
    types, next_labels, answers = (moved(name) if name in arrays else None for name in optional)
    return MaskedTokens(
        Tokens(
            moved("token_ids"), moved("positions"), sequences("sequence_offsets", "token_ids", token_padding), types
        ),
        Queries(moved("queries"), sequences("query_offsets", "queries", query_padding)),
        moved("labels"),
        moved("target_queries"),
        Spans(*map(moved, ["left_queries", "right_queries", "span_offsets", "target_spans", "target_positions"])),
        next_labels,
        answers,
    )


def from_ids(
    ids: Sequence[NDArray[np.int32]], types: Sequence[NDArray[np.int32]] | None, device: torch.device
) -> Tokens:
    """Pack sequences of any lengths. Where few shapes are faster, padding rounds the total up to a few sizes."""
    lengths = np.array([len(sequence) for sequence in ids])
    offsets = np.append(0, lengths.cumsum())
    total, most_padding = int(offsets[-1]), 0
    if wants_few_shapes(device):
        # A CPU pays in full for each token, so there it is at most a sixteenth of a large batch.
        most_padding = 16 * len(ids) if device.type == "cuda" else max(16, 2 ** total.bit_length() // 32)
        total = _rounded_up(total, most_padding)

    def moved(values: NDArray[np.integer]) -> Tensor:
        return to_device(torch.from_numpy(np.pad(values.astype(np.int32), (0, total - len(values)))), device)

    sequences = _sequences(offsets.astype(np.int32), total, most_padding, device)
    positions = np.arange(offsets[-1]) - offsets[:-1].repeat(lengths)
    packed_types = moved(np.concatenate(types)) if types else None
    return Tokens(moved(np.concatenate(ids)), moved(positions), sequences, packed_types)


def _sequences(offsets: NDArray[np.int32], tokens: int, most_padding: int, device: torch.device) -> Sequences:
    """Sequences of one length that leave no room for padding declare none, so that attention need not pad them."""
    longest = int(np.diff(offsets).max(initial=1))
    if offsets[-1] == tokens == longest * (len(offsets) - 1):
        most_padding = 0
    longest = _rounded_up(longest, 64) if most_padding else longest
    return Sequences(to_device(torch.from_numpy(offsets), device), longest, tokens, most_padding)


def task_batch(
    sequences: Sequence[TokenSequence], spec: EncoderSpec, device: torch.device, targets: Tensor | None = None
) -> TaskBatch:
    """All the sequences must select as many positions."""
    types = list(map(token_types, sequences)) if spec.token_types > 1 else None
    tokens, queries = from_ids([sequence.ids for sequence in sequences], types, device), None
    starts = np.cumsum([0, *map(len, sequences[:-1])])
    if isinstance(sequences[0], SpannedText) and sequences[0].positions is not None:
        return _with_spans(tokens, sequences, starts, targets)
    if sequences[0].selected is not None:
        positions = np.array([sequence.selected for sequence in sequences]) + starts[:, None]
        per_sequence = positions.shape[1]
        offsets = to_device(torch.arange(0, positions.size + 1, per_sequence, dtype=torch.int32), device)
        index = to_device(torch.from_numpy(positions.ravel()), device)
        queries = Queries(index, Sequences(offsets, per_sequence, positions.size))
    return TaskBatch(tokens, queries, None if targets is None else to_device(targets, device))


def _with_spans(tokens: Tokens, texts: Sequence[Any], starts: NDArray[np.int64], targets: Tensor | None) -> TaskBatch:
    device, positions = tokens.ids.device, [text.positions + start for text, start in zip(texts, starts, strict=True)]
    count = sum(map(len, positions))
    padding = -count % max(16, 2 ** count.bit_length() // 16) if wants_few_shapes(device) else 0

    def moved(parts: Sequence[NDArray[np.integer]]) -> Tensor:
        return to_device(
            torch.from_numpy(np.pad(np.concatenate(parts, dtype=np.int64), ((0, padding), (0, 0)))), device
        )

    if targets is not None:
        targets = to_device(F.pad(targets, (0, padding), value=NO_LABEL), device)
    features = None if texts[0].features is None else moved([text.features for text in texts])
    return TaskBatch(tokens, None, targets, moved(positions), features)


def _rounded_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def wants_few_shapes(device: torch.device) -> bool:
    """On a GPU, few shapes keep the allocator's blocks, cuBLAS's choices and CUDA graphs reusable.

    With AMX, oneDNN compiles each new shape of a product, which takes longer than a small model's product itself.
    """
    return device.type == "cuda" or cpu_has_amx()


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def pack_tokens(ids_BL: Tensor, real_BL: Tensor, types_BL: Tensor | None) -> Tokens:
    types = None if types_BL is None else types_BL[real_BL]
    return Tokens(ids_BL[real_BL], real_BL.nonzero()[:, 1], _sequences_of(real_BL), types)


def pack_targets(tokens: Tokens, real_BL: Tensor, labels_BL: Tensor) -> MaskedTokens:
    """Every run of labelled tokens is one span."""
    target_BL = (labels_BL != IGNORED_LABEL) & real_BL
    before_BL, after_BL = F.pad(target_BL[:, 1:], (0, 1)), F.pad(target_BL[:, :-1], (1, 0))
    left_BL, right_BL = before_BL & ~target_BL, after_BL & ~target_BL
    exposed = target_BL[:, 0] | target_BL[:, -1] | ((left_BL | right_BL) & ~real_BL).any(dim=1)
    if exposed.any():
        raise ValueError(
            f"sequence {int(exposed.nonzero()[0])}: a labelled span has no token before or after it. Keep [CLS] "
            f"and [SEP] in each sequence, with the label {IGNORED_LABEL}."
        )
    query_BL = target_BL | left_BL | right_BL
    query_number_BL = (query_BL.flatten().cumsum(0) - 1).view_as(query_BL).int()
    left, right, target_queries = (query_number_BL[chosen] for chosen in (left_BL, right_BL, target_BL))
    target_spans = torch.repeat_interleave(right - left - 1).int()
    spans = Spans(left, right, _offsets_of(right - left - 1), target_spans, target_queries - left[target_spans] - 1)
    queries = Queries(query_BL[real_BL].nonzero()[:, 0], _sequences_of(query_BL))
    return MaskedTokens(tokens, queries, labels_BL[target_BL].int(), target_queries, spans)


def _offsets_of(lengths: Tensor) -> Tensor:
    return F.pad(lengths.cumsum(0), (1, 0)).int()


def _sequences_of(chosen_BL: Tensor) -> Sequences:
    lengths_B = chosen_BL.sum(dim=1)
    return Sequences(_offsets_of(lengths_B), max(1, int(lengths_B.max())), int(lengths_B.sum()))
