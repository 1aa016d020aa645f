"""Columns of tags, as in CoNLL-2003: a word on each line, and an empty line after each sentence."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from spanbert_fast.documents.formats.draft import Draft
from spanbert_fast.documents.formats.tags import is_tag, prefix_and_type, tagged
from spanbert_fast.documents.words import check_whole_words
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import Input
from spanbert_fast.io.messages import Tally

_DOCUMENT_START = "-DOCSTART-"
_HEADER = re.compile(r"-DOCSTART- -X- O\s+\S+ -X- _ ")
_NAME_OF_TAGS = re.compile(r"((ner?|bio|iob|entity)[ _-]?)?(tag|label)s?|ner?|bio|iob|entity", re.IGNORECASE)
_CHUNKS = {"NP", "NC", "VP", "VC"}  # Types that show a column to be of phrases, and not of entities.
_SHARE_OF_TAGS, _SHARE_OUTSIDE = 0.7, 0.5
_SHAPE = "Give each word a line with its tag, such as B-PER, I-PER or O, and leave an empty line after each sentence."


class NamedColumns(NamedTuple):
    """Those that the user chose: each by its number, from 1, or by its name in the header."""

    word: str | None = None
    tag: str | None = None


class Columns(NamedTuple):
    delimiter: str
    width: int
    header: list[str] | None
    word: int
    tag: int
    sentence: int | None
    """The one that names each word's sentence, if no empty lines part them."""
    bare_types: set[str] | None
    """Those seen so far, if the tags have no prefixes."""


class _Row(NamedTuple):
    line: int
    word: str
    tag: str
    sentence: str


def columns_of(file: Input, is_labelled: bool, named: NamedColumns, is_named_so: bool = False) -> Columns | None:
    """From how a file begins. None if it has no column of tags, or may as well be a text.

    If it `is_named_so`, its extension is one for columns.
    """
    all_lines = re.split("\r\n?|\n", file.start.strip())
    lines = [line for line in all_lines if line.strip(" \t,") and _DOCUMENT_START not in line]
    delimiter = _delimiter_of(lines)
    rows = [_cells(line, delimiter) for line in lines]
    rows = [row for row in rows if not row[0].startswith("#") or is_tag(row[-1])]
    header = rows.pop(0) if rows and _is_header(rows[0], named) else None
    if len(rows) < (1 if is_labelled else 3):
        return None
    width = Counter(map(len, [row for row in rows if row[-1] == "O" and delimiter == " "] or rows)).most_common(1)[0][0]
    rows_in_full = [row for row in (_fitted(row, width, delimiter) for row in rows) if len(row) == width]
    columns = list(zip(*rows_in_full, strict=True))
    tags = [number for number, cells in enumerate(columns) if _are_tags(cells, len(rows), is_labelled)]
    if named.tag:
        tags = [_number_of(named.tag, "--tag-column", header, width, file)]
    elif is_named_so and not tags and columns and "O" in columns[-1]:
        tags = [width - 1]
    elif not (is_labelled or is_named_so or _DOCUMENT_START in file.start):
        tags = [at for at in tags if all(map(is_tag, columns[at])) and any(len(cell) > 2 for cell in columns[at])]
    others = [number for number in range(width) if number not in tags]
    if not tags or not others:
        return None
    tag = _column_of_entities(columns, tags, file) if is_labelled else tags[-1]
    word = _number_of(named.word, "--word-column", header, width, file) if named.word else _of_words(columns, others)
    has_empty_lines = len(lines) < len(all_lines)
    sentence = next((at for at in others if at < word and not has_empty_lines and _are_ids(columns[at])), None)
    types = set(columns[tag]) - {"O", "-"}
    return Columns(delimiter, width, header, word, tag, sentence, None if any(map(is_tag, types)) else types)


def _delimiter_of(lines: Sequence[str]) -> str:
    if 2 * sum("\t" in line.strip() for line in lines) > len(lines):
        return "\t"
    return "," if 2 * sum(bool(re.search(r",[^\s,]+$", line.strip())) for line in lines) > len(lines) else " "


def _is_header(cells: Sequence[str], named: NamedColumns) -> bool:
    by_name = [name for name in named if name and not name.isdecimal()]
    is_by_usual_names = any(map(_NAME_OF_TAGS.fullmatch, cells[1:])) and cells[-1] != "ENTITY"
    return not any(map(is_tag, cells)) and (is_by_usual_names or any(name in cells for name in by_name))


def _are_tags(cells: Sequence[str], rows: int, is_labelled: bool) -> bool:
    outside = cells.count("O")
    if not outside and not (is_labelled and any(len(cell) > 2 for cell in cells)):  # Lines of verse may begin with I.
        return False
    return outside > _SHARE_OUTSIDE * rows or sum(map(is_tag, cells)) > _SHARE_OF_TAGS * rows


def _are_ids(cells: Sequence[str]) -> bool:
    """Whether most repeat the one above, or are empty."""
    return 2 * sum(cell in (above, "") for above, cell in pairwise(cells)) >= len(cells)


def _of_words(columns: Sequence[Sequence[str]], candidates: Sequence[int]) -> int:
    """Words vary more than their lemmas or parts of speech. Numbers and ids have digits."""

    def rank(number: int) -> tuple[bool, int]:
        cells = columns[number]
        return 2 * sum(any(map(str.isdecimal, cell)) for cell in cells) < len(cells), len(set(cells))

    return max(candidates, key=rank)


