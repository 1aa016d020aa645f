"""PubTator: a line for an article's title, one for its abstract, and one for each mention."""

import re
from collections.abc import Iterator
from itertools import groupby

from spanbert_fast.formats.draft import Annotation, Draft
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import Input

SUFFIX = ".pubtator"
_TEXT = re.compile(r"[^\s|]+\|[ta]\|(.*)")
_SHAPE = "PubTator has 1|t|Title, then 1|a|Abstract, and then for each mention the id, start, end, text and type."


def is_pubtator(start: str) -> bool:
    return bool(re.match(r"\s*[^\s|]+\|t\|", start))


def read_pubtator(file: Input, note: Note) -> Iterator[tuple[str, Draft]]:
    """Each with its location. Offsets count the title, one space and the abstract."""
    lines = (
        (f"{file}: line {number}", line.lstrip("\ufeff").rstrip("\n")) for number, line in enumerate(file.lines(), 1)
    )
    for name, group in groupby((item for item in lines if item[1].strip()), lambda item: re.split("[|\t]", item[1])[0]):
        article, parts, marks = list(group), [], []
        for location, line in article:
            fields = line.split("\t")
            if text := _TEXT.fullmatch(line):
                parts.append(text[1])
            elif parts and len(fields) >= 5 and fields[1].isdecimal():
                marks.append(Annotation(fields[1], fields[2], fields[4], fields[3], place=location))
            elif parts and len(fields) >= 4:
                note("a relation of PubTator's is not used, being between concepts and not mentions", location)
            else:
                raise InputError(f"{location}: {line[:40]!r} is no title, abstract or mention. {_SHAPE}")
        yield article[0][0], Draft(" ".join(parts), name, marks, may_be_unopened=not marks, is_exported=True)
