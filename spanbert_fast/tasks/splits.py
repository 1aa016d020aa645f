"""From a fine-tuning run's files to its training and dev examples."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

from spanbert_fast.data.order import shuffled
from spanbert_fast.data.paths import expand
from spanbert_fast.errors import InputError
from spanbert_fast.tasks.config import FinetuneConfig
from spanbert_fast.tasks.task import Example, Task


def read_splits(task: type[Task[Example, Any]], config: FinetuneConfig) -> tuple[list[Example], list[Example]]:
    def read(names: Sequence[str | Path], is_dev: bool) -> list[Example]:
        return task.read(config, [path for name in names for path in expand(name)], is_dev)

    train = _sample(read(config.train or (), False), config.max_examples, config.seed)
    if config.dev:
        dev = read(config.dev, True)
    else:
        train, dev = _hold_out(train, config.dev_share, config.seed, task.source_of)
    return train, _sample(dev, config.max_dev_examples, 0)  # Runs of any seed are scored on the same.


def _sample(examples: list[Example], most: int | None, seed: int) -> list[Example]:
    if most is None or most >= len(examples):
        return examples
    return [examples[number] for number in sorted(shuffled(len(examples), seed, 0, most))]


def _hold_out(
    examples: list[Example], share: float, seed: int, source_of: Callable[[Example], Hashable]
) -> tuple[list[Example], list[Example]]:
    if len(examples) < 2:
        raise InputError("one example cannot be split into training and dev data. Give more, or give --dev.")
    sources: Sequence[Hashable] = [source_of(example) for example in examples]
    if len(set(sources)) == 1:
        sources = range(len(examples))
    distinct = list(dict.fromkeys(sources))
    count = min(max(1, round(share * len(distinct))), len(distinct) - 1)
    held = set(_sample(distinct, count, seed))
    pairs = list(zip(examples, sources, strict=True))
    return [e for e, source in pairs if source not in held], [e for e, source in pairs if source in held]


def digest(examples: Sequence[object]) -> str:
    content = hashlib.sha256()
    for example in examples:
        content.update(ascii(example).encode())
    return f"{len(examples):,} examples ({content.hexdigest()[:12]})"
