"""Where a document's layout, and its sentences, part its text."""

import re
import unicodedata
from itertools import pairwise

from spanbert_fast.documents.document import Document
from spanbert_fast.documents.splitting import sentence_cuts

_LINE_END = re.compile(r"\r\n|[\n\r\f\u2028\u2029]")
_WRAPPED_LINE = 40  # A line of fewer columns was ended on purpose.


def breaks_in(document: Document) -> list[int]:
    """Where the text is surely parted: at the data's own sentences, or after a short line or a blank one."""
    if document.sentences is not None:
        return [start for start, _ in document.sentences]
    line_ends = [(0, 0), *(match.span() for match in _LINE_END.finditer(document.text))]
    return [end for (_, start), (stop, end) in pairwise(line_ends) if _is_short(document.text[start:stop])]


def sentence_edges(document: Document, language: str = "en") -> list[int]:
    """From 0 to the text's end."""
    cuts = [] if document.sentences is not None else sentence_cuts(document.text.replace("\r", " "), language)
    return sorted({0, *breaks_in(document), *cuts, len(document.text)})


def _is_short(line: str) -> bool:
    columns = (1 + (unicodedata.east_asian_width(character) in "WF") for character in line)
    return len(line) < _WRAPPED_LINE and sum(columns) < _WRAPPED_LINE
