"""Texts in a model's own language, made with nothing of its training data. `export` tries its result on them."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
import regex

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.documents.document import Document, Entity
from spanbert_fast.inference.trial_sentences import SENTENCES

VOCABULARY = "vocabulary"
"""Stands for a language, of which only the tokenizer's own words are known."""

_SENTENCES_IN_TEXTS = (3, 2, 3, 2, *[1] * 28, *[2] * 12, *[3] * 8, *[5] * 3, 45)  # The last is several windows long.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Where words have no spaces, or have their endings joined on, a letter stands for one.
_WORD = regex.compile(rf"[[{_UNSPACED}\p{{Hangul}}]&&\p{{L}}]|[\p{{L}}\p{{M}}]+", regex.VERSION1)
_BY_LETTER, _LETTERS_IN_A_WORD = ("zh", "ja", "ko"), 3
_LEAST_KNOWN, _WELL_KNOWN = 0.7, 0.85  # Shares of a language's words that are single tokens.
_WORDS_IN_A_SENTENCE = 12


class Sample(NamedTuple):
    text: str
    question: str
    """It is about the first sentence."""
    things: list[tuple[int, int]]
    """Each sentence has two, which might be related. These are their characters."""

    def marked(self, types: Iterable[Sequence[str]]) -> Document:
        """With each sentence's things as entities of the next two types, and the word after the first as one too."""
        entities = []
        for one, other, (subject, kind) in zip(self.things[::2], self.things[1::2], cycle(types)):
            between = _WORD.search(self.text, one[1], other[0])
            spans = [(one, subject), *([(between.span(), kind)] if between else []), (other, kind)]
            entities += [Entity(start, end, self.text[start:end], label) for (start, end), label in spans]
        return Document(text=self.text, entities=entities)


def languages_of(encoder: TextEncoder, stored: str | None) -> list[str]:
    """A model stores English if it was told no language, so then only the vocabulary counts."""
    known = {language: _share_known(language, encoder) for language in SENTENCES}
    if stored != "en" and stored in known and known[stored] >= _LEAST_KNOWN / 2:
        return [stored]
    languages = sorted((name for name in known if known[name] >= _LEAST_KNOWN), key=lambda name: -known[name])
    if stored not in (None, *known) or max(known.values()) < _WELL_KNOWN:
        languages.append(VOCABULARY)
    return languages


def described(languages: Sequence[str]) -> str:
    written = ", ".join(name for name in languages if name != VOCABULARY)
    sources = [f"built-in texts ({written})"] * bool(written) + ["its vocabulary's words"] * (VOCABULARY in languages)
    return f"made of {' and '.join(sources)}"


def samples_in(languages: Sequence[str], encoder: TextEncoder) -> list[Sample]:
    """Always the same ones. The first few are of a middling length."""
    random = np.random.default_rng(0)
    lines = {name: _made_up(encoder, random) if name == VOCABULARY else _lines(name) for name in languages}
    samples: dict[str, Sample] = {}
    for number, (count, language) in enumerate(zip(_SENTENCES_IN_TEXTS, cycle(languages))):
        own = lines[language]
        others = random.integers(len(own), size=count - 1) if number % 2 else number + np.arange(1, count)
        sample = _sample([own[at % len(own)] for at in (number, *others)])
        samples.setdefault(sample.text, sample)
    return list(samples.values())


def _lines(language: str) -> list[str]:
    return SENTENCES[language].strip().splitlines()


def _sample(lines: Sequence[str]) -> Sample:
    marked = " ".join(line.partition(" | ")[0] for line in lines)
    brackets = [bracket.start() - number for number, bracket in enumerate(regex.finditer(r"[][]", marked))]
    things = list(zip(brackets[::2], brackets[1::2], strict=True))
    return Sample(regex.sub(r"[][]", "", marked), lines[0].partition(" | ")[2], things)


def _share_known(language: str, encoder: TextEncoder) -> float:
    text = _sample(_lines(language)).text
    [(ids, offsets)] = encoder.ids_and_offsets([text])
    starts, ends = np.array([word.span() for word in _WORD.finditer(text)]).T
    inside = (offsets[:, 0] < ends[:, None]) & (offsets[:, 1] > starts[:, None])
    share = float(np.mean((inside.sum(1) == 1) & ~inside[:, ids == encoder.unknown[0]].any(1)))
    return share**_LETTERS_IN_A_WORD if language in _BY_LETTER else share


def _made_up(encoder: TextEncoder, random: np.random.Generator) -> list[str]:
    """Lines like the written ones. A vocabulary mostly has its common words first, so those are drawn more often."""
    words = _words_of(encoder)
    weights = 1 / (np.arange(len(words)) + 50)
    lines = []
    for drawn in random.choice(words, (len(_SENTENCES_IN_TEXTS), _WORDS_IN_A_SENTENCE), p=weights / weights.sum()):
        sentence, question = drawn.tolist(), drawn[:4].tolist()
        for at in random.choice(len(sentence), 2, replace=False):
            sentence[at] = f"[{sentence[at]}]"
        lines.append(f"{_joined(sentence)}. | {_joined(question)}?")
    return lines


def _words_of(encoder: TextEncoder) -> list[str]:
    """Single letters come first in most vocabularies, from any script. They count only if there is little else."""
    tokenizer = encoder._encoder
    texts = tokenizer.decode_batch([[number] for number in range(tokenizer.get_vocab_size())])
    words = list(dict.fromkeys(word for word in map(str.strip, texts) if regex.fullmatch(r"[\p{L}\p{M}]+", word)))
    longer = [word for word in words if len(word) > 1]
    return (longer if 2 * len(longer) > len(words) else words) or ["a"]


def _joined(words: Sequence[str]) -> str:
    return regex.sub(rf"(?<=[{_UNSPACED}]\]?) (?=\[?[{_UNSPACED}])", "", " ".join(words))
