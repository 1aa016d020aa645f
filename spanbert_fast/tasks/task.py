"""What a task supplies to the one fine-tuning path."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import torch
from transformers import BertConfig

from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.model.network import Network
from spanbert_fast.model.pretrained import TASK_KEY
from spanbert_fast.training.optimizer import Group, Schedule
from spanbert_fast.training.starting_model import row_length
from spanbert_fast.training.step import MicroBatch

Example = TypeVar("Example")
Prediction = TypeVar("Prediction")


class Samples(Protocol):
    """Encoded training data. An example may give several samples, or none."""

    def __len__(self) -> int: ...

    def micro_batch(self, numbers: Sequence[int], device: torch.device, first: int = 0) -> MicroBatch:
        """`first` counts the samples that the run has drawn before these."""


class Task(ABC, Generic[Example, Prediction]):
    NAME: ClassVar[str]
    EXAMPLE: ClassVar[str] = "example"
    SEQ_LEN: ClassVar[int] = 512
    BEST_BY: ClassVar[str]
    """The figure on dev whose highest value chooses the model."""
    CARD: ClassVar[tuple[str, str, str]]
    """The model card's summary, hub pipeline and Transformers class."""
    FIXED: ClassVar[tuple[str, ...]] = ()
    """The task's own settings that cannot change on resuming."""

    def __init__(self, config: Any, bert: BertConfig, tokenizer: HfTokenizer) -> None:
        self.config = replace(config, seq_len=row_length(config.seq_len, self.SEQ_LEN, bert, config.model))
        """With the defaults that depend on the model."""
        self.bert, self.tokenizer = bert, tokenizer
        self.earlier_settings: dict[str, Any] = getattr(bert, TASK_KEY, {})
        """The starting model's, if it was fine-tuned before."""

    @staticmethod
    def complete(config: Any) -> Any:
        """Fill in the defaults that depend on where the data is."""
        return config

    @staticmethod
    @abstractmethod
    def read(config: Any, paths: Sequence[Path], is_dev: bool) -> list[Example]:
        """An example's `repr` must cover its content."""

    @staticmethod
    def source_of(example: Example) -> Hashable:
        """Examples of one source are held out together."""
        return id(example)

    @abstractmethod
    def encode(self, examples: Sequence[Example]) -> Samples: ...

    @abstractmethod
    def network(self, start: str) -> Network:
        """With the weights of the model `start`. Called after `encode`, so that the labels may size the head."""

    def check_dev(self, examples: Sequence[Example]) -> None:
        """Refuse, or warn of, what would otherwise show only after an epoch. Called after `encode`."""

    def chance(self, examples: Sequence[Example]) -> float:
        """The figure `BEST_BY` that guessing gets on this dev data. Called after `encode`."""
        return 0.0

    def groups(self, schedule: Schedule) -> Sequence[Group]:
        """Weights with a rate, warm-up or clip of their own."""
        return ()

    @abstractmethod
    def predict(self, network: Any, examples: Sequence[Example]) -> Iterator[Prediction]:
        """In the examples' order, and lazily, so that a signal can cut it short."""

    @abstractmethod
    def score(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, Any]: ...

    @abstractmethod
    def model_settings(self, dev_figures: dict[str, Any]) -> dict[str, Any]:
        """Saved in the model. A checkpoint has no figures."""
