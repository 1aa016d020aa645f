"""A document as windows of tokens, each with the spans that may be entities. S counts spans."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import Template
from spanbert_fast.data.tokenised import Tokenised
from spanbert_fast.documents.document import Entity
from spanbert_fast.documents.offsets import is_inside_a_word
from spanbert_fast.model.sequence import SpannedText

# What this share of the labels or less does is taken for slips, and no model is made to do it.
_SLIPS = 0.01
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")


@dataclass(frozen=True, kw_only=True)
class SpanRules:
    """What an entity may be. They follow from the training data, and are stored with the model."""

    max_span: int
    nests: bool
    cuts_words: bool
    crosses_lines: bool
    """Even after a short line, which was not merely wrapped. No entity crosses a blank one."""
    by_character: bool = False
    """Whether scripts with no spaces are tokenised so."""

    @classmethod
    def of(cls, texts: Sequence[Tokenised], max_span: int, by_character: bool) -> Self:
        count, overlaps, cuts, crossings = 0, 0, 0, 0
        for text in texts:
            spans_S2 = tokens_of(text, text.document.entities or ())
            firsts, lasts = spans_S2[spans_S2[:, 0] <= spans_S2[:, 1]].T
            count += len(firsts)
            offsets = sorted({(entity.start, entity.end) for entity in text.document.entities or ()})
            starts, ends = np.array(offsets, int).reshape(-1, 2).T
            overlaps += (starts[1:] < np.maximum.accumulate(ends)[:-1]).sum()
            cuts += (~text.is_word_edge[firsts] | ~text.is_word_edge[lasts + 1]).sum()
            crossings += (text.lines[firsts] != text.lines[lasts]).sum()
        nests, cuts_words, crosses_lines = (bool(n > _SLIPS * count) for n in (overlaps, cuts, crossings))
        return cls(
            max_span=max_span,
            nests=nests,
            cuts_words=cuts_words,
            crosses_lines=crosses_lines,
            by_character=by_character,
        )


def needs_characters(texts: Sequence[Tokenised]) -> bool:
    """Whether entities begin or end inside the tokens of a script with no spaces, as with XLM-R in Chinese."""
    count = inside = 0
    for text in texts:
        entities = text.document.entities or ()
        edges = np.array([(entity.start, entity.end) for entity in entities], int).reshape(-1)
        is_inside = text.starts.searchsorted(edges) > text.ends.searchsorted(edges, "right")
        pairs = (text.document.text[edge - 1 : edge + 1] for edge in edges[is_inside])
        inside += sum(pair.isalnum() and not is_inside_a_word(pair, 1) for pair in pairs)
        count += len(entities)
    return inside > _SLIPS * count


def tokens_of(text: Tokenised, entities: Sequence[Entity]) -> NDArray[np.intp]:
    return text.covering([(entity.start, entity.end) for entity in entities])


def windows_with_spans(
    text: Tokenised, rules: SpanRules, template: Template, seq_len: int, is_training: bool = False
) -> Iterator[tuple[SpannedText, NDArray[np.intp]]]:
    """Each sequence comes with its spans' first and last tokens in the document. A span starts in a window's core."""
    may_start, may_end = _edges(text, rules, is_training)
    blank_lines = [match.end() for match in _BLANK_LINE.finditer(text.document.text)]
    blocks = text.numbered(blank_lines) if rules.crosses_lines else text.lines
    room = template.room(seq_len, 1)
    for window in text.windows(room, room // 8, max(room // 8, min(rules.max_span - 1, room // 2))):
        firsts = np.flatnonzero(may_start[window.core])[:, None] + window.core.start
        all_lasts = firsts + np.arange(min(rules.max_span, room))
        lasts = all_lasts.clip(max=window.end - 1)
        rows, columns = np.nonzero((all_lasts == lasts) & may_end[lasts] & (blocks[firsts] == blocks[lasts]))
        spans_S2 = np.stack([firsts[rows, 0], lasts[rows, columns]], 1)
        if len(spans_S2):
            positions = (spans_S2 + (len(template.before) - window.start)).astype(np.int32)
            yield SpannedText(text.sequence(window, template), positions), spans_S2


def _edges(text: Tokenised, rules: SpanRules, is_training: bool) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Data that comes in words is tagged in those words. Training sees more spans, since plain text will have them."""
    is_edge = text.is_edge if rules.cuts_words else text.is_word_edge
    if text.document.words is None:
        return is_edge[:-1], is_edge[1:]
    words = text.covering(text.document.words)
    given = np.zeros((2, len(text)), bool)
    firsts, lasts = words[words[:, 0] <= words[:, 1]].T
    given[0, firsts] = given[1, lasts] = True
    return given[0] | (is_training & is_edge[:-1]), given[1] | (is_training & is_edge[1:])
