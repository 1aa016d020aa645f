"""Which windows share the most with a question, by BM25 on the model's own tokens, and so in any language.

What is ranked is stretches of a passage, a quarter of a window long: they are the same for every question, and a
question's words tell more where they stand close together. A stretch is then read in the window centred on it.
"""

import logging
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.tasks.qa.encoding import PassageTokens, Window, WindowCutter

_STRETCH = 128  # Tokens.
_K1, _B = 0.9, 0.4  # BM25's usual settings for passages.


class Ranker:
    def __init__(self, passages: Sequence[PassageTokens], cutter: WindowCutter) -> None:
        """At least one passage has a token."""
        self._encoder, self._size = cutter.text_encoder, max(1, min(_STRETCH, cutter.least_room // 2))
        stretches = [(n, first) for n, (ids, _) in enumerate(passages) for first in range(0, len(ids), self._size)]
        self._stretches = np.array(stretches)
        ids = np.concatenate([passage.ids for passage in passages])
        distinct, self._spellings = np.unique(ids), dict[str, int]()
        numbers = np.zeros(distinct[-1] + 1, np.int32)
        spellings = self._encoder.spellings(distinct)
        numbers[distinct] = [self._spellings.setdefault(spelling, len(self._spellings)) for spelling in spellings]
        own = [self._terms_of(numbers[passages[n].ids[first : first + self._size]]) for n, first in stretches]
        self._terms = np.unique(np.concatenate(own))
        documents = [np.searchsorted(self._terms, terms).astype(np.int32).data for terms in own]
        del own
        self._bm25 = _library().BM25(_K1, _B)
        vocabulary = {term: term for term in range(len(self._terms))}
        self._bm25.index((documents, vocabulary), create_empty_token=False, show_progress=False)

    def _terms_of(self, spellings: NDArray[np.integer]) -> NDArray[np.int64]:
        """Tokens, and pairs of them, which stand for words where a word has several tokens, as in Chinese."""
        numbers = spellings.astype(np.int64)
        return np.concatenate([numbers, (numbers[:-1] + 1 << 32) + numbers[1:]])

    def windows(
        self, question: NDArray[np.int32], windows_of: Callable[[int], Sequence[Window]]
    ) -> Iterator[tuple[int, Window]]:
        """Each with its passage's number, the likeliest first. Each shows a stretch that none before it does."""
        unknown = len(self._spellings)
        terms = self._terms_of(np.array([self._spellings.get(s, unknown) for s in self._encoder.spellings(question)]))
        places = np.searchsorted(self._terms, terms).clip(max=len(self._terms) - 1)
        scores = self._bm25.get_scores_from_ids(np.unique(places[self._terms[places] == terms]))
        seen: dict[int, tuple[Sequence[Window], list[Window]]] = {}
        for stretch in np.argsort(-scores, kind="stable"):
            number, first = self._stretches[stretch].tolist()
            if number not in seen:
                seen[number] = windows_of(number), []
            windows, taken = seen[number]
            end = min(first + self._size, windows[-1].end)
            if any(window.first <= first and end <= window.end for window in taken):
                continue
            # With a long step between windows, a stretch may need two.
            for position in ((first + end) // 2, first, end - 1):
                window = _centred_on(position, windows)
                is_shown = position != (first + end) // 2 and any(w.first <= position < w.end for w in taken)
                if not is_shown and all(window is not other for other in taken):
                    taken.append(window)
                    yield number, window


def _centred_on(position: int, windows: Sequence[Window]) -> Window:
    after = bisect_left(windows, 2 * position, key=lambda window: window.first + window.end)
    return max(windows[max(0, after - 1) : after + 1], key=lambda w: min(position - w.first, w.end - 1 - position))


@cache
def _library() -> Any:
    """It starts JAX if that is installed, which would take most of a GPU's memory. And it logs each index."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import bm25s

    logging.getLogger("bm25s").setLevel(logging.WARNING)
    return bm25s
