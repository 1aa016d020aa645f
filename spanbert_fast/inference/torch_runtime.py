"""Running a network in PyTorch, on packed batches."""

import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, Generic, Self, TypeVar

import torch
from torch import Tensor

from spanbert_fast.inference.runtime import Logits, by_length, groups, require_finite
from spanbert_fast.model.batch import task_batch
from spanbert_fast.model.network import Network
from spanbert_fast.model.sequence import TokenSequence, outputs_of
from spanbert_fast.ops.backend import launching_on
from spanbert_fast.runtime.faults import advice_on_faults
from spanbert_fast.runtime.memory import advice_on_memory
from spanbert_fast.runtime.precision import autocast

_Network = TypeVar("_Network", bound=Network)
# On a CPU, a batch is quickest while its activations stay in the cache.
# int8's is smaller yet, or its buffers would be fresh pages each time.
_TOKENS_IN_A_BATCH = {"cpu": 2048, "int8": 1024, "cuda": 32768}


class TorchRuntime(Generic[_Network]):
    def __init__(self, network: _Network, dtype: torch.dtype, is_int8: bool = False) -> None:
        """The network is in evaluation mode whenever this is used."""
        self.network, self.dtype, self._is_int8 = network, dtype, is_int8

    @property
    def batch_tokens(self) -> int:
        return _TOKENS_IN_A_BATCH["int8" if self._is_int8 else self.network.device.type]

    @contextmanager
    def running(self, to_need_less_memory: str = "lower --seq-len") -> Iterator[None]:
        """Never yield a result inside this: its settings would reach the caller's code."""
        device = self.network.device
        with (
            advice_on_memory(to_need_less_memory),
            advice_on_faults(device, "prediction"),
            launching_on(device),
            torch.no_grad(),
            autocast(device, self.dtype),
        ):
            yield

    def logits(self, sequences: Sequence[TokenSequence]) -> list[Logits]:
        return by_length(sequences, self._run)  # PyTorch's attention, where it is used, pads them.

    def _run(self, sequences: list[TokenSequence]) -> Logits:
        network: Any = self.network
        results = []
        with self.running():
            for batch in groups(sequences, len, self.batch_tokens):
                with_padding = network.logits(task_batch(batch, network.spec, network.device))
                results.append(with_padding[: sum(map(outputs_of, batch))])
            return finite(torch.cat(results))

    def __deepcopy__(self, memo: object) -> Self:
        """PyTorch's own copy of a weight would lose its 16-bit or int8 form."""
        return pickle.loads(pickle.dumps(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        prepare_for_forks()


@cache
def prepare_for_forks() -> None:
    """A forked process lacks its parent's OpenMP threads, and with more than one it would wait for them for ever."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def finite(logits: Tensor) -> Logits:
    return require_finite(logits.float().cpu().numpy(), ", or overflow fp16. Try --precision fp32.")
