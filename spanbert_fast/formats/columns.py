"""Columns of tags, as in CoNLL-2003: a word on each line, and an empty line after each sentence."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from spanbert_fast.documents.words import check_whole_words
from spanbert_fast.formats.draft import Draft
from spanbert_fast.formats.tags import TAG, UNKNOWN, UNTYPED, is_tag, prefix_and_type, tagged
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import Input

_DOCUMENT_START = "-DOCSTART-"
_HEADER = re.compile(r"-DOCSTART- -X- O\s+\S+ -X- _ ")
_NAME_OF_TAGS = re.compile(r"((ner?|bio|iob|entity)[ _-]?)?(tag|label)s?|ner?|bio|iob|entity", re.IGNORECASE)
_NAME_OF_WORDS = re.compile(r"(word|token|form)s?", re.IGNORECASE)
_NUMBER = re.compile(r"[A-Za-z_]*\d+([-._:]\w*\d)*")
_CHUNKS = {"NP", "NC", "VP", "VC"}  # Types that show a column to be of phrases, and not of entities.
_SHARE_OF_TAGS, _SHARE_OUTSIDE = 0.7, 0.5
_SHAPE = "Give each word a line with its tag, such as B-PER, I-PER or O, and leave an empty line after each sentence."

Column = tuple[str, ...]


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
    lines = [line for line in all_lines if line.strip(" \t,;") and _DOCUMENT_START not in line]
    is_meant_so = is_labelled or is_named_so or _DOCUMENT_START in file.start
    for delimiter in [*(d for d in "\t,;" if 2 * sum(d in line.strip() for line in lines) > len(lines)), " "]:
        header, columns, rows = _table(lines, delimiter, named)
        if rows < (1 if is_labelled else 3):
            continue
        tags = [number for number, cells in enumerate(columns) if _are_tags(cells, rows, is_labelled)]
        if named.tag and (tags or delimiter in " \t"):
            tags = [_number_of(named.tag, "--tag-column", header, len(columns), file)]
        elif is_named_so and not tags and "O" in columns[-1]:
            tags = [len(columns) - 1]
        elif not is_meant_so:
            tags = [at for at in tags if all(map(is_tag, columns[at])) and any(len(cell) > 2 for cell in columns[at])]
        if tags and (others := [number for number in range(len(columns)) if number not in tags]):
            break
    else:
        return None
    tag = _column_of_entities(columns, tags, file) if is_labelled else tags[-1]
    if is_labelled and UNKNOWN in columns[tag] and "O" not in columns[tag]:
        raise InputError(f"{file}: no word is tagged O, and - means unlabelled. Write O for a word in no entity.")
    if named.word:
        word = _number_of(named.word, "--word-column", header, len(columns), file)
    else:
        word = _column_of_words(columns, others, header)
    has_empty_lines = len(all_lines) - len(lines) > 1
    sentence = None if has_empty_lines else _column_of_sentences(columns, others, word, header)
    types = set(columns[tag]) - {"O", UNKNOWN}
    has_prefixes = any(map(TAG.fullmatch, types)) or (types and all(map(is_tag, types)))
    return Columns(delimiter, len(columns), header, word, tag, sentence, None if has_prefixes else types)


def _table(lines: Sequence[str], delimiter: str, named: NamedColumns) -> tuple[list[str] | None, list[Column], int]:
    """The header, the columns of the rows that have the usual width, and the number of all rows."""
    rows = [_cells(line, delimiter) for line in lines]
    rows = [row for row in rows if not row[0].startswith("#") or (row[0] != "#" and is_tag(row[-1])) or row[-1] == "O"]
    header = rows.pop(0) if rows and _is_header(rows, named) else None
    if not rows:
        return None, [], 0
    width = Counter(map(len, [row for row in rows if row[-1] == "O" and delimiter == " "] or rows)).most_common(1)[0][0]
    rows_in_full = [row for row in (_fitted(row, width, delimiter) for row in rows) if len(row) == width]
    header = header and [""] * (width - len(header)) + header  # A data frame's index has no name.
    return header, list(zip(*rows_in_full, strict=True)), len(rows)


def _is_header(rows: Sequence[Sequence[str]], named: NamedColumns) -> bool:
    """Of the first. A bare type, such as ENTITY, may look like a column's name, but comes again."""
    cells = rows[0]
    is_type = any(row[-1] == cells[-1] and row != cells for row in rows)
    names_words = any(map(_NAME_OF_WORDS.fullmatch, cells)) and not is_type
    names_tags = any(map(_NAME_OF_TAGS.fullmatch, cells[1:])) and cells[-1] != UNTYPED
    is_named = any(name in cells for name in named if name and not name.isdecimal())
    return not any(map(is_tag, cells)) and (names_words or names_tags or is_named)


def _are_tags(cells: Column, rows: int, is_labelled: bool) -> bool:
    outside, unknown = cells.count("O"), cells.count(UNKNOWN)
    if not outside and not (is_labelled and any(len(cell) > 2 for cell in cells)):  # Lines of verse may begin with I.
        return False
    return outside > _SHARE_OUTSIDE * rows or sum(map(is_tag, cells)) - unknown > _SHARE_OF_TAGS * (rows - unknown)


def _are_ids(cells: Column) -> bool:
    """Whether most repeat the one above, or are empty."""
    return 2 * sum(cell in (above, "") for above, cell in pairwise(cells)) >= len(cells)


