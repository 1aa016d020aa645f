"""A race in fine-tuning: on the same sequences, which are shuffled for us, and sorted and ready for Transformers."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmarks.ours import our_stepper
from benchmarks.peers import PeerTrainer, compile_layers
from spanbert_fast.model.network import Network
from spanbert_fast.tasks.training import Samples
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.world import World


def padded_sequences(
    ids: Sequence[NDArray[Any]], types: Sequence[NDArray[Any]], device: torch.device
) -> dict[str, Tensor]:
    def tensor(sequences: Sequence[NDArray[Any]]) -> Tensor:
        tensors = [torch.from_numpy(sequence).long() for sequence in sequences]
        return torch.nn.utils.rnn.pad_sequence(tensors, True).to(device)

    return {
        "input_ids": tensor(ids),
        "token_type_ids": tensor(types),
        "attention_mask": tensor([np.ones(len(sequence)) for sequence in ids]),
    }


def contenders(
    network: Network, samples: Samples, lengths: Sequence[int], peer: Any,
    peer_batch: Callable[[Any], dict[str, Tensor]], size: int, steps: int, dtype: torch.dtype,
    compiled: Callable[[Any], Any],
) -> tuple[int, Callable[[], object], dict[str, Callable[[torch.dtype], object]]]:  # fmt: skip
    """The tokens of one call, ours and the peers'. The batches are spread evenly over the sorted data."""
    firsts = ((np.arange(steps) + 0.5) / steps * len(samples)).astype(int)
    sorted_batches = np.array([np.argsort(lengths)[first : first + size] for first in firsts])
    shuffled = np.random.default_rng(0).permutation(sorted_batches.ravel()).reshape(steps, size)
    device, numbers = network.device, count(1)
    stepper = our_stepper(network, TrainingConfig(lr=2e-5), World(0, 1, device), dtype)
    batches, compiled_peer = [peer_batch(indices) for indices in sorted_batches], deepcopy(peer.to(device))
    compile_layers(compiled_peer.bert, compiled)

    def ours() -> None:
        for indices in shuffled:
            stepper(next(numbers), [samples.micro_batch(indices, device)])

    def theirs(model: Any, trainer: PeerTrainer, peer_dtype: torch.dtype) -> None:
        for batch in batches:
            trainer.step(lambda: model(**batch).loss, peer_dtype)  # noqa: B023

    models = {"eager": peer, "compiled": compiled_peer}
    peers: dict[str, Any] = {name: partial(theirs, model, PeerTrainer(model, device)) for name, model in models.items()}
    return sum(lengths[index] for index in shuffled.flat), ours, peers
