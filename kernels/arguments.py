"""Groups of arguments that the launchers take. Importing this needs no Triton."""

from typing import NamedTuple

from torch import Tensor


class Layout(NamedTuple):
    """Where attention's sequences lie. The offsets are int32, and the lengths are upper bounds."""

    query_offsets: Tensor
    key_offsets: Tensor
    longest_query_sequence: int
    longest_key_sequence: int
    window: int | None = None
    """How far to either side a query attends, if not to its whole sequence."""
    query_tokens: Tensor | None = None
    """With a window: which packed token each query is, in int32 and in any order. Left out, they are the keys."""


class Angles(NamedTuple):
    """Each token's rotations: [tokens, half of a head's size], in fp32."""

    cosines: Tensor
    sines: Tensor


class Dropout(NamedTuple):
    """The mask that spanbert_fast/ops/dropout.py defines. With no salts, nothing is dropped."""

    row_salts: Tensor | None
    column_salts: Tensor | None
    threshold: int
    keep_scale: float


class Lookup(NamedTuple):
    """An input that is a row of one matrix plus a row of a small table. Late positions share the table's last row."""

    table: Tensor
    sources: Tensor
    """Each target's row of the matrix."""
    positions: Tensor


class Normalised(NamedTuple):
    """A LayerNorm's output, and what its backward pass needs: the normalised rows and their scale factors."""

    out: Tensor
    normal: Tensor
    factors: Tensor


ADAM_BETAS, ADAM_EPS = (0.9, 0.999), 1e-8


class AdamTensors(NamedTuple):
    """One weight's part in an update. The first four are contiguous, in fp32 and of one shape."""

    weight: Tensor
    gradient: Tensor
    """On the CPU it may be a coalesced sparse one, of whole rows."""
    mean: Tensor
    square: Tensor
    copy: Tensor | None
    """The weight in 16 bits, which is written too."""
    lr: Tensor
    weight_decay: float
    live_rows: Tensor | None = None
    """With a sparse gradient: whether each row has ever had one. The update keeps it current."""


class AdamStep(NamedTuple):
    """Scalars on the device."""

    applied: Tensor
    """How many updates came before this one, in int64."""
    divisor: Tensor
    """Of the gradients: it undoes the loss scale, and clips."""
    overflow: Tensor
    """Unless it is 0, nothing changes."""
