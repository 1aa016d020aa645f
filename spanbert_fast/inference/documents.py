"""What the predictors share that take documents, and give them back with more marked in them."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from numbers import Real
from typing import Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.data.tokenised import Tokenised, tokenised
from spanbert_fast.documents.document import Document
from spanbert_fast.formats.reading import as_document
from spanbert_fast.inference.predictor import Predictor, is_many, numbered
from spanbert_fast.inference.runtime import Runtime, groups
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.sequence import SpannedText

_Part = TypeVar("_Part")
_BATCHES_IN_A_GROUP, _CHARACTERS_FOR_A_TOKEN = 8, 4


class DocumentPredictor(Predictor[Document]):
    _NOUN = "document"
    _reads_marks = False
    """Whether it uses what is marked in its inputs. If not, no error in that stops it."""

    @overload
    def __call__(self, text: str | Document | dict[str, Any]) -> Document: ...
    @overload
    def __call__(self, text: Iterable[Any]) -> list[Document]: ...

    def __call__(self, text: Any) -> Document | list[Document]:
        """Give a text, a `Document` or a dict with a `text`, and get a `Document`. A list of them gives a list."""
        return self._all(list(text)) if is_many(text) and not hasattr(text, "columns") else self._all([text])[0]

    def _examples(self, inputs: Iterable[Any]) -> Iterator[Document]:
        return (as_document(item, location, self._reads_marks) for location, item in numbered(inputs))


class WindowedPredictor(DocumentPredictor, Generic[_Part]):
    """Runs the windows of many short documents together, and those of a long one a few at a time."""

    def __init__(
        self, _runtime: Runtime, _encoder: TextEncoder, _by_character: bool = False, _language: str = "en"
    ) -> None:
        self._runtime, self._text_encoder, self._by_character = _runtime, _encoder, _by_character
        self._language = _language

    @abstractmethod
    def _parts(self, text: Tokenised) -> Iterator[tuple[SpannedText, _Part]]:
        """Each window's sequence, with what is needed to read its logits."""

    @abstractmethod
    def _marked(self, text: Tokenised, results: Iterator[tuple[_Part, NDArray[np.float32]]]) -> Document: ...

    def _results(self, examples: Iterator[Document], report: DataReport | None) -> Iterator[Document]:
        tokens = self._runtime.batch_tokens * _BATCHES_IN_A_GROUP
        for group in groups(examples, _size_of, tokens * _CHARACTERS_FOR_A_TOKEN):
            texts = tokenised(group, self._text_encoder, self._by_character, self._language)
            by_text = groupby(self._logits(texts, tokens), key=lambda result: result[0])
            upcoming, results = next(by_text, (-1, iter(())))
            for number, text in enumerate(texts):
                if number == upcoming:
                    yield self._marked(text, (result[1:] for result in results))
                    upcoming, results = next(by_text, (-1, iter(())))
                else:  # It has no window.
                    yield self._marked(text, iter(()))

    def _logits(self, texts: Sequence[Tokenised], tokens: int) -> Iterator[tuple[int, _Part, NDArray[np.float32]]]:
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
