"""Which texts are most worth labelling: those that a model is unsure of, and that are unlike each other."""

import heapq
from collections import Counter
from collections.abc import Iterable

from spanbert_fast.documents.splitting import word_offsets
from spanbert_fast.formats.labelling_tools import Suggestion

_SMALLEST_POOL, _POOL_FOR_A_TEXT = 5000, 10
_WORDS_TO_OPEN_A_TEXT = 10  # Labelling costs time for each text, and not only for each word.
_MOST_WEIGHT = 3


def most_worth_labelling(suggestions: Iterable[Suggestion], count: int) -> list[Suggestion]:
    """Each next text has the most doubt for its length, in words that no earlier pick has.

    A word weighs more if many texts are in doubt of it. Only a pool of the most doubtful texts is held in memory.
    """
    pool = _pool(suggestions, max(_SMALLEST_POOL, _POOL_FOR_A_TEXT * count))
    frequency = Counter(word for suggestion, _ in pool for word in suggestion.doubts)
    weights = {word: min(times**0.5, _MOST_WEIGHT) for word, times in frequency.items()}

    def gain(number: int) -> float:
        suggestion, cost = pool[number]
        return sum(value * weights[word] for word, value in suggestion.doubts.items()) / cost

    # A gain can only fall, so a text whose gain is up to date and still the highest is the best.
    waiting, picked = sorted((-gain(number), number) for number in range(len(pool))), list[Suggestion]()
    while waiting and len(picked) < count:
        earlier, number = heapq.heappop(waiting)
        if (now := -gain(number)) > earlier:
            heapq.heappush(waiting, (now, number))
        else:
            picked.append(pool[number][0])
            weights |= dict.fromkeys(picked[-1].doubts, 0)
    return picked


def _pool(suggestions: Iterable[Suggestion], size: int) -> list[tuple[Suggestion, int]]:
    """Each with its cost, the most doubtful first. A text that is there several times is in it once."""
    heap: list[tuple[float, int, tuple[str, str | None], Suggestion, int]] = []
    texts = set()
    for number, suggestion in enumerate(suggestions):
        key = " ".join(suggestion.document.text.split()), suggestion.pair
        if key[0] and key not in texts:
            texts.add(key)
            cost = len(word_offsets(f"{key[0]} {key[1] or ''}")) + _WORDS_TO_OPEN_A_TEXT
            heapq.heappush(heap, (sum(suggestion.doubts.values()) / cost, -number, key, suggestion, cost))
            if len(heap) > size:
                texts.remove(heapq.heappop(heap)[2])
    return [(suggestion, cost) for *_, suggestion, cost in sorted(heap, reverse=True)]
