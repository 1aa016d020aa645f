"""Where the sequences lie in a packed tensor."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Sequences:
    """Sequence b holds tokens offsets[b] to offsets[b + 1]. The integers spare the host a look at the device."""

    offsets: Tensor
    """[count + 1], int32."""
    longest: int
    """No sequence is longer than this."""
    tokens: int
    """The packed tensor's length, padding included."""
    padding: int = 0
    """At most this many tokens at the end belong to no sequence."""

    @property
    def count(self) -> int:
        return self.offsets.shape[0] - 1

    @property
    def are_full(self) -> bool:
        return self.padding == 0 and self.tokens == self.count * self.longest

    @cached_property
    def slots(self) -> Tensor:
        """Each token's place in a flat [count, longest] grid. All padding has the place just past the grid."""
        token_T = torch.arange(self.tokens, dtype=torch.int32, device=self.offsets.device)
        sequence_T = torch.searchsorted(self.offsets, token_T, right=True) - 1
        slot_T = sequence_T * self.longest + token_T - self.offsets.index_select(0, sequence_T)
        return slot_T.clamp(max=self.count * self.longest)

    @cached_property
    def tokens_in_slots(self) -> Tensor:
        """The reverse: the token at each place of the grid. All padding has the number just past the tokens."""
        token_BL = self.offsets[:-1].unsqueeze(1) + torch.arange(self.longest, device=self.offsets.device)
        return token_BL.where(token_BL < self.offsets[1:].unsqueeze(1), self.tokens).flatten()

    @property
    def are_real(self) -> Tensor:
        """[tokens]: false for the padding."""
        return self.slots < self.count * self.longest

    @cached_property
    def visible(self) -> Tensor:
        """[count, longest]: the positions to attend to. An empty sequence shows one, which keeps its softmax finite."""
        position_L = torch.arange(self.longest, device=self.offsets.device)
        return position_L < self.offsets.diff().clamp(min=1)[:, None]

    def key_bias(self, dtype: torch.dtype) -> Tensor:
        """[count, 1, 1, longest]: what hides the padding when it is added to attention's scores. Made once."""
        biases = vars(self).setdefault("_key_biases", {})
        if dtype not in biases:
            # PyTorch's kernel wants each row to start at a multiple of 16.
            rows = self.offsets.new_zeros(self.count, self.longest + -self.longest % 16, dtype=dtype)
            biases[dtype] = rows.narrow(1, 0, self.longest).masked_fill_(~self.visible, -torch.inf)
        return biases[dtype].unsqueeze(1).unsqueeze(1)

    def pad(self, packed: Tensor) -> Tensor:
        """[tokens, ...] to [count, longest, ...], with zeros as padding."""
        if not self.are_full:
            grid = packed.new_zeros(self.count * self.longest + 1, *packed.shape[1:])
            packed = grid.index_copy_(0, self.slots, packed)[:-1]
        return packed.unflatten(0, (self.count, self.longest))

    def unpad(self, padded: Tensor) -> Tensor:
        """[count, longest, ...] to [tokens, ...], with zeros as padding."""
        grid = padded.flatten(0, 1)
        if self.padding:
            grid = torch.cat([grid, grid.new_zeros(1, *grid.shape[1:])])
        return grid if self.are_full else grid.index_select(0, self.slots)

    def means(self, packed: Tensor, dtype: torch.dtype) -> Tensor:
        """[tokens, size] to [count, size]."""
        return self.pad(packed).sum(1, dtype=dtype) / self.offsets.diff()[:, None]

    def real_longest(self) -> int:
        """The host waits for this."""
        return int(self.offsets.diff().max())


class PaddedSequences(Sequences):
    """Rows of one length, whose padding is among the tokens. No shape then depends on values, so it can be exported."""

    def __init__(self, visible: Tensor) -> None:
        count, longest = visible.shape
        super().__init__(torch.arange(count + 1, device=visible.device) * longest, longest, count * longest)
        vars(self)["visible"] = visible

    @property
    def are_full(self) -> bool:
        return False

    def pad(self, packed: Tensor) -> Tensor:
        """The padding keeps its values."""
        return packed.reshape(*self.visible.shape, *packed.shape[1:])

    def unpad(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1)

    def means(self, packed: Tensor, dtype: torch.dtype) -> Tensor:
        weights = self.visible[..., None].to(dtype)
        return (self.pad(packed) * weights).sum(1) / weights.sum(1)

    def real_longest(self) -> int:
        return self.longest
