"""Token stores as an endless, shuffled stream of masked and packed samples."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.config import MaskingConfig
from spanbert_fast.data.held_out import NO_RANGES, HeldOut, Part, block_runs, documents_in
from spanbert_fast.data.masker import masker_arguments
from spanbert_fast.data.questions import Questions
from spanbert_fast.data.store import COUNTS, TokenStore
from spanbert_fast.data.tokenizer import fingerprint
from spanbert_fast.data.tokens import HfTokenizer, special_ids
from spanbert_fast.io.errors import InputError
from spanbert_fast.runtime.native import native

_SAMPLED = 256  # Sequences that are looked at before a run.
_MOST_IDLE = 0.2
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Multiples(NamedTuple):
    tokens: int
    queries: int
    targets: int
    spans: int


class Corpus:
    """Sample n is a pure function of the stores, their weights, the sequence length, the masking, the seed and n."""

    def __init__(
        self,
        stores: Sequence[TokenStore],
        tokenizer: HfTokenizer,
        sequence_length: int,
        seed: int,
        vector_path: str = "auto",
        *,
        masking: MaskingConfig = MaskingConfig(),  # noqa: B008 (It is frozen.)
        weights: Sequence[float] | None = None,
        held_out: HeldOut | None = None,
        part: Part = "training",
        has_pairs: bool = False,
        selects_boundaries: bool = True,
        is_masked: bool = True,
        has_questions: bool = False,
        question_share: float = 1.0,
        name: str = "the corpus",
    ) -> None:
        """`weights` are the stores' shares of the sequences. Without them, all blocks are shuffled together.

        `name` is for messages.
        """
        _check_stores(stores, tokenizer)
        self.stores, self.sequence_length, self._masking = stores, sequence_length, masking
        self.has_pairs, self.selects_boundaries = has_pairs, selects_boundaries
        self.is_masked, self.has_questions, self._sep_id = is_masked, has_questions, tokenizer.sep_token_id
        self._name, self._question_share = name, question_share
        questions = Questions(tokenizer, sequence_length) if has_questions else None
        # Beside its block, a sequence has [CLS], and a [SEP] after each segment.
        block_length = questions.passage_length if questions else sequence_length - (3 if has_pairs else 2)
        offsets = [store.block_offsets(block_length) for store in stores]
        held = held_out.ranges(stores) if held_out else [NO_RANGES] * len(stores)
        runs = [
            np.insert(block_runs(offsets[number], held[number], part), 0, number, axis=1)
            for number in range(len(stores))
        ]
        if has_pairs and sum(map(documents_in, stores, held, [part] * len(stores))) < 2:
            hint = "Raise --val-share" if part == "held-out" else "Give more, or split it with --documents"
            raise InputError(f"--nsp draws segments from other documents, and {name} is one document. {hint}.")
        self.store_blocks = np.array([(store_runs[:, 2] - store_runs[:, 1]).sum() for store_runs in runs])
        self.blocks = int(self.store_blocks.sum())
        self.tokens = sum(int(np.diff(offsets[number][run[:, 1:]]).sum()) for number, run in enumerate(runs))
        sizes = self.store_blocks if weights is None else np.array(weights)
        self.shares = sizes / sizes.sum()
        visits = self.shares / self.store_blocks if weights else np.ones(len(stores))
        self._counts = np.sum([store.token_counts * times for store, times in zip(stores, visits, strict=True)], axis=0)
        self._counts[special_ids(tokenizer)] = 0
        if not self._counts.any():
            raise InputError(
                f"{tokenizer.name_or_path}: this tokenizer knows no word of the corpus. Choose another with "
                "--tokenizer, or check --encoding."
            )
        self._masker = native.Masker(**masker_arguments(tokenizer, seed, self._counts, vector_path, masking))
        self._builder = native.BatchBuilder(
            self._masker,
            [
                (s.tokens, s.word_starts, blocks, s.phrases, s.document_offsets)
                for s, blocks in zip(stores, offsets, strict=True)
            ],
            list(zip(runs, weights, strict=True)) if weights else [(np.concatenate(runs), 1.0)],
            tokenizer.cls_token_id,
            tokenizer.sep_token_id,
            sequence_length,
            has_pairs,
            selects_boundaries,
            is_masked,
            questions.layout(self._counts, question_share) if questions else None,
        )

    def unigram_entropy(self) -> float:
        """In nats: the loss of a model that knows only how often each token occurs."""
        shares = self._counts[self._counts > 0] / self._counts.sum()
        return float((shares * np.log(1 / shares)).sum())

    def log_frequencies(self) -> NDArray[np.float64]:
        """For each token, up to a constant. One that never occurs counts as half an occurrence."""
        return np.log(self._counts * (sum(s.manifest.tokens for s in self.stores) / self._counts.sum()) + 0.5)

    def require_lessons(self) -> None:
        """Refuse text of which many sequences teach nothing, if the first ones show that."""
        batch = self.batch(0, _SAMPLED)
        hint = (
            "Use longer documents (--documents), or an encoder or --tokenizer that suits the text; `spanbert-fast "
            "vocab` trains one for a new model."
        )
        if self.is_masked:
            targets = np.diff(np.searchsorted(batch["target_queries"], batch["query_offsets"]))
            if (idle := (targets[self._are_masked()] == 0).mean()) > _MOST_IDLE:
                raise InputError(
                    f"{self._name}: {idle:.0%} of sequences have no word short enough to mask within "
                    f"{self._masking.mask_rate:.0%} of the sequence, and teach nothing. {hint} A larger --seq-len or "
                    "--mask-rate, or other --words, may help too."
                )
        if self.has_questions:
            unanswered = (batch["answers"][::2] < 0)[self._are_asked()].mean()
            if unanswered > _MOST_IDLE:
                raise InputError(
                    f"{self._name}: {unanswered:.0%} of sequences hold only punctuation and the commonest words, so "
                    f"span selection has nothing to ask for. {hint} Or pass --no-span-selection."
                )

    def doubts(self) -> str | None:
        """Why an objective will teach less than it should, if the first sequences show that."""
        if not self.is_masked:
            return None
        batch, mask_rate = self.batch(0, _SAMPLED), self._masking.mask_rate
        starts, ends = batch["sequence_offsets"][:-1], batch["sequence_offsets"][1:]
        if self.has_questions and self._question_share == 1:  # A question ends at its sequence's first [SEP].
            separators = np.append(np.flatnonzero(batch["token_ids"] == self._sep_id), len(batch["token_ids"]))
            starts = separators[np.searchsorted(separators, starts)]
        maskable = (ends - starts - (3 if self.has_pairs else 2))[self._are_masked()].sum()
        masked = len(batch["labels"]) / max(1, maskable)
        if masked < 0.8 * mask_rate:
            return (
                f"only {masked:.0%} of tokens are masked, where --mask-rate is {mask_rate}. Spans are whole words, "
                "leave unknown tokens out and never touch; --masking words or subwords can reach a higher rate."
            )
        if not self.has_pairs:
            return None
        share = batch["next_labels"].mean()
        if abs(share - 0.5) > 0.12:
            return (
                f"{share:.0%} of the pairs have a random second segment, where --nsp needs half: one document is "
                "nearly all of the corpus, or many are a single word. Split the text otherwise with --documents."
            )
        return None

    def _are_masked(self) -> NDArray[np.bool_]:
        """Of the first sequences. Where only some have a question, those are not."""
        return ~self._are_asked() if self.has_questions and self._question_share < 1 else np.ones(_SAMPLED, bool)

    def _are_asked(self) -> NDArray[np.bool_]:
        """Of the first sequences, by the batch builder's rule."""
        return np.arange(_SAMPLED) * _GOLDEN_RATIO % 1 < self._question_share

    def multiples(self, batch_size: int) -> Multiples:
        """Multiples of 16 that leave each count of a batch at most sixteen sizes."""
        tokens = batch_size * self.sequence_length
        targets = batch_size * self._masker.budget(self.sequence_length - 2)
        return Multiples(*(-(-most // 256) * 16 for most in (tokens, tokens // 2, targets, targets)))

    def batch(
        self, first_sample: int, batch_size: int, multiples: Multiples | None = None
    ) -> dict[str, NDArray[np.int32]]:
        """The fields of a packed batch, with padding up to the `multiples`."""
        try:
            arrays = self._builder.build(first_sample, batch_size, multiples or (1, 1, 1, 1))
        except ValueError as error:
            folders = ", ".join(str(store.folder) for store in self.stores)
            raise InputError(f"{folders}: damaged ({error}). Delete the store and prepare it again.") from None
        read = defaultdict(list)
        for number, first, end in arrays.pop("stretches").reshape(-1, 3).tolist():
            read[number].append((first, end))
        for number, stretches in read.items():
            reads_documents = self.has_pairs or self.has_questions
            self.stores[number].check_text(stretches, self._masking.masking == "phrases", reads_documents)
        return arrays


def _check_stores(stores: Sequence[TokenStore], tokenizer: HfTokenizer) -> None:
    expected = fingerprint(tokenizer)
    for store in stores:
        if store.manifest.tokenizer_fingerprint != expected:
            raise InputError(
                f"{store.folder}: it was prepared with the tokenizer {store.manifest.tokenizer}, which "
                f"differs from this run's, {tokenizer.name_or_path}. Prepare it again with this run's."
            )
        store.check(COUNTS)
