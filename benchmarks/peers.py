"""What a user would write today: Transformers' encoder with SDPA, a plain SBO head and fused AdamW."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import AutoModelForMaskedLM, PreTrainedConfig


class PaddedBatch(NamedTuple):
    """The last five have an entry for each target; places count through the flattened sequences."""

    input_ids: Tensor
    attention_mask: Tensor | None
    labels: Tensor
    positions: Tensor
    left_positions: Tensor
    right_positions: Tensor
    offsets: Tensor


def padded(arrays: Mapping[str, NDArray[np.int32]], device: torch.device) -> PaddedBatch:
    """Our packed batch, padded to its longest sequence."""
    lengths = np.diff(arrays["sequence_offsets"])
    real = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(real.shape, np.int64)
    ids[real] = arrays["token_ids"]
    index_of_query, spans = np.flatnonzero(real)[arrays["queries"]], arrays["target_spans"]
    queries = (arrays["target_queries"], arrays["left_queries"][spans], arrays["right_queries"][spans])
    positions = (index_of_query[numbers] for numbers in queries)
    parts = (ids, real, arrays["labels"], *positions, arrays["target_positions"].clip(max=31))
    batch = PaddedBatch(*(torch.tensor(part, dtype=torch.int64, device=device) for part in parts))
    return batch._replace(attention_mask=None) if real.all() else batch


def _plain_loss(hidden: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(F.linear(hidden, weight, bias), labels)


def compile_layers(bert: Any, compiled: Callable[[Any], Any]) -> None:
    """Layer by layer, which fuses the same work and compiles once for all layers."""
    is_modern = bert.config.model_type == "modernbert"
    for module in [bert.embeddings, *([*bert.layers, bert.final_norm] if is_modern else bert.encoder.layer)]:
        module.forward = compiled(module.forward)


class Peer(nn.Module):
    """The stock peer decodes every position, and the tuned one only the targets."""

    def __init__(self, config: PreTrainedConfig, tuned: bool, compiled: Callable[[Any], Any] | None = None) -> None:
        super().__init__()
        hidden_size, self.tuned = config.hidden_size, tuned
        self.bert: Any = AutoModelForMaskedLM.from_config(config, attn_implementation="sdpa")
        self.positions = nn.Embedding(32, 200)
        self.sbo = nn.Sequential(
            *(nn.Linear(2 * hidden_size + 200, hidden_size), nn.GELU(), nn.LayerNorm(hidden_size, 1e-12)),
            *(nn.Linear(hidden_size, hidden_size), nn.GELU(), nn.LayerNorm(hidden_size, 1e-12)),
        )
        self.sbo_bias = nn.Parameter(torch.zeros(config.vocab_size))
        self.linear_loss: Callable[..., Tensor] = _plain_loss
        self.heads = compiled(self._heads) if compiled else self._heads
        if compiled:
            compile_layers(self.bert.base_model, compiled)

    def forward(self, batch: PaddedBatch) -> Tensor:
        states = self.bert.base_model(batch.input_ids, batch.attention_mask).last_hidden_state
        return self.heads(states.flatten(0, 1), batch)

    def _heads(self, states: Tensor, batch: PaddedBatch) -> Tensor:
        embedding, decoder = self.bert.get_input_embeddings().weight, self.bert.get_output_embeddings()
        transform = self.bert.head if hasattr(self.bert, "head") else self.bert.cls.predictions.transform
        if self.tuned:
            mlm_loss = self.linear_loss(transform(states[batch.positions]), embedding, decoder.bias, batch.labels)
        else:
            labels = batch.labels.new_full(states.shape[:1], -100).index_put_((batch.positions,), batch.labels)
            mlm_loss = F.cross_entropy(decoder(transform(states)), labels)
        joined = torch.cat(
            [states[batch.left_positions], states[batch.right_positions], self.positions(batch.offsets)], 1
        )
        return mlm_loss + self.linear_loss(self.sbo(joined), embedding, self.sbo_bias, batch.labels)


class PeerTrainer:
    """One optimiser for the model's steps in any precision."""

    def __init__(self, model: nn.Module, device: torch.device, scales_loss: bool = True) -> None:
        self._model, self._device = model.train(), device
        self._optimizer = torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=0.01, fused=True)
        self._scalers = {on: torch.amp.GradScaler(device.type, enabled=on and scales_loss) for on in (False, True)}

    def step(self, forward: Callable[[], Tensor], dtype: torch.dtype) -> None:
        scaler = self._scalers[dtype == torch.float16]
        with torch.autocast(self._device.type, dtype, enabled=dtype != torch.float32):
            loss = forward()
        scaler.scale(loss).backward()
        scaler.unscale_(self._optimizer)
        nn.utils.clip_grad_norm_(self._model.parameters(), 1.0)
        scaler.step(self._optimizer)
        scaler.update()
        self._optimizer.zero_grad()


def peer_step(peer: Peer, batch: PaddedBatch, scales_loss: bool = True) -> Callable[[torch.dtype], None]:
    """The batch is already masked and on the device: the peer's data costs it nothing."""
    return partial(PeerTrainer(peer, batch.input_ids.device, scales_loss).step, lambda: peer(batch))


def in_each(
    dtypes: Mapping[str, torch.dtype], peers: Mapping[str, Callable[[torch.dtype], object]]
) -> dict[str, Callable[[], object]]:
    """Every peer in every precision."""
    return {f"{name} {kind}": partial(peer, dtype) for name, peer in peers.items() for kind, dtype in dtypes.items()}
