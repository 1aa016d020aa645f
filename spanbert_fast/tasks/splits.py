"""From a fine-tuning run's files to its training and dev examples."""

from collections.abc import Callable, Hashable, Sequence

from spanbert_fast.data.order import shuffled
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.sources import sources_of
from spanbert_fast.tasks.config import FinetuneConfig
from spanbert_fast.tasks.task import Example
from spanbert_fast.tasks.training import Training


def read_splits(
    kind: type[Training[Example]], config: FinetuneConfig, corrects: bool = True
) -> tuple[list[Example], list[Example]]:
    train = kind.read(config, sources_of(config.train or ()), False, corrects)
    train = _sample(train, config.max_examples, config.seed)
    if config.dev:
        dev = kind.read(config, sources_of(config.dev), True, corrects)
    else:
        train, dev = _hold_out(train, config.dev_share, config.seed, kind.text_of)
    return train, _sample(dev, config.max_dev_examples, 0)  # Runs of any seed are scored on the same.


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
