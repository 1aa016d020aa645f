"""The shuffled order of a list of samples, epoch after epoch."""

from spanbert_fast.runtime.native import native


def shuffled(size: int, seed: int, first: int, count: int) -> list[int]:
    """Places `first` to `first + count` of the endless order. Like a corpus's, it is computed and not stored."""
    return native.shuffled(size, seed, first, count)
