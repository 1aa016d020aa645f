"""What a task supplies so that a student can learn from raw text. workflows/teaching.py has the stages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic

from spanbert_fast.documents.names import folded
from spanbert_fast.formats.folders import files_in
from spanbert_fast.formats.registry import Accepted
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.sources import Source
from spanbert_fast.tasks.label_prediction import Example
from spanbert_fast.tasks.labels import listed

Record = dict[str, Any]
"""A line of JSON Lines."""


class Teaching(ABC, Generic[Example]):
    """From files to records that a teacher takes, from its results to labelled records, and from those to examples.

    Records hold characters and words, and never tokens, so the two models need share no tokenizer.
    """

    INPUTS: ClassVar[Accepted]
    HUB_HEAD: ClassVar[str | None] = None
    """How the name of a Transformers class ends if it does the task."""
    PRETRAINS: ClassVar[bool] = False
    """Whether a model that teaches itself gains from pre-training on the raw text. With a teacher, none did."""

    def __init__(self, config: Any, train: Sequence[Example], dev: Sequence[Example]) -> None:
        """These are the examples that people have labelled. Either may be empty."""
        self.config, self.train, self.dev = config, train, dev
        self.language = getattr(config, "language", None) or "en"
        self.terms: Mapping[str, str] = {}
        """Of --terms, each with its type."""
        self.set_labels({label for example in train or dev for label in self.labels_in(example)})

    def set_labels(self, labels: Iterable[str]) -> None:
        self.labels = sorted(labels)
        self._spellings = {folded(label): label for label in self.labels}

    @property
    def predict_settings(self) -> dict[str, Any]:
        """Those with which a teacher reads the records."""
        return {}

    def files(self, sources: Sequence[Source]) -> list[Source]:
        return files_in(sources, self.INPUTS)

    @abstractmethod
    def records(self, source: Source, report: DataReport) -> Iterator[Record]:
        """For the teacher, as a stream. Each is small enough for a batch, and has a `text`."""

    def marked_by_terms(self, records: Callable[[], Iterator[Record]]) -> list[Example]:
        """Some of the records as training examples for the teacher, if there are `terms`."""
        return []

    @staticmethod
    def text_of(example: Any) -> str:
        """What a record's `text` would be."""
        return example.text

    @staticmethod
    def labels_in(example: Example) -> Iterable[str]:
        return ()

    @staticmethod
    def takes_head(settings: Mapping[str, Any]) -> bool:
        """Where a task has several heads: whether a model with these settings has the one for this data."""
        return True

    def lack_of(self, teacher: Any) -> str:
        """Why its predictor, which does this task, cannot teach these labels. Empty if it can."""
        known = list(dict.fromkeys(teacher._label_names))
        missing = [label for label in self.labels if folded(label) not in map(folded, known)]
        return f"has the labels {listed(known, 6)}, and not {listed(missing, 6)}" if missing else ""

    def suit(self, teacher: Any) -> None:
        """With no examples to go by, take from the teacher's predictor what the config must say."""

    def spelled(self, label: str) -> str | None:
        """A teacher's label, as the labelled data spells it. None if that has no use for it."""
        return (
            label
            if label in self.labels
            else self._spellings.get(folded(label), None if self.train or self.terms else label)
        )

    @abstractmethod
    def labelled(self, record: Record, prediction: Record) -> Record | None:
        """In a layout that --train takes, from what `predict` writes. None if there is nothing to learn from it."""

    @abstractmethod
    def example(self, labelled: Record, place: str) -> Example: ...

    @abstractmethod
    def results(self, teacher: Any, examples: Sequence[Example]) -> Iterable[Any]:
        """Those of its predictor, as `Training.score` takes them."""
