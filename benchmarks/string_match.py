"""A baseline for coreference: a model's own mentions, linked only where their words are the same.

python -m benchmarks.string_match GOLD PREDICTED
"""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import tyro

from spanbert_fast.documents.document import Document
from spanbert_fast.documents.words import mentions_in, word_clusters
from spanbert_fast.formats.coreference import read_annotated
from spanbert_fast.tasks.coref.scoring import paired, score


def relinked(document: Document) -> Document:
    clusters = defaultdict(list)
    for first, last in (mention for cluster in word_clusters(document.clusters) for mention in cluster):
        clusters[" ".join(document.word_texts[first : last + 1]).lower()].append((first, last))
    return replace(document, clusters=mentions_in(document, clusters.values()))


def main(gold: Path, predicted: Path, /) -> None:
    annotated = read_annotated([gold])
    documents = [relinked(document) for document in read_annotated([predicted])]
    print(json.dumps(score(paired(annotated, documents))))


if __name__ == "__main__":
    tyro.cli(main)
