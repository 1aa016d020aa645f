"""One masked sample of a given text, as tokens that a person can read."""

from dataclasses import dataclass

from spanbert_fast.data.config import MaskingConfig, Words
from spanbert_fast.data.demo import demo_tokenizer
from spanbert_fast.data.encoding import Encoder
from spanbert_fast.data.masker import SpanMasker, masker_arguments
from spanbert_fast.data.passages import Passages
from spanbert_fast.data.tokenizer import load_tokenizer
from spanbert_fast.io.errors import InputError


@dataclass(frozen=True)
class ExampleSpan:
    first: int
    last: int
    kind: str
    """One of masked, random and kept."""


@dataclass(frozen=True)
class Example:
    original: list[str]
    corrupted: list[str]
    spans: list[ExampleSpan]


def mask_example(
    text: str, tokenizer_name: str | None, seed: int, epoch: int, masking: MaskingConfig, words: Words
) -> Example:
    if masking.masking == "phrases":
        raise InputError("--masking phrases takes its phrases from a corpus, so one text cannot show it. Try words.")
    tokenizer = demo_tokenizer() if tokenizer_name is None else load_tokenizer(tokenizer_name)
    # A shell can pass bytes that are no characters.
    chunk = Encoder(tokenizer, words).encode(Passages([text.encode(errors="replace").decode()]))
    if not len(chunk.ids):
        raise InputError('the text has no words. Give some in quotes: spanbert-fast mask "Some text."')
    ids = [tokenizer.cls_token_id, *chunk.ids.tolist(), tokenizer.sep_token_id]
    masker = SpanMasker(masker_arguments(tokenizer, seed, None, masking=masking))
    batch = masker([ids], [0], epoch, word_starts=[[True, *chunk.word_starts, True]])
    corrupted = batch.input_ids[0].tolist()
    spans = []
    for _, first, last in batch.spans.tolist():
        shown = corrupted[first : last + 1]
        if tokenizer.mask_token_id in shown:
            kind = "masked"
        elif shown == ids[first : last + 1]:
            kind = "kept"
        else:
            kind = "random"
        spans.append(ExampleSpan(first, last, kind))
    return Example(tokenizer.convert_ids_to_tokens(ids), tokenizer.convert_ids_to_tokens(corrupted), spans)
