"""Training a WordPiece vocabulary."""

import os
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import trainers
from transformers import BertTokenizer

from spanbert_fast.data.config import CorpusConfig, TextConfig, VocabConfig
from spanbert_fast.data.passages import batches_of
from spanbert_fast.data.records import Fragment
from spanbert_fast.data.sources import corpus_of, read_files, read_objects
from spanbert_fast.data.text_encoder import plain_encoder
from spanbert_fast.data.tokenizer import BERT_SPECIALS
from spanbert_fast.data.tokens import HfTokenizer, normalised, split_words
from spanbert_fast.documents.characters import code_points
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import atomic
from spanbert_fast.io.messages import log
from spanbert_fast.io.settings import from_keywords, values_of
from spanbert_fast.io.sources import Records

_NO_FIELD = "(none)"  # A vocabulary needs no phrases, so a row's are not read.


def vocab(documents: Any, out: str | os.PathLike[str], **settings: Any) -> Path:
    """Train a WordPiece vocabulary on documents or files, given as to `prepare`, and return its folder.

    The settings are the command's flags, with `split_by` for --documents.
    """
    if "split_by" in settings:
        settings["documents"] = settings.pop("split_by")
    config = from_keywords(VocabConfig, settings, "vocab")
    learn_vocabulary(corpus_of(documents, "vocab"), Path(out), config)
    return Path(out)


def learn_vocabulary(corpus: Records | Sequence[Path], folder: Path, config: VocabConfig) -> HfTokenizer:
    _check_free(folder)
    text_config = TextConfig(**values_of(config, CorpusConfig), phrase_field=_NO_FIELD)
    if isinstance(corpus, Records):
        fragments = read_objects(corpus.items, text_config)
    else:
        fragments = read_files(corpus, text_config)
    texts = sample_of(fragments, config.sample)
    log(f"Learning up to {config.size:,} tokens from {sum(map(len, texts)):,} characters")
    tokenizer = train_tokenizer(texts, config.size, config.lower_case)
    if len(tokenizer) == len(BERT_SPECIALS):
        source = corpus if isinstance(corpus, Records) else corpus[0]
        raise InputError(f"{source}: the corpus is empty: it holds no words. Name files that have text.")
    _save(tokenizer, folder)
    return tokenizer


def sample_of(fragments: Iterable[Fragment], characters: int) -> list[str]:
    """Passages from all over a corpus, in one pass: all of them, or between half of `characters` and all."""
    draws, share, kept = random.Random(0), 1.0, 0
    sample: list[tuple[float, str]] = []
    for text in (text for batch in batches_of(fragments) for text in batch.texts):
        if (draw := draws.random()) < share:
            sample.append((draw, text))
            kept += len(text)
        if kept > characters and len(sample) > 16:
            share *= 0.8
            sample = [item for item in sample if item[0] < share]
            kept = sum(len(text) for _, text in sample)
    return [text for _, text in sample]


def train_tokenizer(texts: Sequence[str], size: int, lower_case: bool = False) -> HfTokenizer:
    """A vocabulary of at most `size` tokens; the same texts give the same one."""
    empty = BertTokenizer(do_lower_case=lower_case)
    alphabet, continuations = _alphabet(texts, empty, size - len(BERT_SPECIALS))
    backend = plain_encoder(empty)
    # The trainer breaks ties by id and numbers the continuation characters in hash order.
    # Naming them first fixes their ids, and with that the result.
    trainer = trainers.WordPieceTrainer(
        vocab_size=size,
        special_tokens=[*BERT_SPECIALS, *continuations],
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        show_progress=False,
    )
    backend.train_from_iterator(texts, trainer)
    return BertTokenizer(vocab=backend.get_vocab(with_added_tokens=False), do_lower_case=lower_case)


def _alphabet(texts: Sequence[str], empty: HfTokenizer, room: int) -> tuple[list[str], list[str]]:
    """The commonest characters that fit the room, and the ## forms of those that can continue a word."""
    counts: Counter[str] = Counter()
    raw = np.zeros(0x110000, np.int64)
    for first in range(0, len(texts), 256):
        found = np.bincount(code_points("".join(texts[first : first + 256])))
        raw[: len(found)] += found
    for point in raw.nonzero()[0].tolist():
        for character in "".join(normalised(empty, chr(point)).split()):
            counts[character] += int(raw[point])
    alphabet, continuations = [], []
    for character, _ in counts.most_common():
        continues_a_word = len(split_words(empty, f"a{character}")) == 1
        forms = [f"##{character}"] if continues_a_word else []
        room -= 1 + len(forms)
        if room < 0:
            break
        alphabet.append(character)
        continuations += forms
    return sorted(alphabet), sorted(continuations)


def _check_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir()) or folder.samefile(".")):
        raise InputError(
            f"{folder}: it is in use, and stores or models may depend on what it holds. Give --out a new folder."
        )


def _save(tokenizer: HfTokenizer, folder: Path) -> None:
    vocabulary = tokenizer.get_vocab()
    with atomic(folder) as temporary:
        tokenizer.save_pretrained(temporary)
        lines = "".join(f"{token}\n" for token in sorted(vocabulary, key=vocabulary.__getitem__))
        (temporary / "vocab.txt").write_text(lines, encoding="utf-8")
