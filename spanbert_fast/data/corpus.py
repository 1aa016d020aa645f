"""Token stores as an endless, shuffled sequence of masked and packed samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.masker import masker_arguments
from spanbert_fast.data.store import TokenStore
from spanbert_fast.data.tokenizer import HfTokenizer, fingerprint, piece_classes
from spanbert_fast.errors import InputError
from spanbert_fast.native import native


class Multiples(NamedTuple):
    tokens: int
    reads: int
    targets: int
    spans: int


class Corpus:
    """Sample n is a pure function of the stores, the row length, the seed and n."""

    def __init__(
        self,
        stores: Sequence[TokenStore],
        tokenizer: HfTokenizer,
        row_length: int,
        seed: int,
        vector_path: str = "auto",
    ) -> None:
        expected = fingerprint(tokenizer)
        for store in stores:
            if store.manifest.tokenizer_fingerprint != expected:
                raise InputError(
                    f"{store.folder}: it was prepared with the tokenizer {store.manifest.tokenizer}, which "
                    f"differs from this run's, {tokenizer.name_or_path}. Prepare it again with this run's."
                )
        self.stores, self.row_length = stores, row_length
        self.documents = sum(store.manifest.documents for store in stores)
        self.tokens = sum(store.manifest.tokens for store in stores)
        ordinary = piece_classes(tokenizer) & native.SPECIAL == 0
        self._counts = np.sum([store.piece_counts for store in stores], axis=0) * ordinary
        if not self._counts.any():
            raise InputError(
                f"{tokenizer.name_or_path}: this tokenizer knows no word of the corpus. Choose another with "
                "--tokenizer, or check --encoding."
            )
        self._builder = native.BatchBuilder(
            native.Masker(*masker_arguments(tokenizer, seed, self._counts, vector_path)),
            [(store.tokens, store.word_starts, store.block_offsets(row_length - 2)) for store in stores],
            tokenizer.cls_token_id,
            tokenizer.sep_token_id,
            row_length,
        )
        self.blocks = self._builder.blocks

    def unigram_entropy(self) -> float:
        """In nats: the loss of a model that knows only how often each piece occurs."""
        shares = self._counts[self._counts > 0] / self._counts.sum()
        return float((shares * np.log(1 / shares)).sum())

    def share_without_targets(self) -> float:
        """Estimated from the first rows."""
        return float((np.diff(self.batch(0, 256)["read_offsets"]) == 0).mean())

    def multiples(self, rows: int) -> Multiples:
        """Multiples of 16 that leave each count of a batch at most sixteen sizes."""
        tokens, targets = rows * self.row_length, rows * native.mask_budget(self.row_length - 2)
        return Multiples(*(-(-most // 256) * 16 for most in (tokens, tokens // 2, targets, targets)))

    def batch(self, first_sample: int, rows: int, multiples: Multiples | None = None) -> dict[str, NDArray[np.int32]]:
        """The fields of a packed batch, with filler up to the `multiples`."""
        try:
            return self._builder.build(first_sample, rows, multiples or (1, 1, 1, 1))
        except ValueError as error:
            folders = ", ".join(str(store.folder) for store in self.stores)
            raise InputError(f"{folders}: damaged ({error}). Delete the store and prepare it again.") from None
