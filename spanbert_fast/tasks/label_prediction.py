"""What the tasks share that give each example a label: from examples to logits, and from logits to labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, islice
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.inference.runtime import Runtime, groups
from spanbert_fast.io.data_report import DataReport, Note, noting
from spanbert_fast.model.sequence import EncodedText

Example = TypeVar("Example")
# A long text counts as several examples, so that a group of whole files stays small.
_CHARACTERS_FOR_AN_EXAMPLE = 4096


class ExampleEncoder(ABC, Generic[Example]):
    @abstractmethod
    def sequences(self, examples: Sequence[Example]) -> list[EncodedText]: ...

    def windows(self, examples: Sequence[Example]) -> list[list[EncodedText]]:
        """Each example's sequences, whose logits are pooled."""
        return [[sequence] for sequence in self.sequences(examples)]

    def encode(self, examples: Sequence[Any], note: Note) -> list[list[EncodedText]]:
        """The same, counting those that are cut."""
        all_windows = self.windows(examples)
        for example, [sequence, *_] in zip(examples, all_windows, strict=True):
            if sequence.is_cut:
                note(f"the text is cut to fit a sequence of {len(sequence)} tokens (--seq-len)", example.place)
        return all_windows


@dataclass(frozen=True)
class Classification:
    label: str | float | list[str]
    """The likeliest label. A model may predict a number instead, or a list of all the labels that apply."""
    probabilities: dict[str, float]
    """Of every label, the likeliest first. It is empty for a number."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def likeliest(logits: NDArray[np.float32], labels: Sequence[str]) -> Classification:
    probabilities = ranked(logits, softmax(logits.astype(float)), labels)
    return Classification(next(iter(probabilities)), probabilities)


def ranked(logits: NDArray[np.float32], probabilities: NDArray[np.float64], labels: Sequence[str]) -> dict[str, float]:
    values = probabilities.tolist()
    return {labels[number]: values[number] for number in np.argsort(-logits, kind="stable").tolist()}


def logits_of(
    examples: Iterable[Example],
    characters_of: Callable[[Example], int],
    encoder: ExampleEncoder[Example],
    runtime: Runtime,
    report: DataReport | None,
) -> Iterator[NDArray[np.float32]]:
    """Each example's, with a row for each of its windows."""

    def size_of(example: Example) -> int:
        return 1 + characters_of(example) // _CHARACTERS_FOR_AN_EXAMPLE

    with noting("example", report) as note:
        for group in groups(examples, size_of, runtime.batch_tokens // 2):
            all_windows = encoder.encode(group, note)
            logits = iter(runtime.logits(list(chain.from_iterable(all_windows))))
            yield from (np.concatenate(list(islice(logits, len(windows)))) for windows in all_windows)
