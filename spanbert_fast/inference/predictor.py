"""What every predictor is: a stream of inputs in, a stream of results out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, ClassVar, Generic, Self, TypeVar

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.inference.runtime import Runtime
from spanbert_fast.inference.trial import Sample
from spanbert_fast.inference.unknown_text import UNREADABLE, share_if_unreadable, text_in
from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.limits import require_short
from spanbert_fast.io.progress import counting
from spanbert_fast.io.sources import as_json_value

Result = TypeVar("Result")
OnProgress = Callable[[float], None]


class Predictor(ABC, Generic[Result]):
    _NOUN: ClassVar[str]
    """What it calls an input."""
    _decisions_noun = ""
    """And its `_decisions`, if it has any."""

    _runtime: Runtime
    _text_encoder: TextEncoder
    _label_names: Sequence[str] = ()
    """Those that its results can have."""

    def predict(
        self, inputs: Iterable[Any], *, on_progress: OnProgress | None = None, report: DataReport | None = None
    ) -> Iterator[Result]:
        """Yield each input's result, in order. Inputs are read a group at a time, so there may be any number.

        `on_progress` is told how many inputs are done. With no `report`, what had to be cut is named in a warning.
        """
        return reported(self._results(self._examples(inputs), report), on_progress)

    def check(self, inputs: Iterable[Any]) -> int:
        """Raise what `predict` would for these inputs, without running the model. Return how many there are."""
        return sum(1 for _ in self._examples(inputs))

    @abstractmethod
    def _examples(self, inputs: Iterable[Any]) -> Iterator[Any]:
        """Each input as the task's own type. One that the model cannot take is refused."""

    @abstractmethod
    def _results(self, examples: Iterator[Any], report: DataReport | None) -> Iterator[Result]: ...

    def _trial(self, samples: Sequence[Sample]) -> list[Any]:
        """Inputs that are made of these, on which `export` checks its result."""
        return [sample.text for sample in samples]

    def _decisions(self, result: Result) -> Iterable[Hashable]:
        """What a result says, with no scores. An export must say the same. For a number there are none."""
        return ()

    def _through(self, wrap: Callable[[Runtime], Runtime]) -> Self:
        """A copy that gets all its logits from what `wrap` makes of its runtime."""
        other = copy(self)
        other._runtime = wrap(self._runtime)
        return other

    def _all(self, inputs: Sequence[Any], **options: Any) -> list[Any]:
        """For `__call__`, which shows its progress."""
        with noting(self._NOUN) as note:
            for item in inputs:
                if share_if_unreadable(item, self._text_encoder):
                    note(UNREADABLE, name=text_in(item))
        with counting(len(inputs), self._NOUN) as on_progress:
            return list(self.predict(inputs, on_progress=on_progress, **options))


def reported(results: Iterable[Result], on_progress: OnProgress | None) -> Iterator[Result]:
    for done, result in enumerate(results, start=1):
        if on_progress:
            on_progress(done)
        yield result


def numbered(inputs: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """Each input that a program gives, with its location for messages."""
    # Going through one of these would give characters or keys.
    if isinstance(inputs, str | bytes | Mapping) or hasattr(inputs, "columns") or not isinstance(inputs, Iterable):
        raise InputError(
            f"`predict` takes an iterable of inputs, not one {type(inputs).__name__}. Give a list, a generator or one "
            "split of a dataset."
        )
    return (_checked(f"record {number}", as_json_value(item)) for number, item in enumerate(inputs, start=1))


def _checked(location: str, item: Any) -> tuple[str, Any]:
    require_short([item, getattr(item, "text", None), getattr(item, "passage", None)], location)
    return location, item


def is_many(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def texts_of(value: Any) -> list[str]:
    """One text or many, as a list."""
    texts = list(value) if is_many(value) else [value]
    if wrong := [type(text).__name__ for text in texts if not isinstance(text, str)]:
        raise InputError(f"a text is of type {wrong[0]}. Give each as a string.")
    return texts


def paired_texts(one: object, other: object, names: tuple[str, str]) -> list[tuple[str, str]]:
    """A single text goes with each of a list."""
    ones, others = texts_of(one), texts_of(other)
    if isinstance(one, str):
        ones *= len(others)
    elif isinstance(other, str):
        others *= len(ones)
    if len(ones) != len(others):
        raise InputError(f"there are {len(ones)} {names[0]} and {len(others)} {names[1]}. Give as many of each.")
    return list(zip(ones, others, strict=True))
