"""The encoder with its pre-training heads."""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig
from transformers.utils import ModelOutput

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import atomic_files
from spanbert_fast.model.batch import IGNORED_LABEL, MaskedTokens, pack_targets, pack_tokens
from spanbert_fast.model.configs import config_of, family_of, spec_of
from spanbert_fast.model.encoder import initialise
from spanbert_fast.model.exchange import Rows, load_weights, save_weights
from spanbert_fast.model.families import FAMILIES
from spanbert_fast.model.heads import MlmHead, SboHead
from spanbert_fast.model.network import Network
from spanbert_fast.model.saved import SavedModel, read_model
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.model.task_heads import Pooler, by_sequence, pointing_logits, pointing_loss
from spanbert_fast.ops.backend import Backends, launching_on
from spanbert_fast.ops.cross_entropy import linear_cross_entropy
from spanbert_fast.ops.linear import linear

SELECTING = "ForQuestionAnswering"


class PreTrainingNetwork(Network):
    """K counts the heads that predict tokens: MLM and SBO, if it has them."""

    HEADS: ClassVar = {
        "mlm_head": "MLM", "sbo_head": "SBO", "pooler": "pooling", "nsp_head": "NSP", "qa_outputs": "span selection"
    }  # fmt: skip
    HEAD_OPS: ClassVar = ("sbo_head", "cross_entropy")

    def __init__(
        self, spec: EncoderSpec, sbo: bool = True, nsp: bool = False, *, mlm: bool = True, selects: bool = False
    ) -> None:
        if not spec.is_fused:
            raise InputError(
                f"this {spec.family!r} model can be fine-tuned, but has no pre-training heads here. Those need one of "
                f"{', '.join(FAMILIES)}, in its usual form."
            )
        family = family_of(spec)
        if nsp and not family.has_nsp:
            raise InputError(
                f"--nsp is BERT's objective, and a {spec.family!r} model has no head for it. Leave it out."
            )
        super().__init__(spec)
        self.token_terms = ("mlm",) * mlm + ("sbo",) * sbo
        self.TERMS = self.token_terms + ("nsp",) * nsp + ("selection",) * selects
        self.mlm_head = MlmHead(spec) if mlm else None
        self.sbo_head = SboHead(spec) if sbo else None
        # Span selection's head is question answering's. In ModernBERT that begins with the MLM head's first layer.
        self.pooler = Pooler(spec) if nsp or (family.has_modern_heads and not mlm) else None
        self.nsp_head = nn.Linear(spec.hidden_size, 2) if nsp else None
        self.qa_outputs = nn.Linear(spec.hidden_size, 2) if selects else None
        self._has_modern_heads = family.has_modern_heads
        initialise(self, spec.initial_std)
        if family.has_modern_heads:  # Pre-norm layers all add to one stream, so what each adds starts small.
            for name, weight in self.encoder.named_parameters():  # type: ignore[attr-defined]
                if name.endswith(("attention_out.weight", "contract.weight")):
                    weight.data /= math.sqrt(2 * spec.layers)

    @property
    def ops(self) -> tuple[str, ...]:
        return super().ops if self.mlm_head else self.encoder.OPS

    @property
    def architecture(self) -> str:
        if not self.mlm_head:
            return SELECTING if self.qa_outputs else "Model"
        return "ForPreTraining" if self.nsp_head else "ForMaskedLM"

    def head_config(self) -> dict[str, Any]:
        if not (self.mlm_head and self.qa_outputs):
            return {}
        return {"architectures": [family_of(self.spec).class_prefix + end for end in (self.architecture, SELECTING)]}

    def multiplied_weights(self) -> list[Tensor]:
        if not self.mlm_head:
            return super().multiplied_weights()
        layers = [self.mlm_head.dense, *([self.sbo_head.first, self.sbo_head.second] if self.sbo_head else [])]
        return [*super().multiplied_weights(), self.encoder.token_embedding.weight, *(layer.weight for layer in layers)]

    def load_for_training(
        self, saved: SavedModel, replaced: Collection[str] = (), rearranged: Mapping[str, Rows] | None = None
    ) -> Self:
        super().load_for_training(saved, replaced, rearranged)
        shares_layer = self._has_modern_heads and self.qa_outputs and "qa_outputs" not in self.untrained_heads
        if shares_layer and "mlm_head" in self.untrained_heads:  # Its first layer was trained, as span selection's.
            layer = ("mlm_head.dense.", "mlm_head.norm.")
            load_weights({name: value for name, value in self.state_dict().items() if name.startswith(layer)}, saved)
        return self

    @torch.no_grad()
    def start_biases_at(self, logits: Tensor) -> None:
        """Those of the untrained heads that predict tokens. A table's spare rows get the lowest logit."""
        logits_V = nn.functional.pad(logits, (0, self.spec.vocab_size - len(logits)), value=float(logits.min()))
        for name, head in (("mlm_head", self.mlm_head), ("sbo_head", self.sbo_head)):
            if head and name in self.untrained_heads:
                head.bias.copy_(logits_V - logits_V.mean())

    def forward(self, batch: MaskedTokens) -> Tensor:
        """The MLM and SBO losses, each summed over the targets, and any other, summed over the sequences."""
        backends = self.chosen_backends()
        states_RD = self.states(batch, backends)
        losses = [self.head_losses(states_RD, batch, backends)] if self.mlm_head else []
        if batch.next_labels is not None:
            logits_B2, labels_B = self.next_logits(states_RD, batch), batch.next_labels.long()
            losses.append(nn.functional.cross_entropy(logits_B2, labels_B, reduction="sum")[None])
        if batch.answers is not None:
            losses.append(pointing_loss(self.answer_logits(states_RD, batch, backends), batch.answers.view(-1, 2)))
        return torch.cat(losses) if len(losses) > 1 else losses[0]

    def states(self, batch: MaskedTokens, backends: Backends) -> Tensor:
        """Those of the batch's queries."""
        tokens = batch.tokens if self.spec.token_types > 1 else replace(batch.tokens, types=None)
        return self.encoder(tokens, batch.queries if batch.answers is None else None, backends)

    def next_logits(self, states_RD: Tensor, batch: MaskedTokens) -> Tensor:
        assert self.pooler and self.nsp_head
        return self.nsp_head(self.pooler(states_RD.index_select(0, batch.queries.sequences.offsets[:-1])))

    def answer_logits(self, states_TD: Tensor, batch: MaskedTokens, backends: Backends) -> Tensor:
        """[sequences, longest, 2]: for an answer's start and for its end."""
        assert self.qa_outputs
        if self.pooler:
            states_TD = self.pooler(states_TD)
        elif self.mlm_head and self._has_modern_heads:
            states_TD = self.mlm_head(states_TD, backends)
        return by_sequence(pointing_logits(self.qa_outputs, states_TD), batch.tokens.sequences)

    def head_losses(self, states_RD: Tensor, batch: MaskedTokens, backends: Backends) -> Tensor:
        hidden_KMD = self.head_states(states_RD, batch, backends)
        return linear_cross_entropy(hidden_KMD, *self._decoder(), batch.labels, backends.cross_entropy).sum(1)

    def head_states(self, states_RD: Tensor, batch: MaskedTokens, backends: Backends) -> Tensor:
        assert self.mlm_head
        mlm_MD = self.mlm_head(states_RD.index_select(0, batch.target_queries), backends)
        if self.sbo_head is None:
            return mlm_MD[None]
        return torch.stack([mlm_MD, self.sbo_head(states_RD, batch.spans, backends)])

    def logits(self, hidden_KMD: Tensor, backends: Backends) -> Tensor:
        """In fp32. Training never builds these."""
        weight_VD, bias_KV = self._decoder()
        logits = linear(hidden_KMD.flatten(0, 1), weight_VD, None, backends.linear)
        return logits.unflatten(0, hidden_KMD.shape[:2]) + bias_KV[:, None]

    def _decoder(self) -> tuple[Tensor, Tensor]:
        biases: list[Tensor] = [head.bias for head in (self.mlm_head, self.sbo_head) if head]
        return self.encoder.token_embedding.weight, torch.stack(biases)


