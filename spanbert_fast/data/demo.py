"""English that every Python has: the language reference behind `help()`."""

import re
from functools import cache

from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.data.vocabulary import train_tokenizer
from spanbert_fast.io.errors import InputError

NAME = "the built-in demo"
_VOCABULARY_SIZE = 4000


@cache
def demo_texts() -> tuple[str, ...]:
    try:
        from pydoc_data.topics import topics
    except ImportError:
        raise InputError("this Python has no pydoc_data, the demo's text. Name a corpus with --data.") from None
    # Underlines and table borders would be the commonest "words", and topics repeat whole sections.
    seen: set[str] = set()
    texts = []
    for _, topic in sorted(topics.items()):
        paragraphs = re.sub(r"[-=*~+^]{4,}|\|", " ", topic).split("\n\n")
        texts.append("\n\n".join(paragraph for paragraph in paragraphs if paragraph not in seen))
        seen.update(paragraphs)
    return tuple(texts)


def demo_tokenizer() -> HfTokenizer:
    tokenizer = train_tokenizer(demo_texts(), _VOCABULARY_SIZE)
    tokenizer.name_or_path = f"a vocabulary trained on {NAME}"
    return tokenizer
