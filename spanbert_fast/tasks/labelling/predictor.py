"""Predicting a label for each of a stream of examples."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.inference.batching import groups
from spanbert_fast.inference.runtime import Runtime
from spanbert_fast.io.messages import Tally
from spanbert_fast.tasks.labelling.encoding import ExampleEncoder
from spanbert_fast.tasks.task import Example

# A long text counts as several examples, so that a group of whole files stays small.
_CHARACTERS_FOR_AN_EXAMPLE = 4096


def logits_of(
    examples: Iterable[Example],
    characters_of: Callable[[Example], int],
    encoder: ExampleEncoder[Example],
    runtime: Runtime,
) -> Iterator[NDArray[np.float32]]:
    """Each example's, with a row for each of its windows. Those that were cut are counted in a warning at the end."""

    def size_of(example: Example) -> int:
        return 1 + characters_of(example) // _CHARACTERS_FOR_AN_EXAMPLE

    with Tally("example") as faults:
        for group in groups(examples, size_of, runtime.batch_tokens // 2):
            all_windows = encoder.encode(group, faults)
            logits = iter(runtime.logits(list(chain.from_iterable(all_windows))))
            yield from (np.concatenate(list(islice(logits, len(windows)))) for windows in all_windows)