@dataclass
class PreTrainingOutput(ModelOutput):
    loss: Tensor | None = None
    mlm_loss: Tensor | None = None
    sbo_loss: Tensor | None = None
    last_hidden_state: Tensor | None = None


class SpanBertForPreTraining(nn.Module):
    """SpanBERT with its MLM and SBO heads, for use in a training loop of your own."""

    def __init__(self, config: PreTrainedConfig) -> None:
        super().__init__()
        self.config = config
        self._network = PreTrainingNetwork(spec_of(config))

    @classmethod
    def from_pretrained(cls, name_or_path: str | os.PathLike[str], *, revision: str | None = None) -> Self:
        """Load one of our models, or any of a fused family, in evaluation mode. Heads that it lacks are named."""
        saved = read_model(name_or_path, revision)
        model = cls(config_of(saved.spec))
        model._network.load_for_training(saved)
        return model.eval()

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write the config and the weights in Transformers' layout, beside whatever else is in `folder`."""
        with atomic_files(Path(folder)) as temporary:
            save_weights(self._network.state_dict(), spec_of(self.config), temporary)

    # It is fused already, and its backward pass shares buffers between ops in ways that a compiler cannot see.
    @torch.compiler.disable
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> PreTrainingOutput:
        """All arguments are padded [batch, length] tensors.

        With `labels` (the original id at each masked place, -100 elsewhere) this returns the losses,
        taking each run of labels as one span. Without, it returns `last_hidden_state`, zero at padding.
        """
        real_BL = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask != 0
        token_type_ids = token_type_ids if self._network.spec.token_types else None
        self._check(input_ids, real_BL, token_type_ids, labels)
        tokens = pack_tokens(input_ids, real_BL, token_type_ids)
        if labels is None:
            with launching_on(input_ids.device):
                states_TD = self._network.encoder(tokens, None, self._network.chosen_backends())
            padded_BLD = states_TD.new_zeros(*input_ids.shape, states_TD.shape[1])
            return PreTrainingOutput(last_hidden_state=padded_BLD.index_put((real_BL,), states_TD))
        batch = pack_targets(tokens, real_BL, labels)
        with launching_on(input_ids.device):
            mlm_loss, sbo_loss = self._network(batch) / max(1, len(batch.labels))
        return PreTrainingOutput(loss=mlm_loss + sbo_loss, mlm_loss=mlm_loss, sbo_loss=sbo_loss)

    def _check(self, input_ids: Tensor, real_BL: Tensor, types_BL: Tensor | None, labels: Tensor | None) -> None:
        """The kernels trust their indices, so they are checked here."""
        spec = self._network.spec
        shapes = {tuple(tensor.shape) for tensor in (input_ids, real_BL, types_BL, labels) if tensor is not None}
        if len(shapes) != 1 or input_ids.ndim != 2 or input_ids.numel() == 0:
            raise ValueError(f"all inputs must have one shape, [batch, length], but they have {sorted(shapes)}")
        if input_ids.shape[1] > spec.max_length:
            raise ValueError(
                f"sequences of {input_ids.shape[1]} tokens are longer than the model's {spec.max_length} positions"
            )
        ids = input_ids[real_BL]
        ids = ids if labels is None else torch.cat([ids, labels[real_BL & (labels != IGNORED_LABEL)]])
        outside = ids[(ids < 0) | (ids >= spec.vocab_size)]
        if len(outside):
            raise ValueError(f"the id {int(outside[0])} is outside the vocabulary of {spec.vocab_size} tokens")
        if types_BL is not None and ((types_BL < 0) | (types_BL >= spec.token_types))[real_BL].any():
            raise ValueError(f"token_type_ids must be from 0 to {spec.token_types - 1}")
