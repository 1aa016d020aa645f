"""What the memory of entities loses, measured with no new labels.

    python -m benchmarks.coref_memory MODEL GOLD

The documents are read whole, and in small windows. Then they are cut into chapters, which are dealt out in turn into
one book: each story is absent while all the others go on, and its people must not be taken for theirs.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tyro

from spanbert_fast import CoreferenceResolver
from spanbert_fast.documents.document import Document
from spanbert_fast.documents.words import from_words, word_clusters
from spanbert_fast.formats.coreference import read_annotated
from spanbert_fast.tasks.coref.scoring import score


def book_of(documents: Sequence[Document], chapters: int) -> Document:
    sentences: list[Sequence[str]] = []
    all_positions: list[list[int]] = [[] for _ in documents]
    words = 0
    for chapter in range(chapters):
        for document, positions in zip(documents, all_positions, strict=True):
            for number in np.array_split(np.arange(len(document.sentence_words)), chapters)[chapter]:
                sentences.append(document.sentence_words[number])
                positions += range(words, words := words + len(sentences[-1]))
    clusters = [
        [(positions[first], positions[last]) for first, last in cluster]
        for document, positions in zip(documents, all_positions, strict=True)
        for cluster in word_clusters(document.clusters)
    ]
    return from_words(id="book", sentences=sentences, clusters=clusters)


def conll_f1(model: Path, documents: Sequence[Document], window: int | None) -> float:
    found = CoreferenceResolver.from_pretrained(model, window=window).predict(documents)
    return score(zip((word_clusters(gold.clusters) for gold in documents), map(word_clusters, found), strict=True))[
        "conll_f1"
    ]


def main(model: Path, gold: Path, /, window: int = 512, chapters: int = 4) -> None:
    """Print the CoNLL F1 of each way of reading."""
    documents = read_annotated([gold])
    ways = {
        "whole": (documents, 10**6),
        "small windows": (documents, window),
        "one book": ([book_of(documents, chapters)], None),
    }
    print(json.dumps({name: conll_f1(model, *way) for name, way in ways.items()}))


if __name__ == "__main__":
    tyro.cli(main)
