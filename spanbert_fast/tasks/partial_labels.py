"""For tasks whose examples may be labelled for some types only: leaving the others open, and keeping those that the
starting model knows, with that model as their teacher.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import tee
from pathlib import Path
from typing import Any, NamedTuple, Self

from spanbert_fast.formats.absent_labels import STRAY_SHARE, labelled_for, tally, with_absent_unlabelled
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import atomic, read_versioned_json, write_json, writing
from spanbert_fast.io.messages import counted, log, suppressed, warn
from spanbert_fast.model.saved import SavedModel
from spanbert_fast.tasks.labels import listed

FORMAT_VERSION = 1
FILE = "kept-labels.json"
_FEWEST_TO_LEARN_FROM = 5
Marks = list[Any]
"""Entities, relations or labels, as a record has them."""


class PartialLabels(ABC):
    PART: str
    """The field of an example, and of its record, that has the labels."""

    def applies_to(self, examples: Sequence[Any]) -> bool:
        return True

    @abstractmethod
    def labels_of(self, start: SavedModel) -> Sequence[str]:
        """Empty unless it does this task."""

    @abstractmethod
    def teacher(self, config: Any, device: Any) -> Any:
        """The predictor of --model."""

    @abstractmethod
    def additions(self, example: Any, result: Any, labels: Collection[str], teacher: Any) -> Marks:
        """What the teacher's result has of these labels, but for what the example's own rule out."""

    @abstractmethod
    def added(self, example: Any, marks: Marks) -> Any: ...

    def old_labels(self, config: Any, start: SavedModel) -> Sequence[str]:
        return self.labels_of(start) if config.keep_labels else ()

    def opened(
        self, train: list[Any], dev: list[Any], config: Any, others: Collection[str], report: DataReport
    ) -> tuple[list[Any], list[Any]]:
        """The `others` are labels that the model is to have. An example is not labelled for one that its data lacks."""
        if not self.applies_to(train):
            return train, dev
        if config.absent_labels == "auto" and self.applies_to(dev):
            dev = with_absent_unlabelled(dev, self.PART, report, train)
        in_train = self._labelled_among(train, others)
        in_both = self._labelled_among([*train, *dev] if self.applies_to(dev) else train, others)
        if set(others) - in_train:
            train = [labelled_for(example, in_train) for example in train]
        if set(others) - in_both:
            dev = [labelled_for(example, in_both) for example in dev]
        return train, dev

    def _labelled_among(self, examples: Iterable[Any], others: Collection[str]) -> set[str]:
        """Beside many labels of new types, a few of the `others` are slips."""
        counts = Counter(label for example in examples for label in tally(self.PART, example).labels)
        new = sum(count for label, count in counts.items() if label not in others)
        return {label for label, count in counts.items() if label not in others or count > STRAY_SHARE * new}

    def taught(self, examples: Iterable[tuple[Any, Collection[str]]], config: Any, device: Any) -> Iterator[Marks]:
        """Each example comes with the labels that --model is to find in it."""
        with suppressed():
            teacher = self.teacher(config, device)
        waiting, to_predict = tee(examples)
        results = teacher.predict((example for example, _ in to_predict), report=DataReport())
        for result, (example, labels) in zip(results, waiting, strict=True):
            yield self.additions(example, result, labels, teacher)


class Kept(NamedTuple):
    """What --model finds in the training examples that are not labelled for its types.

    A run stores it, and so resumes with the same labels on any machine, and without that model.
    """

    labels: Sequence[str] = ()
    """All that it has."""
    rare: Sequence[str] = ()
    """Those of which it finds too few to learn from."""
    marks: Mapping[str, Marks] = {}
    """By the example's number."""

    @classmethod
    def found(
        cls, partial: PartialLabels, examples: Sequence[Any], config: Any, start: SavedModel, device: Any
    ) -> Self:
        old = partial.old_labels(config, start) if partial.applies_to(examples) else ()
        wanted = {at: labels for at, example in enumerate(examples) if (labels := _open_among(example, old))}
        if not wanted:
            return cls(old)
        found = list(partial.taught(((examples[at], labels) for at, labels in wanted.items()), config, device))
        counts = Counter(mark if isinstance(mark, str) else mark["label"] for marks in found for mark in marks)
        given = Counter(label for example in examples for label in tally(partial.PART, example).labels)
        names = sorted({label for labels in wanted.values() for label in labels})
        rare = [label for label in names if counts[label] + given[label] < _FEWEST_TO_LEARN_FROM]
        if taught := [label for label in names if label not in rare]:
            log(
                f"Kept       {listed(taught, 6)}: --model finds {counts.total():,} in the "
                f"{counted(len(wanted), 'example')} not labelled for that, and learns those too (--no-keep-labels)"
            )
        return cls(old, rare, dict(zip(map(str, wanted), found, strict=True)))

    def check(self) -> None:
        """A type that no training text has fades. If that is true of all, a new set of types may well be meant."""
        problem = f"--model finds hardly any {listed(self.rare, 6)} in the training texts"
        hint = "add some of its earlier data to --train, or texts that have some to --unlabelled"
        if self.rare and len(self.rare) == len(self.labels):
            raise InputError(
                f"{problem}, and would forget that. To keep it, {hint}. To drop it, pass --no-keep-labels."
            )
        if self.rare:
            warn(f"{problem}, and may get worse at that. To keep it as good, {hint}.")

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / FILE).exists():
            return cls()
        hint = "Restore it, or start a new run with the newest checkpoint as --model."
        content = read_versioned_json(folder / FILE, FORMAT_VERSION, hint)
        return cls(*(content[name] for name in cls._fields))

    def write(self, folder: Path) -> None:
        """An earlier start that saved nothing may have left another."""
        (folder / FILE).unlink(missing_ok=True)
        if self.labels:
            with writing(folder / FILE, "Make room, or give --out another folder."), atomic(folder / FILE) as temporary:
                write_json(temporary, {"format_version": FORMAT_VERSION, **self._asdict()})

    def added_to(self, examples: Sequence[Any], partial: PartialLabels) -> list[Any]:
        def filled(example: Any, marks: Marks) -> Any:
            types = tuple(sorted({*example.complete.types, *self.labels}))
            return replace(partial.added(example, marks), complete=replace(example.complete, types=types))

        return [
            filled(example, self.marks[str(at)])
            if str(at) in self.marks and _open_among(example, self.labels)
            else example
            for at, example in enumerate(examples)
        ]


def _open_among(example: Any, labels: Iterable[str]) -> list[str]:
    return [label for label in labels if example.complete and not example.complete.has_type(label)]
