"""From the logits of a stream of sentences to their relations."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.tasks.labelling.decoding import Classification, likeliest


def decode(all_logits: Iterable[NDArray[np.float32]], labels: Sequence[str]) -> Iterator[Classification]:
    """Having no relation is one of the labels."""
    return (likeliest(logits, labels) for logits in all_logits)
