"""From a fine-tuning run's files to its training and dev examples."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from spanbert_fast.data.order import shuffled
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.inference.unknown_text import HINT, text_in, unknown_share
from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.sources import sources_of
from spanbert_fast.model.saved import SavedModel
from spanbert_fast.tasks.config import FinetuneConfig
from spanbert_fast.tasks.defaults import Statistics
from spanbert_fast.tasks.label_prediction import Example
from spanbert_fast.tasks.partial_labels import Kept
from spanbert_fast.tasks.training import Training

_SAMPLE, _TOKENS_OF_A_TEXT = 2000, 16384
_TOO_MUCH_UNKNOWN, _LEAST_LEFT = 0.2, 0.2


class Splits(NamedTuple):
    train: list[Any]
    dev: list[Any]
    """Empty until some are held out, if there is no --dev."""
    dev_is_train: bool = False


def read_examples(kind: type[Training[Any]], config: FinetuneConfig, report: DataReport) -> tuple[list[Any], list[Any]]:
    train, dev = [], []
    if config.train:
        train = kind.read(config, sources_of(config.train), False, report)
        report.close_stage("--train", kind.counts(train))
    if config.dev:
        dev = kind.read(config, sources_of(config.dev), True, report)
        report.close_stage("--dev", kind.counts(dev))
    return train, dev


def without_overlap(
    kind: type[Training[Any]],
    train: list[Any],
    dev: list[Any],
    config: FinetuneConfig,
    start: SavedModel,
    report: DataReport,
    resumed: Path | None = None,
) -> Splits:
    """It also settles the labels' spelling, and what the examples are labelled for.

    In the folder of a `resumed` run, `start` is a checkpoint, which has the new labels too.
    """
    both = kind.with_one_spelling([*train, *dev], start, report)
    train, dev = both[: len(train)], both[len(train) :]
    if kind.PARTIAL:
        old = Kept.read(resumed).labels if resumed else kind.PARTIAL.old_labels(config, start)
        train, dev = kind.PARTIAL.opened(train, dev, config, old, report)

    in_dev = set(map(kind.input_of, dev))
    others = [example for example in train if kind.input_of(example) not in in_dev]
    if len(others) < _LEAST_LEFT * len(train):  # The two are the same data, but for a few examples.
        others = []
    with noting("training example", report) as note:
        for example in train if others else ():
            if kind.input_of(example) in in_dev:
                note("it is in the dev data too, and so is not trained on", example.place)
    return Splits(_sample(others or train, config.max_examples, config.seed), dev, dev_is_train=not others)


def statistics_of(kind: type[Training[Example]], examples: list[Example], encoder: TextEncoder) -> Statistics:
    sample = _sample(examples, _SAMPLE, 0)
    texts = list(map(text_in, sample))
    distinct = list(dict.fromkeys(texts))[: _SAMPLE if sum(map(len, texts)) < 5e6 else _SAMPLE // 10]
    spans = [span for example in sample for span in kind.spans_of(example)]
    return Statistics(
        examples=len(examples),
        labels=labels_in(kind, examples),
        text_lengths=list(map(len, encoder.ids(distinct, _TOKENS_OF_A_TEXT))),
        span_lengths=list(map(len, encoder.ids([f" {span}" for span in spans]))),
    )


def labels_in(kind: type[Training[Example]], examples: Sequence[Example]) -> int:
    return list(kind.counts(examples).values())[-1]


def require_readable(examples: list[Any], encoder: TextEncoder, model: object) -> None:
    texts = list(map(text_in, _sample(examples, _SAMPLE // 10, 0)))
    if (share := unknown_share(texts, encoder)) > _TOO_MUCH_UNKNOWN:
        raise InputError(
            f"{examples[0].place}: {share:.0%} of this and the other training texts is unknown to the vocabulary of "
            f"{model}, so it cannot read them. {HINT}"
        )


def with_dev(kind: type[Training[Any]], splits: Splits, config: FinetuneConfig) -> Splits:
    """With no --dev and no share to hold out, a model is scored on what it is trained on."""
    train, dev, dev_is_train = splits
    if not dev and config.dev_share:
        train, dev = _hold_out(train, config.dev_share, config.seed, kind.text_of)
    elif not dev:
        dev, dev_is_train = _sample(train, _SAMPLE, 0), True
    return Splits(train, _sample(dev, config.max_dev_examples, 0), dev_is_train)  # The same for any seed.


def _sample(examples: list[Example], most: int | None, seed: int) -> list[Example]:
    if most is None or most >= len(examples):
        return examples
    return [examples[number] for number in sorted(shuffled(len(examples), seed, 0, most))]


def _hold_out(
    examples: list[Example], share: float, seed: int, text_of: Callable[[Example], Hashable]
) -> tuple[list[Example], list[Example]]:
    if len(examples) < 2:
        raise InputError("one example cannot be split into training and dev data. Give more, or give --dev.")
    texts: Sequence[Hashable] = [text_of(example) for example in examples]
    if len(set(texts)) == 1:
        texts = range(len(examples))
    distinct = list(dict.fromkeys(texts))
    count = min(max(1, round(share * len(distinct))), len(distinct) - 1)
    held = set(_sample(distinct, count, seed))
    train: list[Example] = []
    dev: list[Example] = []
    for example, text in zip(examples, texts, strict=True):
        (dev if text in held else train).append(example)
    return train, dev
