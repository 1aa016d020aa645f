"""What entities and whole-document relations share in training: their samples, their labels and their threshold."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from spanbert_fast.data.tokenised import Tokenised, tokenised
from spanbert_fast.documents.document import UNLABELLED, Complete, Document
from spanbert_fast.formats.reading import documents_in
from spanbert_fast.io.data_report import DataReport, Note, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.sources import Source
from spanbert_fast.model.batch import task_batch
from spanbert_fast.model.exchange import Rows
from spanbert_fast.model.flops import encoder_flops
from spanbert_fast.model.network import Network
from spanbert_fast.model.opening import LoadedModel
from spanbert_fast.model.saved import SavedModel
from spanbert_fast.model.sequence import SpannedText
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.ops.cross_entropy import NO_LABEL
from spanbert_fast.tasks.labels import distinct_labels, note_unseen, with_known, with_one_spelling
from spanbert_fast.tasks.span_scoring import labels_by_document
from spanbert_fast.tasks.training import Training
from spanbert_fast.training.optimizer import Group, Schedule
from spanbert_fast.training.step import MicroBatch

Sample = tuple[SpannedText, NDArray[np.int16]]
"""A window, with the label of each of its outputs. 0 is none, and `SpanTraining.no_label` has the others."""
_Network = TypeVar("_Network", bound=Network)
HEAD_LR = 2e-3
THRESHOLDS = (0.3, 0.4, 0.2, 0.5, 0.1, 0.6, 0.05)  # The first is the default, and the earlier wins a tie.
_OF_A_STUDENT = 0.5  # Its teacher's labels are already cut at a low threshold, so a second one would let in too much.
_LABELS_TO_TUNE_ON = 200
_SHORTEST_WINDOW = 64


class SpanSamples:
    longest = 0

    def __init__(self, samples: Sequence[Sample], spec: EncoderSpec) -> None:
        self._samples, self._spec = samples, spec

    def __len__(self) -> int:
        return len(self._samples)

    def micro_batch(self, numbers: Sequence[int], device: torch.device, first: int = 0) -> MicroBatch:
        sequences, targets = zip(*(self._samples[number] for number in numbers), strict=True)
        lengths = np.array(list(map(len, sequences)))
        batch = task_batch(sequences, self._spec, device, torch.from_numpy(np.concatenate(targets, dtype=np.int64)))
        tokens = int(lengths.sum())
        return MicroBatch(batch, (tokens,), tokens, encoder_flops(self._spec, lengths, lengths))


class SpanTraining(Training[Document]):
    BEST_BY = "f1"
    NOUN = "document"
    LATER_WINS_TIES = True  # On a small dev set, a model that has barely begun often scores the same.
    PART: ClassVar[str]
    """The field of `Document` that is learned."""
    HEAD: ClassVar[str]
    """The network's module."""
    LABELS: ClassVar[str]
    """Their key in a model's settings."""

    def __init__(self, config: Any, model: LoadedModel, examples: Sequence[Document], report: DataReport) -> None:
        super().__init__(config, model, examples, report)
        self._require_labels(examples, "training", "Label more, or give --dev so that none is held out.")
        self.encoder, self.known = model.text_encoder(), model.saved.task_settings.get(self.LABELS, [])
        self.labels = with_known(
            distinct_labels(labels_by_document(examples, self.PART)), self.known, config.keep_labels
        )
        self.numbers = {label: number for number, label in enumerate(self.labels, start=1)}
        # A label that no text is judged for would cost nothing anywhere, and so would be given everywhere.
        completes = {document.complete or Complete() for document in examples}
        self._judged = [label for label in self.labels if any(complete.has_type(label) for complete in completes)]
        self._open_sets: dict[tuple[int, ...], int] = {}

    def no_label(self, document: Document) -> int:
        """The target of what is not marked in it: 0, or the number of a set of labels that it may have after all."""
        complete = document.complete or Complete()
        open_labels = tuple(self.numbers[label] for label in self._judged if not complete.has_type(label))
        return (
            self._open_sets.setdefault(open_labels, 1 + len(self.labels) + len(self._open_sets)) if open_labels else 0
        )

    def keep_samples(self, samples: Sequence[Sample], least_window: int = 0) -> None:
        labels = len(self.labels)
        samples = [sample for sample in samples if (sample[1] != NO_LABEL).any()]
        if not any(((targets > 0) & (targets <= labels)).any() for _, targets in samples):
            raise InputError(f"none of the training data's {self.PART} can be learned. Fix what is named above.")
        self._samples = SpanSamples(samples, self.model.spec)
        # A model that has seen only sentences does worse in far longer windows.
        usual = int(np.quantile([len(sequence) for sequence, _ in samples], 0.99, method="higher"))
        self.window = min(self.config.seq_len, max(usual, least_window, _SHORTEST_WINDOW))

    @classmethod
    def read(cls, config: Any, sources: Sequence[Source], is_dev: bool, report: DataReport) -> list[Document]:
        documents = documents_in(sources, cls.PART, config, report)
        return [d for d in documents if d.complete != UNLABELLED or getattr(d, cls.PART) or d.dropped]

    @classmethod
    def with_one_spelling(cls, examples: list[Document], start: SavedModel, report: DataReport) -> list[Document]:
        return with_one_spelling(examples, start.task_settings.get(cls.LABELS, ()), report)

    @classmethod
    def counts(cls, examples: Sequence[Document]) -> dict[str, int]:
        return {"example": len(examples), cls.PART: sum(len(getattr(document, cls.PART)) for document in examples)}

    @staticmethod
    def content(example: Document) -> list[Any]:
        entities = [[entity.start, entity.end, entity.label] for entity in example.entities or ()]
        relations = [[r.subject, r.object, r.label] for r in example.relations or ()]
        return [example.text, entities, relations, *([example.complete.to_dict()] if example.complete else [])]

    @staticmethod
    def input_of(example: Document) -> Hashable:
        return example.text

    def samples(self) -> SpanSamples:
        return self._samples

    def encoded(self, examples: Sequence[Document]) -> SpanSamples:
        with noting("case", DataReport()) as note:
            samples = [sample for text in self._tokenised(examples) for sample in self._samples_of(text, note)]
        return SpanSamples(samples, self.model.spec)

    def _tokenised(self, documents: Sequence[Document]) -> list[Tokenised]:
        return tokenised(documents, self.encoder, language=self.config.language)

    @abstractmethod
    def _samples_of(self, text: Tokenised, note: Note) -> Iterator[Sample]: ...

    def groups(self, schedule: Schedule) -> Sequence[Group]:
        """A new head needs a far higher rate than a large encoder can bear."""
        head_schedule = replace(schedule, peak=max(schedule.peak, HEAD_LR) if schedule.peak else 0.0)
        return [Group(f"{self.HEAD}.", head_schedule, self.config.clip_norm, self.config.weight_decay)]

    def loaded(self, network: _Network, rearranged: Mapping[str, Rows]) -> _Network:
        """The labels that the starting model's head has keep their weights."""
        if self._open_sets:
            allowed = torch.eye(1 + len(self.labels) + len(self._open_sets), 1 + len(self.labels), dtype=torch.bool)
            for labels, number in self._open_sets.items():
                allowed[number, [0, *labels]] = True
            network.allowed = allowed
        start = self.model.saved
        if (
            set(self.labels) & set(self.known)
            and start.task_settings["head_width"] == self.model_settings({})["head_width"]
        ):
            return network.load_for_training(start, rearranged=rearranged)
        return network.load_for_training(start, replaced=[self.HEAD])

    def score(self, examples: Sequence[Document], predictions: Sequence[Document]) -> dict[str, Any]:
        """At the threshold that is best, if dev is large enough to tell. `predictions` are at the lowest."""

        def score_at(threshold: float) -> dict[str, Any]:
            likely: Any = (
                [mark for mark in getattr(d, self.PART) if (mark.score or 1) >= threshold] for d in predictions
            )
            kept = [replace(d, **{self.PART: marks}) for d, marks in zip(predictions, likely, strict=True)]
            metrics = self.metrics(examples, kept)
            return {name: metrics[name] for name in ("precision", "recall", "f1")} | {"threshold": threshold}

        can_tell = self.may_tune and self.counts(examples)[self.PART] >= _LABELS_TO_TUNE_ON
        thresholds = dict.fromkeys([self._usual_threshold, *(THRESHOLDS if can_tell else ())])
        return max(map(score_at, thresholds), key=lambda metrics: metrics["f1"])

    @property
    def _usual_threshold(self) -> float:
        return _OF_A_STUDENT if self.is_student else THRESHOLDS[0]

    @staticmethod
    @abstractmethod
    def metrics(gold: Sequence[Document], predicted: Sequence[Document]) -> dict[str, Any]: ...

    def model_settings(self, dev_metrics: dict[str, Any]) -> dict[str, Any]:
        threshold = dev_metrics.get("threshold", self._usual_threshold)
        return {"seq_len": self.window, "threshold": threshold, "language": self.config.language}

    def check_dev(self, examples: Sequence[Document]) -> None:
        self._require_labels(examples, "dev", "Give --dev labelled files, or raise --dev-share.")
        note_unseen(labels_by_document(examples, self.PART), self.labels, self.report)

    def _require_labels(self, examples: Sequence[Document], split: str, hint: str) -> None:
        if not any(getattr(document, self.PART) for document in examples):
            raise InputError(
                f"{examples[0].place}: neither this nor any other {split} document has {self.PART}. {hint}"
            )