def _column_of_words(columns: Sequence[Column], candidates: Sequence[int], header: Sequence[str] | None) -> int:
    """The one that the header names so, or else the first that does not number the words or the sentences."""
    by_name = [at for at in candidates if header and _NAME_OF_WORDS.fullmatch(header[at])]
    unnumbered = [at for at in candidates if not (_are_ids(columns[at]) or all(map(_NUMBER.fullmatch, columns[at])))]
    return (by_name or unnumbered or candidates)[0]


def _column_of_sentences(
    columns: Sequence[Column], candidates: Sequence[int], word: int, header: Sequence[str] | None
) -> int | None:
    """Of ids of documents and of sentences, the second change more often."""
    ids = [at for at in candidates if (at < word or (header and "sent" in header[at].lower())) and at != word]
    ids = [at for at in ids if _are_ids(columns[at])]
    return max(ids, key=lambda at: len(list(groupby(filter(None, columns[at])))), default=None)


def _column_of_entities(columns: Sequence[Column], tags: Sequence[int], file: Input) -> int:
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


def read_columns(file: Input, columns: Columns, note: Note) -> Iterator[tuple[str, Draft]]:
    """Each with its location. Without -DOCSTART- lines, each sentence is a document."""
    is_header = bool(_HEADER.match(file.start))  # Label Studio writes one above all its tasks.
    has_documents = _DOCUMENT_START in file.start and not is_header
    sentences: list[list[_Row]] = [[]]
    for number, line in enumerate(file.lines(), start=1):
        line = line.removeprefix("\ufeff")
        is_start = line.lstrip().startswith(_DOCUMENT_START)
        is_blank = not line.replace(columns.delimiter, "").strip()
        row = None if is_start or is_blank else _row(line, number, columns, file)
        ends_sentence = is_blank or (row and sentences[-1] and row.sentence not in ("", sentences[-1][0].sentence))
        if is_start or (ends_sentence and not has_documents):
            yield from _drafts(sentences, file, note)
            sentences, has_documents = [[]], has_documents or (is_start and not is_header)
        elif ends_sentence:
            sentences.append([])
        if row:
            sentences[-1].append(row)
    yield from _drafts(sentences, file, note)


def _cells(line: str, delimiter: str) -> list[str]:
    """A word may be, or hold, white space that does not part the columns."""
    line = line.strip(" \t\n")
    if delimiter in ",;":
        if re.fullmatch(f'[{delimiter}"]{delimiter} ?[^{delimiter}"]+', line):  # The word itself, with no quotes.
            return [line[0], line[2:].strip()]
        return next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
    cells = [cell.strip(" ") for cell in re.split("\t+" if delimiter == "\t" and "\t" in line else "[ \t]+", line)]
    # R quotes every cell, and a spreadsheet those that hold a quotation mark or a delimiter.
    are_quoted = [bool(re.fullmatch(r'"([^"]|"")*"', cell)) for cell in cells]
    return [
        cell[1:-1].replace('""', '"') if is_quoted and (all(are_quoted) or re.search('[",;]', cell[1:-1])) else cell
        for cell, is_quoted in zip(cells, are_quoted, strict=True)
    ]


def _fitted(cells: list[str], width: int, delimiter: str) -> list[str]:
    """Between spaces, the last column's type may itself hold some, as Label Studio writes it."""
    if delimiter != " " or len(cells) <= width or len(cells[width - 1]) <= 2 or not is_tag(cells[width - 1]):
        return cells
    is_of_label_studio = cells[1:3] == ["-X-", "_"]
    if is_of_label_studio or not (cells[0] == "#" or any(map(is_tag, cells[width:]))):
        return [*cells[: width - 1], " ".join(cells[width - 1 :])]
    return cells


def _row(line: str, number: int, columns: Columns, file: Input) -> _Row | None:
    """None for a comment or the header."""
    cells = _fitted(_cells(line, columns.delimiter), columns.width, columns.delimiter)
    if columns.header and list(filter(None, cells)) == list(filter(None, columns.header)):
        return None
    if len(cells) == columns.width - 1 and line[0] in " \t":  # The word is a space, or the sentence's id is left out.
        cells.insert(0, "")
    tag = cells[columns.tag] if len(cells) == columns.width else None
    types, is_like_a_comment = columns.bare_types, line.startswith("#")
    is_bare_type = types is not None and tag and (columns.delimiter != " " or tag in types or tag.isupper())
    if tag and (is_tag(tag) or (is_bare_type if is_like_a_comment else types is not None)):
        if types and tag not in ("O", UNKNOWN) and not TAG.fullmatch(tag):
            tag = f"I-{tag}"  # Or the end of a type such as PARTY_B would be read as a suffix.
        return _Row(number, cells[columns.word], tag, "" if columns.sentence is None else cells[columns.sentence])
    if is_like_a_comment:
        return None
    cause = f"{tag[:40]!r} is no tag" if tag else f"{line.strip()[:40]!r} has not the {columns.width} columns of others"
    raise InputError(f"{file}: line {number}: {cause}. {_SHAPE}")


def _drafts(sentences: Iterable[list[_Row]], file: Input, note: Note) -> Iterator[tuple[str, Draft]]:
    """One, or none if there is no word."""
    if sentences := list(filter(None, sentences)):
        location = f"{file}: line {sentences[0][0].line}"
        words = [[row.word for row in rows] for rows in sentences]
        check_whole_words(words, location, note)
        yield location, tagged(words, [[row.tag for row in rows] for rows in sentences])
