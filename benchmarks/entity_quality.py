"""Our entity model against Transformers' token classifier: the same encoder, epochs, search and seeds.

    python -m benchmarks.entity_quality --train FILE --dev FILE --test FILE --epochs 30 --batch-size 8 --out DIR

The learning rate is chosen on dev with the first seed. The same command goes on where it stopped.
"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, stdev
from typing import Literal, TypeVar

import tyro

import spanbert_fast
from benchmarks import token_classifier
from spanbert_fast.formats.reading import documents_in

_Figure = TypeVar("_Figure")
System = Literal["ours", "transformers"]


def kept(path: Path, measure: Callable[[], _Figure]) -> _Figure:
    """A figure is measured once."""
    if not path.exists():
        figure = measure()
        path.write_text(json.dumps(figure))
    return json.loads(path.read_text())


def main(
    train: Path, dev: Path, out: Path, epochs: int, batch_size: int, test: Path | None = None,
    model: str = "google/bert_uncased_L-2_H-128_A-2", lrs: tuple[float, ...] = (1e-4, 3e-4, 1e-3), seeds: int = 3,
    systems: tuple[System, ...] = ("ours", "transformers"), val_every: int | None = None,
) -> None:  # fmt: skip
    """Print each system's F1 on dev and, if it is given, on test."""

    def folder(system: System, lr: float, seed: int) -> Path:
        return out / f"{system}-lr-{lr:g}-seed-{seed}"

    # Ours counts steps. With --val-every, the peer is scored as often, if each document is one line.
    steps = epochs * len(documents_in([train], "entities")) / batch_size
    validations = math.ceil(steps / val_every) if val_every else 10

    def on_dev(system: System, lr: float, seed: int) -> float:
        run = folder(system, lr, seed)
        settings: dict = {"lr": lr, "epochs": epochs, "batch_size": batch_size, "seed": seed}

        def measure() -> float:
            if system == "transformers":
                labelled, held_out = (documents_in([path], "entities") for path in (train, dev))
                return token_classifier.train(
                    model, labelled, held_out, run / "model", validations=validations, **settings
                )
            spanbert_fast.finetune(
                "entities", model=model, train=train, dev=dev, out=run, val_every=val_every, **settings
            )
            return json.loads((run / "model" / "dev-scores.json").read_text())["f1"]

        return kept(run / "dev.json", measure)

    def on_test(system: System, run: Path, gold: Path) -> float:
        def measure() -> float:
            documents = documents_in([gold], "entities")
            if system == "transformers":
                return token_classifier.f1_of(token_classifier.tag(run / "model", documents), documents)
            tagged = enumerate(spanbert_fast.EntityTagger.from_pretrained(run / "model").predict(documents))
            found = {(number, e.start, e.end, e.label) for number, result in tagged for e in result.entities or ()}
            return token_classifier.f1_of(found, documents)

        return kept(run / "test.json", measure)

    for system in systems:
        grid = {lr: on_dev(system, lr, 0) for lr in lrs}
        lr = max(grid, key=grid.__getitem__)
        scores = {"dev": [on_dev(system, lr, seed) for seed in range(seeds)]}
        if test:
            scores["test"] = [on_test(system, folder(system, lr, seed), test) for seed in range(seeds)]
        spread = {name: f"{fmean(f1s):.1f} ± {stdev(f1s):.1f}" for name, f1s in scores.items() if len(f1s) > 1}
        print(json.dumps({"system": system, "grid": grid, "lr": lr, "seeds": scores} | spread, ensure_ascii=False))


if __name__ == "__main__":
    tyro.cli(main)
