"""Telling the texts that nobody has labelled from those that have no entity. Many tools export both alike."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from spanbert_fast.documents.document import Document
from spanbert_fast.documents.offsets import cuts_a_word
from spanbert_fast.io.errors import InputError

_SAMPLE, _CHARACTERS = 300, 5000
_ENOUGH = 10  # Where so many are expected, to find none is no accident.
_RELIABLE, _HARDLY_ANY = 0.8, 0.03
_DENSE = 2  # If the texts with any entity have this many on average, chance leaves only a fifth of all with none.
_LONG_RUN, _UNLIKELY = 0.2, 1e-6
_CAPITALISED = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")


def unopened_among(documents: Sequence[Document], empty: Sequence[Document]) -> list[Document]:
    """Those of the `empty` texts whose having no entity the other `documents` make implausible."""
    labelled = [document for document in documents if document.entities]
    if not labelled or not empty:
        return []
    if run := _unlikely_run(documents, empty):
        in_run = set(map(id, run))
        rest = [document for document in empty if id(document) not in in_run]
        verdict = _have_entities(labelled, run)
        if verdict is None and len(_implausible(labelled, run)) < len(run):
            raise InputError(
                f"{run[0].place}: from here, {len(run):,} texts in a row have no entity, as if nobody had opened "
                "them. Pass --empty-texts unlabelled to pass over the texts with none, or --empty-texts negative if "
                "they truly have none."
            )
        return ([] if verdict is False else run) + _implausible(labelled, rest)
    return _implausible(labelled, empty)


def _implausible(labelled: Sequence[Document], empty: Sequence[Document]) -> list[Document]:
    if empty and (verdict := _have_entities(labelled, empty)) is not None:
        return list(empty) if verdict else []
    entities = sum(len(document.entities or ()) for document in labelled)
    are_too_many = len(empty) > max(_ENOUGH, len(labelled)) and entities >= _DENSE * len(labelled)
    density = entities / sum(len(document.text) for document in labelled)
    return [document for document in empty if are_too_many or density * len(document.text) >= 2 * _ENOUGH]


def _unlikely_run(documents: Sequence[Document], empty: Sequence[Document]) -> list[Document]:
    """The longest run of empty texts, if chance would not give it. People label from the top, and stop."""
    are_empty = set(map(id, empty))
    runs = (list(run) for is_empty, run in groupby(documents, lambda d: id(d) in are_empty) if is_empty)
    run = max(runs, key=len)
    share_elsewhere = (len(empty) - len(run) + 1) / (len(documents) - len(run) + 2)
    is_long = len(run) >= max(_ENOUGH, _LONG_RUN * len(documents))
    return run if is_long and len(documents) * share_elsewhere ** len(run) < _UNLIKELY else []


def _have_entities(labelled: Sequence[Document], empty: Sequence[Document]) -> bool | None:
    """By words that are nearly always marked in the labelled texts. None if those do not tell."""
    labelled, empty = _sample(labelled), _sample(empty)
    scale = _length(empty) / _length(labelled)
    for count, as_common in ((_known_terms, 0.4), (_capitalised_words, 0.7)):  # The second is the weaker sign.
        in_labelled, found = count(labelled, empty)
        expected = scale * in_labelled
        if expected >= _ENOUGH and found >= as_common * expected:
            return True
        if expected >= _ENOUGH / 2 and found <= _HARDLY_ANY * expected:
            return False
    return None


def _sample(documents: Sequence[Document]) -> Sequence[Document]:
    return documents[:: -(-len(documents) // _SAMPLE)]


def _length(documents: Sequence[Document]) -> int:
    return sum(min(len(document.text), _CHARACTERS) for document in documents)


def _known_terms(labelled: Sequence[Document], empty: Sequence[Document]) -> tuple[int, int]:
    """How often each side has the terms that are nearly always marked."""
    marked = [Counter(e.text for e in document.entities or () if e.end <= _CHARACTERS) for document in labelled]
    times_marked = Counter(term for terms in marked for term in terms.elements())
    if not times_marked:
        return 0, 0
    commonest = [term for term, _ in times_marked.most_common(1000)]
    pattern = re.compile("|".join(map(re.escape, sorted(commonest, key=len, reverse=True))))

    def terms_in(documents: Sequence[Document]) -> Counter[str]:
        texts = (document.text[:_CHARACTERS] for document in documents)
        return Counter(m[0] for text in texts for m in pattern.finditer(text) if not cuts_a_word(text, m.span()))

    reliable = {term for term, times in terms_in(labelled).items() if times_marked[term] >= _RELIABLE * times}
    # A new text has known terms as often as a labelled one has terms that another has too.
    shared = sum(n for terms in marked for term, n in terms.items() if term in reliable and times_marked[term] > n)
    return shared, sum(times for term, times in terms_in(empty).items() if term in reliable)


def _capitalised_words(labelled: Sequence[Document], empty: Sequence[Document]) -> tuple[int, int]:
    """How often each side has one inside a sentence, if those are nearly always marked."""
    are_marked = [
        any(entity.start <= word.start() < entity.end for entity in document.entities or ())
        for document in labelled
        for word in _CAPITALISED.finditer(document.text, 0, _CHARACTERS)
    ]
    if sum(are_marked) < _RELIABLE * len(are_marked):
        return 0, 0
    return len(are_marked), sum(len(_CAPITALISED.findall(document.text, 0, _CHARACTERS)) for document in empty)
