"""Relations on whole documents against one pass for each pair, on the same predicted entities and the same pairs.

    python -m benchmarks.relation_quality --train DIR --dev DIR --test DIR --entities MODEL --out DIR

The peer is our own single-pair form, which sees a pair's sentences. Each system gets the learning rate and the
threshold that are best on dev. The same command goes on where it stopped.
"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tyro

import spanbert_fast
from benchmarks.entity_quality import kept
from spanbert_fast.data.tokenised import tokenised
from spanbert_fast.documents.document import Document, Relation
from spanbert_fast.formats.reading import documents_in
from spanbert_fast.model.opening import load_model
from spanbert_fast.tasks.relation.document_encoding import PairRules, windows_with_pairs
from spanbert_fast.tasks.relation.scoring import score_documents

_NONE, _THRESHOLDS = "no_relation", (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
Finder = Callable[[Sequence[Document]], list[Document]]


class Pairs:
    """The candidates of the whole-document form, as records of the single-pair form."""

    def __init__(self, model: str, train: Sequence[Document]) -> None:
        self._encoder = load_model(model, None).text_encoder()
        self._rules = PairRules.of(tokenised(train, self._encoder), None, 254)

    def __call__(self, document: Document) -> Iterator[dict[str, Any]]:
        [text], entities = tokenised([document], self._encoder), document.entities or ()
        labels = {(relation.subject, relation.object): relation.label for relation in document.relations or ()}
        sentences = text.sentences[
            text.covering([(entity.start, entity.end) for entity in entities]).clip(0, len(text) - 1)
        ]
        for _, pairs in windows_with_pairs(text, self._rules, self._encoder.template, 256):
            for ends in map(tuple, pairs.tolist()):
                own = sentences[list(ends)]
                first, end = text.sentences.searchsorted([own.min(), own.max() + 1])
                start = min(int(text.starts[first]), *(entities[number].start for number in ends))
                stop = max(int(text.ends[end - 1]), *(entities[number].end for number in ends))
                record = {"text": document.text[start:stop], "relation": labels.get(ends, _NONE), "ends": ends}
                for role, entity in zip(("subject", "object"), map(entities.__getitem__, ends), strict=True):
                    record |= {role: [entity.start - start, entity.end - start], f"{role}_type": entity.label}
                if record["subject"][1] <= record["object"][0] or record["object"][1] <= record["subject"][0]:
                    yield record


def pair_by_pair(model: Path, pairs: Pairs) -> Finder:
    extractor = spanbert_fast.RelationExtractor.from_pretrained(model)

    def find(documents: Sequence[Document]) -> list[Document]:
        all_records = [list(pairs(document)) for document in documents]
        results, found = extractor.predict(record for records in all_records for record in records), []
        for document, records in zip(documents, all_records, strict=True):
            best = (
                next(x for x in result.probabilities.items() if x[0] != _NONE)
                for result in islice(results, len(records))
            )
            relations = [Relation(*record["ends"], *label) for record, label in zip(records, best, strict=True)]  # type: ignore[call-arg]
            found.append(replace(document, relations=relations))
        return found

    return find


def f1_at(threshold: float, gold: Sequence[Document], found: Sequence[Document]) -> float:
    likely = [replace(d, relations=[r for r in d.relations or () if (r.score or 0) >= threshold]) for d in found]
    return score_documents(gold, likely)["f1"]


def main(
    train: Path, dev: Path, entities: Path, out: Path, test: Path | None = None,
    model: str = "google/bert_uncased_L-2_H-128_A-2", lrs: tuple[float, ...] = (1e-4, 3e-4, 1e-3), seeds: int = 3,
    systems: tuple[Literal["documents", "masks", "markers"], ...] = ("documents", "masks"), pair_epochs: float = 3,
) -> None:  # fmt: skip
    """Print each system's strict F1 on the entities that the model --entities finds, and its seconds on test."""
    documents, tagger = documents_in([train], "relations"), spanbert_fast.EntityTagger.from_pretrained(entities)
    pairs, gold = Pairs(model, documents), {path: documents_in([path], "relations") for path in (dev, test) if path}
    tagged = {path: tagger(labelled) for path, labelled in gold.items()}

    def finder(system: str, lr: float, seed: int) -> Finder:
        run = partial(spanbert_fast.finetune, "relation", model=model, lr=lr, seed=seed, out=folder(system, lr, seed))
        if system == "documents":
            return spanbert_fast.Extractor.from_pretrained(relations=run(train=train, dev=dev), relation_threshold=0.1)
        rows, dev_rows = ([row for document in split for row in pairs(document)] for split in (documents, gold[dev]))
        settings = {
            "entities": system,
            "epochs": pair_epochs,
            "batch_size": 64,
            "max_dev_examples": 8000,
            "save_every": 5000,
        }
        return pair_by_pair(run(train=rows, dev=dev_rows, **settings), pairs)

    def folder(system: str, lr: float, seed: int) -> Path:
        return out / f"{system}-lr-{lr:g}-seed-{seed}"

    def on_dev(system: str, lr: float, seed: int) -> dict[str, float]:
        def measure() -> dict[str, float]:
            found = finder(system, lr, seed)(tagged[dev])
            f1, threshold = max((f1_at(threshold, gold[dev], found), threshold) for threshold in _THRESHOLDS)
            return {"dev": f1, "threshold": threshold}

        return kept(folder(system, lr, seed) / "dev.json", measure)

    def on_test(system: str, lr: float, seed: int, split: Path) -> dict[str, float]:
        def measure() -> dict[str, float]:
            find, threshold, start = (
                finder(system, lr, seed),
                on_dev(system, lr, seed)["threshold"],
                time.perf_counter(),
            )
            found = find(tagged[split])
            seconds = time.perf_counter() - start
            return {"test": f1_at(threshold, gold[split], found), "seconds": seconds}

        return kept(folder(system, lr, seed) / "test.json", measure)

    for system in systems:
        grid = {lr: on_dev(system, lr, 0)["dev"] for lr in lrs}
        lr = max(grid, key=grid.__getitem__)
        runs = [on_dev(system, lr, seed) | (on_test(system, lr, seed, test) if test else {}) for seed in range(seeds)]
        means = {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
        print(json.dumps({"system": system, "grid": grid, "lr": lr, "seeds": runs, "means": means}))


if __name__ == "__main__":
    tyro.cli(main)
