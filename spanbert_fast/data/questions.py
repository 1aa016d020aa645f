"""What the batch builder needs to make span selection's questions. It holds no word of any language."""

import numpy as np
import regex
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import Template
from spanbert_fast.data.tokens import HfTokenizer, continuation_mark, special_ids
from spanbert_fast.runtime.native import native

# As `TokenKind` in csrc/masker/questions.h.
CONTENT, NUMBER, COMMON, PUNCTUATION, SENTENCE_END = range(5)
_LONGEST_QUESTION = 32
_PATTERNS = {
    SENTENCE_END: regex.compile(r"[\p{P}\s]*\p{Sentence_Terminal}[\p{P}\s]*"),
    PUNCTUATION: regex.compile(r"[\p{P}\s]*"),
    NUMBER: regex.compile(r"\s*\d+"),
}


VERSION = 1  # Of the generator. A run does not resume with other questions than it began with.


class Questions:
    """How a sequence is shared between a question and its passage."""

    def __init__(self, tokenizer: HfTokenizer, sequence_length: int) -> None:
        self._tokenizer, self._template = tokenizer, Template.of(tokenizer)
        self._longest = min(_LONGEST_QUESTION, sequence_length // 4)
        self.passage_length = self._template.room(sequence_length, 2) - self._longest

    def layout(self, counts: NDArray[np.float64], share: float) -> "native.QuestionLayout":
        """`counts` has each token's weight in the corpus. `share` is that of the sequences with a question."""
        template = self._template
        # A float's exponent is its logarithm in whole bits, and is the same on every CPU.
        rarities = (-np.frexp(counts / counts.sum())[1]).clip(0, 255).astype(np.uint8)
        return native.QuestionLayout(
            token_kinds(self._tokenizer, counts), rarities, self._tokenizer.mask_token_id, self._longest,
            template.before, template.between, template.after, template.second_type_from, share,
        )  # fmt: skip


def token_kinds(tokenizer: HfTokenizer, counts: NDArray[np.float64]) -> NDArray[np.uint8]:
    """The common tokens are the most frequent ones, as many as make up half of the corpus."""
    kinds = np.full(len(counts), CONTENT, np.uint8)
    by_count = np.argsort(-counts, kind="stable")
    kinds[by_count[counts[by_count].cumsum() - counts[by_count] < counts.sum() / 2]] = COMMON
    seen, mark = counts.nonzero()[0], continuation_mark(tokenizer) or ""
    texts = tokenizer.backend_tokenizer.decode_batch(seen[:, None].tolist(), skip_special_tokens=False)
    for token, text in zip(seen, texts, strict=True):
        found = (kind for kind, pattern in _PATTERNS.items() if pattern.fullmatch(text.removeprefix(mark)))
        kinds[token] = next(found, kinds[token])
    kinds[special_ids(tokenizer)] = PUNCTUATION
    return kinds
