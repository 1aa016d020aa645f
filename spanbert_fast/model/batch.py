"""A packed batch: the real tokens of all rows, end to end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from spanbert_fast.ops.rows import Rows
from spanbert_fast.ops.sbo_head import Spans

IGNORED_LABEL = -100  # As in Transformers.


@dataclass(frozen=True)
class Tokens:
    ids: Tensor
    positions: Tensor
    rows: Rows
    types: Tensor | None = None
    """Left out, every token is of type 0."""


@dataclass(frozen=True)
class Reads:
    """The tokens whose last-layer states are wanted, in packed order."""

    index: Tensor
    rows: Rows


@dataclass(frozen=True)
class MaskedTokens:
    tokens: Tokens
    reads: Reads
    """The targets and the span boundaries."""
    labels: Tensor
    """[targets]: the original pieces, and NO_LABEL for filler."""
    target_reads: Tensor
    """[targets]: each target's place among the reads."""
    spans: Spans
    next_labels: Tensor | None = None
    """[rows], for pairs: 1 if the second segment is from another document. [CLS] is then each row's first read."""


def from_arrays(
    arrays: Mapping[str, NDArray[np.int32]], device: torch.device, most_filler: tuple[int, int] | None = None
) -> MaskedTokens:
    """Move the batch builder's arrays to the device without waiting for it.

    `most_filler` bounds the filler among the tokens and among the reads. With it, the integers that describe
    the rows are bounds too, so that batches of one shape launch the same kernels with the same arguments.
    """

    def moved(name: str) -> Tensor:
        return to_device(torch.from_numpy(arrays[name]), device)

    def rows(offsets_name: str, tokens: int, filler: int) -> Rows:
        longest = int(np.diff(arrays[offsets_name]).max(initial=1))
        return Rows(moved(offsets_name), longest + -longest % 64 if filler else longest, tokens, filler)

    token_filler, read_filler = most_filler or (0, 0)
    types, next_labels = (moved(name) if name in arrays else None for name in ("token_types", "next_labels"))
    return MaskedTokens(
        Tokens(
            moved("token_ids"), moved("positions"), rows("row_offsets", len(arrays["token_ids"]), token_filler), types
        ),
        Reads(moved("reads"), rows("read_offsets", len(arrays["reads"]), read_filler)),
        moved("labels"),
        moved("target_reads"),
        Spans(*map(moved, ["left_reads", "right_reads", "span_offsets", "target_spans", "target_positions"])),
        next_labels,
    )


def from_rows(
    ids: Sequence[NDArray[np.int32]], types: Sequence[NDArray[np.int32]] | None, device: torch.device
) -> Tokens:
    """Pack rows of any lengths. On a GPU, filler rounds the total up to a few sizes."""
    lengths = np.array([len(row) for row in ids])
    offsets, longest = np.append(0, lengths.cumsum()), int(lengths.max())
    multiple = 16 * len(ids) if wants_few_shapes(device) else 0
    total = int(offsets[-1] + (-offsets[-1] % multiple if multiple else 0))

    def moved(values: NDArray[np.integer], length: int = total) -> Tensor:
        return to_device(torch.from_numpy(np.pad(values.astype(np.int32), (0, length - len(values)))), device)

    rows = Rows(moved(offsets, len(offsets)), longest + -longest % 64 if multiple else longest, total, multiple)
    positions = np.arange(offsets[-1]) - offsets[:-1].repeat(lengths)
    return Tokens(moved(np.concatenate(ids)), moved(positions), rows, moved(np.concatenate(types)) if types else None)


def wants_few_shapes(device: torch.device) -> bool:
    """On a GPU, few shapes keep the allocator's blocks, cuBLAS's choices and CUDA graphs reusable."""
    return device.type == "cuda"


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def pack_tokens(ids_BL: Tensor, real_BL: Tensor, types_BL: Tensor | None) -> Tokens:
    types = None if types_BL is None else types_BL[real_BL]
    return Tokens(ids_BL[real_BL], real_BL.nonzero()[:, 1], _rows_of(real_BL), types)


def pack_targets(tokens: Tokens, real_BL: Tensor, labels_BL: Tensor) -> MaskedTokens:
    """Every run of labelled tokens is one span."""
    target_BL = (labels_BL != IGNORED_LABEL) & real_BL
    before_BL, after_BL = F.pad(target_BL[:, 1:], (0, 1)), F.pad(target_BL[:, :-1], (1, 0))
    left_BL, right_BL = before_BL & ~target_BL, after_BL & ~target_BL
    exposed = target_BL[:, 0] | target_BL[:, -1] | ((left_BL | right_BL) & ~real_BL).any(dim=1)
    if exposed.any():
        raise ValueError(
            f"row {int(exposed.nonzero()[0])}: a labelled span has no token before or after it. Keep [CLS] "
            f"and [SEP] in each row, with the label {IGNORED_LABEL}."
        )
    read_BL = target_BL | left_BL | right_BL
    read_number_BL = (read_BL.flatten().cumsum(0) - 1).view_as(read_BL).int()
    left, right, target_reads = (read_number_BL[chosen] for chosen in (left_BL, right_BL, target_BL))
    target_spans = torch.repeat_interleave(right - left - 1).int()
    spans = Spans(left, right, _offsets_of(right - left - 1), target_spans, target_reads - left[target_spans] - 1)
    reads = Reads(read_BL[real_BL].nonzero()[:, 0], _rows_of(read_BL))
    return MaskedTokens(tokens, reads, labels_BL[target_BL].int(), target_reads, spans)


def _offsets_of(lengths: Tensor) -> Tensor:
    return F.pad(lengths.cumsum(0), (1, 0)).int()


def _rows_of(chosen_BL: Tensor) -> Rows:
    lengths_B = chosen_BL.sum(dim=1)
    return Rows(_offsets_of(lengths_B), max(1, int(lengths_B.max())), int(lengths_B.sum()))