def _column_of_entities(columns: Sequence[Sequence[str]], tags: Sequence[int], file: Input) -> int:
    types = {at: sorted({prefix_and_type(cell)[1] for cell in columns[at] if cell not in ("O", "-")}) for at in tags}
    candidates = [at for at in tags if not _CHUNKS & set(types[at])] or tags
    first, *others = [at for at in candidates if types[at]] or candidates
    if others and types[first]:
        shown = "; ".join(f"column {at + 1} has {', '.join(types[at][:3])}" for at in (first, *others))
        raise InputError(
            f"{file}: it has several columns of tags: {shown}. Choose one, as in --tag-column {first + 1}."
        )
    return first


def _number_of(name: str, flag: str, header: Sequence[str] | None, width: int, file: Input) -> int:
    if header and name in header[:width]:
        return header.index(name)
    if name.isdecimal() and 1 <= int(name) <= width:
        return int(name) - 1
    names = f", or one of {', '.join(header)}" if header else ""
    raise InputError(f"{file}: it has no column {name!r}. Give {flag} a number from 1 to {width}{names}.")


def read_columns(file: Input, columns: Columns, faults: Tally) -> Iterator[tuple[str, Draft]]:
    """Each with its place. Without -DOCSTART- lines, each sentence is a document."""
    is_header = bool(_HEADER.match(file.start))  # Label Studio writes one above all its tasks.
    has_documents = _DOCUMENT_START in file.start and not is_header
    sentences: list[list[_Row]] = [[]]
    for number, line in enumerate(file.lines(), start=1):
        line = line.removeprefix("\ufeff")
        is_start = line.lstrip().startswith(_DOCUMENT_START)
        is_blank = not (line.replace(",", "") if columns.delimiter == "," else line).strip()
        row = None if is_start or is_blank else _row(line, number, columns, file)
        ends_sentence = is_blank or (row and sentences[-1] and row.sentence not in ("", sentences[-1][0].sentence))
        if is_start or (ends_sentence and not has_documents):
            yield from _drafts(sentences, file, faults)
            sentences, has_documents = [[]], has_documents or (is_start and not is_header)
        elif ends_sentence:
            sentences.append([])
        if row:
            sentences[-1].append(row)
    yield from _drafts(sentences, file, faults)


def _cells(line: str, delimiter: str) -> list[str]:
    """A word may be, or hold, white space that does not part the columns."""
    line = line.strip(" \t\n")
    if delimiter == ",":
        return [",", *line[2:].split(",")] if re.fullmatch(",,[^,]+", line) else next(csv.reader([line[:10_000]]))
    cells = [cell.strip(" ") for cell in re.split("\t+" if delimiter == "\t" and "\t" in line else "[ \t]+", line)]
    # R quotes every cell, and a spreadsheet those that hold a quotation mark or a delimiter.
    are_quoted = [bool(re.fullmatch(r'"([^"]|"")*"', cell)) for cell in cells]
    return [
        cell[1:-1].replace('""', '"') if is_quoted and (all(are_quoted) or re.search('[",;]', cell[1:-1])) else cell
        for cell, is_quoted in zip(cells, are_quoted, strict=True)
    ]


def _fitted(cells: list[str], width: int, delimiter: str) -> list[str]:
    """Between spaces, the last column's type may itself hold some, as Label Studio writes it."""
    if delimiter == " " and len(cells) > width and len(cells[width - 1]) > 2 and is_tag(cells[width - 1]):
        return cells if any(map(is_tag, cells[width:])) else [*cells[: width - 1], " ".join(cells[width - 1 :])]
    return cells


def _row(line: str, number: int, columns: Columns, file: Input) -> _Row | None:
    """None for a comment or the header."""
    cells = _fitted(_cells(line, columns.delimiter), columns.width, columns.delimiter)
    if cells == columns.header:
        return None
    if len(cells) == columns.width - 1 and line[0] in " \t":  # The word is a space, or the sentence's id is left out.
        cells.insert(0, "")
    tag = cells[columns.tag] if len(cells) == columns.width else None
    types, is_like_a_comment = columns.bare_types, line.startswith("#")
    is_bare_type = types is not None and tag and (columns.delimiter != " " or tag in types or tag.isupper())
    if tag and (is_tag(tag) or (is_bare_type if is_like_a_comment else types is not None)):
        return _Row(number, cells[columns.word], tag, "" if columns.sentence is None else cells[columns.sentence])
    if is_like_a_comment:
        return None
    cause = f"{tag[:40]!r} is no tag" if tag else f"{line.strip()[:40]!r} has not the {columns.width} columns of others"
    raise InputError(f"{file}: line {number}: {cause}. {_SHAPE}")


def _drafts(sentences: Iterable[list[_Row]], file: Input, faults: Tally) -> Iterator[tuple[str, Draft]]:
    """One, or none if there is no word."""
    if sentences := list(filter(None, sentences)):
        place = f"{file}: line {sentences[0][0].line}"
        words = [[row.word for row in rows] for rows in sentences]
        check_whole_words(words, place, faults)
        yield place, tagged(words, [[row.tag for row in rows] for rows in sentences])
