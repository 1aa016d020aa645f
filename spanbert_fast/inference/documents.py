"""What the predictors share that take documents, and give them back with more marked in them."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from numbers import Real
from typing import Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.documents.document import Document
from spanbert_fast.documents.reading import as_document
from spanbert_fast.documents.tokenised import Tokenised, tokenised
from spanbert_fast.inference.batching import groups
from spanbert_fast.inference.predictor import OnProgress, Predictor, is_many, placed
from spanbert_fast.inference.runtime import Runtime
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.sequence import SpannedText

_Part = TypeVar("_Part")
_BATCHES_IN_A_GROUP, _CHARACTERS_FOR_A_TOKEN = 8, 4


class DocumentPredictor(Predictor[Document]):
    _NOUN = "document"
    _reads_marks = False
    """Whether it uses what is marked in its inputs. If not, no fault in that stops it."""

    @overload
    def __call__(self, text: str | Document | dict[str, Any]) -> Document: ...
    @overload
    def __call__(self, text: Iterable[Any]) -> list[Document]: ...

    def __call__(self, text: Any) -> Document | list[Document]:
        """Give a text, a `Document` or a dict with a `text`, and get a `Document`. A list of them gives a list."""
        return self._all(list(text)) if is_many(text) and not hasattr(text, "columns") else self._all([text])[0]

    def check(self, inputs: Iterable[Any]) -> int:
        return sum(1 for _ in self._documents_in(inputs))

    def _documents_in(self, inputs: Iterable[Any]) -> Iterator[Document]:
        return (as_document(item, place, self._reads_marks) for place, item in placed(inputs))


class WindowedPredictor(DocumentPredictor, Generic[_Part]):
    """Runs the windows of many short documents together, and those of a long one a few at a time."""

    def __init__(
        self, _runtime: Runtime, _encoder: TextEncoder, _by_character: bool = False, _language: str = "en"
    ) -> None:
        self._runtime, self._encoder, self._by_character = _runtime, _encoder, _by_character
        self._language = _language

    @property
    def _text_encoder(self) -> TextEncoder:
        return self._encoder

    @abstractmethod
    def _parts(self, text: Tokenised) -> Iterator[tuple[SpannedText, _Part]]:
        """Each window's sequence, with what is needed to read its logits."""

    @abstractmethod
    def _marked(self, text: Tokenised, results: Iterator[tuple[_Part, NDArray[np.float32]]]) -> Document: ...

    def predict(self, inputs: Iterable[Any], *, on_progress: OnProgress | None = None) -> Iterator[Document]:
        """Yield a `Document` for each input, in order. They are read a group at a time, so any number will do."""
        done, tokens = 0, self._runtime.batch_tokens * _BATCHES_IN_A_GROUP
        for group in groups(self._documents_in(inputs), _size_of, tokens * _CHARACTERS_FOR_A_TOKEN):
            texts = tokenised(group, self._encoder, self._by_character, self._language)
            by_text = groupby(self._results(texts, tokens), key=lambda result: result[0])
            number, results = next(by_text, (-1, iter(())))
            for place, text in enumerate(texts):  # Some have no window.
                yield self._marked(text, (result[1:] for result in (results if place == number else ())))
                if place == number:
                    number, results = next(by_text, (-1, iter(())))
                done += 1
                if on_progress:
                    on_progress(done)

    def _results(self, texts: Sequence[Tokenised], tokens: int) -> Iterator[tuple[int, _Part, NDArray[np.float32]]]:
        parts = ((number, *part) for number, text in enumerate(texts) for part in self._parts(text))
        for group in groups(parts, lambda part: len(part[1]), 2 * tokens):
            all_logits = self._runtime.logits([sequence for _, sequence, _ in group])
            yield from ((number, part, logits) for (number, _, part), logits in zip(group, all_logits, strict=True))


def checked_threshold(threshold: float | None, default: float) -> float:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise InputError(f"a threshold is {threshold!r}, but it must be a probability, from 0 to 1.")
    return default if threshold is None else threshold


def _size_of(document: Document) -> int:
    return len(document.text) + 2 * _CHARACTERS_FOR_A_TOKEN
