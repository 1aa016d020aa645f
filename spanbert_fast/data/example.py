"""One masked sample of a given text, as pieces that a person can read."""

from dataclasses import dataclass

from spanbert_fast.data.demo import demo_tokenizer
from spanbert_fast.data.masker import SpanMasker
from spanbert_fast.data.tokenizer import load_tokenizer, plain_encoder
from spanbert_fast.errors import InputError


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


def mask_example(text: str, tokenizer_name: str | None, seed: int, epoch: int) -> Example:
    tokenizer = demo_tokenizer() if tokenizer_name is None else load_tokenizer(tokenizer_name)
    # A shell can pass bytes that are no characters.
    text = text.encode(errors="replace").decode()
    pieces = plain_encoder(tokenizer).encode(text, add_special_tokens=False).ids
    if not pieces:
        raise InputError('the text has no words. Give some in quotes: spanbert-fast mask "Some text."')
    ids = [tokenizer.cls_token_id, *pieces, tokenizer.sep_token_id]
    batch = SpanMasker.from_tokenizer(tokenizer, seed=seed)([ids], [0], epoch)
    corrupted = batch.input_ids[0].tolist()
    spans = []
    for _, first, last in batch.spans.tolist():
        kept = corrupted[first : last + 1] == ids[first : last + 1]
        kind = "masked" if corrupted[first] == tokenizer.mask_token_id else "kept" if kept else "random"
        spans.append(ExampleSpan(first, last, kind))
    return Example(tokenizer.convert_ids_to_tokens(ids), tokenizer.convert_ids_to_tokens(corrupted), spans)
