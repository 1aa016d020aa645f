"""What a coreference model gets wrong: its mentions, and each mention's link by the kind of mention.

python -m benchmarks.coref_errors GOLD PREDICTED
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import tyro

from spanbert_fast.documents.document import Document, WordClusters, WordSpan
from spanbert_fast.formats.coreference import read_annotated
from spanbert_fast.io.messages import aligned
from spanbert_fast.tasks.coref.scoring import paired, score

_PRONOUNS = {
    "I, you, we": "i me my mine myself you your yours yourself thou thee thy we us our ours ourselves",
    "he, she": "he him his himself she her hers herself",
    "it, they": "it its itself they them their theirs themselves there here",
}
_OUTCOMES = ("right", "wrong entity", "wrongly new", "wrongly linked", "missed")


def kind_of(document: Document, span: WordSpan) -> str:
    words = document.word_texts[span[0] : span[1] + 1]
    for kind, pronouns in _PRONOUNS.items():
        if " ".join(words).lower() in pronouns.split():
            return kind
    return "names" if words[0][0].isupper() and words[-1][0].isupper() else "descriptions"


def outcomes(key: WordClusters, response: WordClusters) -> Iterator[tuple[WordSpan, str]]:
    """A link is right if most of the earlier mentions in its cluster are of its own entity."""
    entity_of = {span: number for number, cluster in enumerate(key) for span in cluster}
    found = {span for cluster in response for span in cluster}
    yield from ((span, "missed") for span in entity_of.keys() - found)
    for cluster in response:
        earlier: Counter[int] = Counter()
        for span in sorted(entity_of.keys() & cluster):
            is_first = span == min(found.intersection(key[entity_of[span]]))
            if not earlier:
                yield span, "right" if is_first else "wrongly new"
            elif earlier[entity_of[span]] == max(earlier.values()):
                yield span, "right"
            else:
                yield span, "wrongly linked" if is_first else "wrong entity"
            earlier[entity_of[span]] += 1


def main(gold: Path, predicted: Path, /) -> None:
    """Print the counts, and the CoNLL F1 that right links between the same mentions would give."""
    documents = read_annotated([gold])
    pairs = paired(documents, read_annotated([predicted]))
    counts = Counter(
        (kind_of(document, span), outcome)
        for document, pair in zip(documents, pairs, strict=True)
        for span, outcome in outcomes(*pair)
    )
    kinds = [*_PRONOUNS, "names", "descriptions"]
    print(aligned([["", *_OUTCOMES], *([kind, *(counts[kind, outcome] for outcome in _OUTCOMES)] for kind in kinds)]))
    ideal = []
    for key, response in pairs:
        found = {span for cluster in response for span in cluster}
        right = [own for cluster in key if (own := [span for span in cluster if span in found])]
        ideal.append((key, right + [[span] for span in found.difference(*key)]))
    print(f"CoNLL F1 {score(pairs)['conll_f1']:.1f}; with right links, {score(ideal)['conll_f1']:.1f}")


if __name__ == "__main__":
    tyro.cli(main)
