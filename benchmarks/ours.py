"""Our training step, put together from the parts that `pretrain` uses."""

from typing import Any

import torch
from transformers import BertConfig, ModernBertConfig, PreTrainedConfig

from spanbert_fast.data.corpus import Corpus
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.network import Network, workload_of
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.model.sizes import size_settings
from spanbert_fast.ops.backend import Backend, Backends
from spanbert_fast.ops.choice import choose_one
from spanbert_fast.pretraining.run import load_micro_batch
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.feed import Feed
from spanbert_fast.training.optimizer import Optimizer, Schedule
from spanbert_fast.training.step import Stepper, StepResult
from spanbert_fast.training.world import World


def model_config(size: str, small: bool, **changes: Any) -> BertConfig:
    """BERT's vocabulary size and dropout of 0.1."""
    return BertConfig(vocab_size=4000 if small else 28996, **size_settings("tiny" if small else size), **changes)


def modern_config(size: str, small: bool) -> ModernBertConfig:
    """The published models' vocabulary size, windows and dropout of 0."""
    special_tokens = {f"{name}_token_id": None for name in ("pad", "bos", "eos", "cls", "sep")}
    settings: dict[str, Any] = size_settings(f"modern-{'tiny' if small else size}") | special_tokens
    return ModernBertConfig(vocab_size=4000 if small else 50368, **settings)


def our_stepper(network: Network, config: TrainingConfig, world: World, dtype: torch.dtype) -> Stepper:
    """Where the network's kernels are set, the update runs on the same kind as its norms."""
    adamw: Backend = "torch"
    if config.optimizer == "auto" and network.backends:
        adamw = network.backends.embedding_norm
    elif config.optimizer == "auto":
        adamw = choose_one("adamw", "auto", workload_of(network.spec, world.device, dtype)).backend
    optimizer = Optimizer(network, config, Schedule(config.lr or 1e-4, 30, 10**6), world, dtype, (), adamw)
    return Stepper(network, optimizer, world, dtype, config.seed, config.cuda_graphs)


class OurStep:
    def __init__(
        self, bert_config: PreTrainedConfig, corpus: Corpus, world: World, dtype: torch.dtype, config: TrainingConfig,
        backends: Backends | None = None, repeats_batch: bool = True,
    ) -> None:  # fmt: skip
        """With `repeats_batch`, every step builds the first batch anew: the one that the peers are given."""
        torch.manual_seed(0)
        with world.device:
            self.network = PreTrainingNetwork(spec_of(bert_config))
        self.network.backends, self.network.encoder.recomputes = backends, config.checkpoint_activations
        self.stepper = our_stepper(self.network, config, world, dtype)
        self.feed = Feed(
            lambda first, batch_size: load_micro_batch(
                corpus, self.network.spec, world.device, 0 if repeats_batch else first, batch_size, config.cuda_graphs
            ),
            config.batch_size,
            config.micro_batch_size or config.batch_size,
            world,
        )
        self._steps = self.feed.prefetch(range(1, 10**6))
        self.waits_s: list[float] = []

    def __call__(self) -> StepResult:
        step, batches, waited_s = next(self._steps)
        self.waits_s.append(waited_s)
        return self.stepper(step, batches)

    def losses(self, steps: int) -> torch.Tensor:
        return torch.stack([self().losses for _ in range(steps)])
