"""What a task supplies to the one fine-tuning path."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, Protocol

import numpy as np
import torch

from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.sources import Source
from spanbert_fast.model.batch import task_batch
from spanbert_fast.model.flops import encoder_flops
from spanbert_fast.model.network import Network
from spanbert_fast.model.opening import LoadedModel
from spanbert_fast.model.saved import SavedModel
from spanbert_fast.model.sequence import TokenSequence
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.tasks.label_prediction import Example
from spanbert_fast.tasks.partial_labels import PartialLabels
from spanbert_fast.tasks.teaching import Teaching
from spanbert_fast.training.optimizer import Group, Schedule
from spanbert_fast.training.step import MicroBatch


class Samples(Protocol):
    """Encoded training data. An example may give several samples, or none."""

    longest: int
    """The most tokens in one, where that may be more than a sequence holds. Otherwise 0."""

    def __len__(self) -> int: ...

    def micro_batch(self, numbers: Sequence[int], device: torch.device, first: int = 0) -> MicroBatch:
        """`first` counts the samples that the run has drawn before these."""


class SequenceSamples:
    """Each is one sequence with its target."""

    longest = 0

    def __init__(self, sequences: Sequence[TokenSequence], targets: Sequence[Any], spec: EncoderSpec) -> None:
        self.sequences, self.targets, self._spec = sequences, torch.tensor(targets), spec

    def __len__(self) -> int:
        return len(self.sequences)

    def micro_batch(self, numbers: Sequence[int], device: torch.device, first: int = 0) -> MicroBatch:
        sequences = [self.sequences[number] for number in numbers]
        return sequence_batch(sequences, self.targets[list(numbers)], self._spec, device)


def sequence_batch(
    sequences: Sequence[TokenSequence], targets: torch.Tensor, spec: EncoderSpec, device: torch.device
) -> MicroBatch:
    lengths = np.array([len(sequence) for sequence in sequences])
    queries = np.array([len(sequence.selected or sequence) for sequence in sequences])
    batch = task_batch(sequences, spec, device, targets)
    return MicroBatch(batch, (len(targets),), int(lengths.sum()), encoder_flops(spec, lengths, queries))


class Training(ABC, Generic[Example]):
    """One run's. Whatever follows from the training examples, such as their labels, is decided when it is made."""

    KEY: ClassVar[str]
    """The task's name in a checkpoint."""
    BEST_BY: ClassVar[str]
    """The metric on dev whose highest value chooses the model."""
    NOUN: ClassVar[str] = "example"
    LATER_WINS_TIES: ClassVar[bool] = False
    CARD: ClassVar[tuple[str, str, str]]
    """The model card's summary, hub pipeline and Transformers class."""
    FIXED: ClassVar[tuple[str, ...]] = ()
    """The task's own settings that cannot change on resuming. Each is a key in a checkpoint."""
    TEACHING: ClassVar[type[Teaching[Any]] | None] = None
    """For --unlabelled."""
    PARTIAL: ClassVar[PartialLabels | None] = None
    """If an example may be labelled for some types only."""

    def __init__(self, config: Any, model: LoadedModel, examples: Sequence[Example], report: DataReport) -> None:
        """The config is resolved. What cannot be learned as it is goes into the `report`."""
        self.config, self.model, self.examples, self.report = config, model, examples, report
        self.may_tune = False
        """Whether the dev data is fit to choose a threshold on."""
        self.is_student = False
        """Whether it learns, or has just learned, from a teacher's labels."""

    @classmethod
    def for_data(cls, config: Any) -> tuple[type["Training[Any]"], Any]:
        """Where the kind of data decides the head or a setting: the class to train with, and its config."""
        return cls, config

    @staticmethod
    @abstractmethod
    def read(config: Any, sources: Sequence[Source], is_dev: bool, report: DataReport) -> list[Example]: ...

    @staticmethod
    def with_one_spelling(examples: list[Example], start: SavedModel, report: DataReport) -> list[Example]:
        """Of each label, if the task has labels."""
        return examples

    @classmethod
    def counts(cls, examples: Sequence[Example]) -> dict[str, int]:
        """By the units of `Finding.lost`. The last is what a score counts."""
        return {"example": len(examples)}

    @classmethod
    def settings_of(cls, start: SavedModel) -> Mapping[str, Any]:
        """Those of the starting model that the defaults respect, if it already does this task."""
        return start.task_settings if start.task_settings.get("name") == cls.KEY else {}

    @staticmethod
    @abstractmethod
    def input_of(example: Example) -> Hashable:
        """What the model is given. A dev example with a training example's is the same example."""

    @staticmethod
    def spans_of(example: Example) -> Sequence[str]:
        """The texts of the spans that the model is to find."""
        return ()

    @staticmethod
    @abstractmethod
    def content(example: Example) -> list[Any]:
        """Plain values, from which a checkpoint's digest of the data is made. They and their order must not change."""

    @classmethod
    def text_of(cls, example: Example) -> Hashable:
        """Examples of one text are held out together."""
        return cls.input_of(example)

    @abstractmethod
    def samples(self) -> Samples:
        """Encode the training examples."""

    def encoded(self, examples: Sequence[Example]) -> Samples:
        """Further examples, by this run's labels and rules and with no report. A task with a `TEACHING` needs this."""
        raise NotImplementedError

    @abstractmethod
    def network(self) -> Network:
        """With the starting model's weights."""

    def groups(self, schedule: Schedule) -> Sequence[Group]:
        """Weights with a learning rate, warm-up or clip of their own."""
        return ()

    def check_dev(self, examples: Sequence[Example]) -> None:
        """Refuse, or report, what would otherwise show only after an epoch."""

    def dev_cost(self, examples: Sequence[Example]) -> float:
        """Roughly how many epochs' time it takes to score these, where that may be more than a small part of one."""
        return 0.0

    def chance(self, examples: Sequence[Example]) -> float:
        """The metric `BEST_BY` that guessing gets on this dev data."""
        return 0.0

    @abstractmethod
    def predict(self, runtime: TorchRuntime[Any], examples: Sequence[Example]) -> Iterator[Any]:
        """Through the task's predictor. `check_dev` has reported what it finds."""

    @abstractmethod
    def score(self, examples: Sequence[Example], predictions: Sequence[Any]) -> dict[str, Any]: ...

    def model_settings(self, dev_metrics: dict[str, Any]) -> dict[str, Any]:
        """Saved in the model, for its predictor. A checkpoint has no metrics."""
        return {"seq_len": self.config.seq_len}
