"""Telling the texts that nobody has labelled from those that have no entity. Many tools export both alike."""

import re
from collections import Counter
from collections.abc import Sequence

from spanbert_fast.data.offsets import cuts_a_word
from spanbert_fast.documents.document import Document

_SAMPLE, _CHARACTERS = 300, 5000
_ENOUGH = 10  # Where so many are expected, to find none is no accident.
_RELIABLE, _AS_COMMON, _HARDLY_ANY = 0.8, 0.4, 0.03
_DENSE = 2  # If the texts with any entity have this many on average, chance leaves only a fifth of all with none.


def are_unopened(labelled: Sequence[Document], empty: Sequence[Document]) -> list[bool]:
    """For each `empty` text: whether the `labelled` ones, which have entities, make its having none implausible."""
    if not labelled or not empty:
        return [False] * len(empty)
    entities = sum(len(document.entities or ()) for document in labelled)
    expected, found = _known_terms(_sample(labelled), _sample(empty))
    # Terms that are marked elsewhere are the best evidence, either way.
    if expected >= _ENOUGH and found >= _AS_COMMON * expected:
        return [True] * len(empty)
    if expected >= _ENOUGH / 2 and found <= _HARDLY_ANY * expected:
        return [False] * len(empty)
    are_too_many = len(empty) > max(_ENOUGH, len(labelled)) and entities >= _DENSE * len(labelled)
    density = entities / sum(len(document.text) for document in labelled)
    return [are_too_many or density * len(document.text) >= 2 * _ENOUGH for document in empty]


def _sample(documents: Sequence[Document]) -> Sequence[Document]:
    return documents[:: -(-len(documents) // _SAMPLE)]


def _known_terms(labelled: Sequence[Document], empty: Sequence[Document]) -> tuple[float, int]:
    """How often the empty texts should have the terms that are nearly always marked, and how often they do."""
    marked = [Counter(e.text for e in document.entities or () if e.end <= _CHARACTERS) for document in labelled]
    times_marked = Counter(term for terms in marked for term in terms.elements())
    if not times_marked:
        return 0, 0
    commonest = [term for term, _ in times_marked.most_common(1000)]
    pattern = re.compile("|".join(map(re.escape, sorted(commonest, key=len, reverse=True))))

    def terms_in(documents: Sequence[Document]) -> Counter[str]:
        texts = (document.text[:_CHARACTERS] for document in documents)
        return Counter(m[0] for text in texts for m in pattern.finditer(text) if not cuts_a_word(text, m.span()))

    def length(documents: Sequence[Document]) -> int:
        return sum(min(len(document.text), _CHARACTERS) for document in documents)

    reliable = {term for term, times in terms_in(labelled).items() if times_marked[term] >= _RELIABLE * times}
    # A new text has known terms as often as a labelled one has terms that another has too.
    shared = sum(n for terms in marked for term, n in terms.items() if term in reliable and times_marked[term] > n)
    found = sum(times for term, times in terms_in(empty).items() if term in reliable)
    return shared * length(empty) / length(labelled), found
