from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

STARTS_WORD: int
SPECIAL: int
ENDS_WORD: int
INSIDE_CHARACTER: int
ONLY_SPACE: int

def word_starts(classes: NDArray[np.uint8]) -> NDArray[np.bool_]: ...
def shuffled(size: int, seed: int, first: int, count: int) -> list[int]: ...
def keep_uncrossed(
    starts: NDArray[np.int64], ends: NDArray[np.int64], scores: NDArray[np.float32], most: int
) -> NDArray[np.int64]: ...
def best_vector_path() -> str: ...
def block_offsets(
    word_starts: NDArray[np.uint8], tokens: int, document_offsets: NDArray[np.int64], capacity: int
) -> NDArray[np.int64]: ...

class Masker:
    def __init__(
        self,
        classes: NDArray[np.uint8],
        counts: NDArray[np.float64],
        mask_id: int,
        seed: int,
        vector_path: str,
        masking: str,
        mask_rate: float,
        geometric_p: float,
        longest_span: int,
        mask_share: float,
        random_share: float,
    ) -> None: ...
    def budget(self, tokens: int) -> int: ...
    def mask_padded(
        self,
        token_ids: NDArray[np.integer],
        sample_ids: NDArray[np.integer],
        epoch: int,
        word_starts: NDArray[np.bool_] | None = None,
        phrases: NDArray[np.integer] | None = None,
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...

class QuestionLayout:
    def __init__(
        self,
        kinds: NDArray[np.uint8],
        rarities: NDArray[np.uint8],
        mask_id: int,
        longest: int,
        before: Sequence[int],
        between: Sequence[int],
        after: Sequence[int],
        second_type_from: int | None,
        share: float = 1.0,
    ) -> None: ...

class BatchBuilder:
    def __init__(
        self,
        masker: Masker,
        stores: Sequence[
            tuple[
                NDArray[np.unsignedinteger], NDArray[np.uint8], NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]
            ]
        ],
        sources: Sequence[tuple[NDArray[np.int64], float]],
        cls_id: int,
        sep_id: int,
        sequence_length: int,
        has_pair: bool = False,
        selects_boundaries: bool = True,
        is_masked: bool = True,
        questions: QuestionLayout | None = None,
    ) -> None: ...
    def build(self, first_sample: int, batch_size: int, multiples: Sequence[int]) -> dict[str, NDArray[np.int32]]: ...

class WordCache:
    def split(self, texts: Sequence[str]) -> None: ...
    def new_words(self) -> list[str]: ...
    def clear(self) -> None: ...
    def join(
        self, ids: NDArray[np.uint32], offsets: NDArray[np.int64]
    ) -> tuple[NDArray[np.uint32], NDArray[np.int64]]: ...
