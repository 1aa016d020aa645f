"""The CoNLL-2012 format, read as its reference scorer reads it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from spanbert_fast.documents.document import Document, Origin, WordClusters, WordSpan
from spanbert_fast.documents.words import from_words, genre_of, word_clusters
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.errors import InputError

BEGIN = re.compile(r"^[ \t]*#[ \t]*begin document\b ?(.*)", re.MULTILINE)
_END = re.compile(r"#\s*end document\b")
_NAME = re.compile(r"\((.*)\);?\s*(?:part (\d{1,9}))?")
_BRACKET = re.compile(r"\(([^()|]+)\)|\(([^()|]+)|([^()|]+)\)")
_TAG = re.compile(r"[-_*]?|(?:(?>\([^()|]+\)|\([^()|]+|[^()|]+\))\|?)+")
# A type or other attributes may stand around the number, as in (person-3 or (3-person-new or (PER:3.
_NUMBER = re.compile(r"(.*?)(?<![^-_:;,=])(e?\d+)(?![^-_:;,=])")
_SHAPE = "In CoNLL-2012, a word's line ends in - or in its brackets, such as (3 or 3) or (3)|(4 or (person-3."


def read_conll(lines: Iterable[str], path: object, unnamed: str, note: Note) -> Iterator[Document]:
    """Nameless documents are called `unnamed`, and from the second on are numbered."""
    begun: tuple[int, str] | None = None
    body: list[tuple[int, str]] = []
    count = 0
    for number, line in enumerate(lines, start=1):
        line = line.removeprefix("\ufeff").rstrip("\n")
        if header := BEGIN.match(line):
            if begun:
                break
            begun, body, count = (number, header[1]), [], count + 1
        elif begun and _END.match(line.lstrip()):
            yield _document(begun[1], f"{unnamed}-{count}" if count > 1 else unnamed, body, path, begun[0], note)
            begun = None
        elif begun and (not line.startswith("#") or re.fullmatch(r"\S+\t[-_()|\d]+", line)):  # A word, or a comment?
            body.append((number, line))
        elif line.strip() and not line.startswith("#"):
            raise InputError(
                f"{path}: line {number}: this is outside any document. In CoNLL-2012, each stands between "
                "`#begin document (name); part 000` and `#end document`."
            )
    if begun:
        raise InputError(
            f"{path}: line {begun[0]}: the document that begins here has no `#end document`. Add that line, or copy "
            "the file again if it was cut short."
        )


def _document(
    header: str, unnamed: str, lines: list[tuple[int, str]], path: object, first_line: int, note: Note
) -> Document:
    table = [(number, _columns(line), "\t" in line) for number, line in lines]
    key = header.strip() or next((columns[0] for _, columns, _ in table if len(columns) >= 5), unnamed)
    if name := _NAME.fullmatch(key):  # As the field's JSON Lines name it.
        key = name[1] + (f"_{int(name[2])}" if name[2] else "")
    # OntoNotes and LitBank have the word in the fourth column. In a narrower file it is the last but one.
    word_column = min(3, max([2, *(len(columns) for _, columns, _ in table)]) - 2)
    sentences, speakers, tags = [], [], []
    for is_sentence, rows in groupby(table, lambda row: bool(row[1])):
        if is_sentence:
            words: list[str] = []
            sentences.append(words)
            for number, columns, has_tabs in rows:
                if len(columns) < word_column + (1 if has_tabs else 2):  # After a tab, the last may be empty.
                    raise InputError(f"{path}: line {number}: it has fewer columns than the others. {_SHAPE}")
                words.append(columns[word_column])
                speakers.append(columns[9].strip("-_") if len(columns) >= 12 else "")
                tags.append((number, columns[-1] if len(columns) > word_column + 1 else ""))
    return from_words(
        sentences,
        _clusters(tags, path, note),
        origin=Origin(header=header, is_named=bool(header.strip())),
        id=key,
        speakers=speakers if any(speakers) else None,
        genre=genre_of(key),
        place=f"{path}: line {first_line}",
    )


def _columns(line: str) -> list[str]:
    line = line.rstrip()
    return [column.strip(" ") for column in line.split("\t")] if "\t" in line else re.findall("[^ ]+", line)


def _clusters(tags: list[tuple[int, str]], path: object, note: Note) -> WordClusters:
    clusters: dict[str, list[tuple[int, int]]] = {}
    opened: dict[str, list[int]] = defaultdict(list)
    types: dict[str, str] = {}
    for word, (number, tag) in enumerate(tags):
        if tag in ("", "-", "_"):
            continue
        brackets = _BRACKET.findall(tag)  # In each, one of the three is filled: (3), (3 or 3).
        numbers = [_NUMBER.match("".join(bracket)) for bracket in brackets]
        if not _TAG.fullmatch(tag) or not all(numbers):
            raise InputError(f"{path}: line {number}: its last column is {tag[:40]!r}. {_SHAPE}")
        alone, opening, closing = list[str](), list[str](), list[str]()
        for (is_alone, opens, _), found in zip(brackets, filter(None, numbers), strict=True):
            kind, name = found.groups()
            if kind and types.setdefault(name, kind) != kind:
                note("one number has two types, and is taken for one cluster", f"{path}: line {number}", name)
            (alone if is_alone else opening if opens else closing).append(name)
        for name in alone:
            clusters.setdefault(name, []).append((word, word))
        for name in opening:
            clusters.setdefault(name, [])
            opened[name].append(word)
        for name in closing:
            if not opened[name]:
                raise InputError(f"{path}: line {number}: {name}) closes no ({name}. Open it, or remove it.")
            clusters[name].append((opened[name].pop(), word))
    if unclosed := [(words[0], name) for name, words in opened.items() if words]:
        word, name = min(unclosed)
        raise InputError(
            f"{path}: line {tags[word][0]}: the bracket ({name} is never closed. Put {name}) at its mention's last "
            "word."
        )
    return list(clusters.values())


def conll_text(document: Document, is_alone: bool) -> str:
    """Five columns: the name, the part, the word's number, the word and its brackets. Mentions must not cross."""
    header = document.origin.header
    if header is None or not (header or is_alone):  # Only a document that is alone in its file may be nameless.
        name = " ".join(document.id.split())
        numbered = re.fullmatch(r"(.*)_(0|[1-9]\d{0,2})", name)
        header = f"({numbered[1]}); part {int(numbered[2]):03}" if numbered else f"({name});"
    parts = _NAME.fullmatch(header.strip())
    name, part = (parts[1], int(parts[2] or 0)) if parts else (document.id, 0)
    lines, tags = [f"#begin document {header}"], iter(brackets_of(document, lambda number, _: str(number), str))
    for sentence in document.sentence_words:
        for number, word in enumerate(sentence):
            lines.append(f"{_cell(name.lstrip('#'))}\t{part}\t{number}\t{_cell(word)}\t{'|'.join(next(tags)) or '-'}")
        lines.append("")
    return "\n".join([*lines, "#end document", ""])


def _cell(text: str) -> str:
    return re.sub(r"\s", "_", text) or "_"


def brackets_of(
    document: Document, opening: Callable[[int, WordSpan], str], closing: Callable[[int], str]
) -> list[list[str]]:
    """Each word's. The two functions say what stands in a bracket, given the number of its cluster."""
    brackets: list[list[tuple[int, int, str]]] = [[] for _ in document.word_texts]
    for number, cluster in enumerate(word_clusters(document.clusters)):
        for first, last in cluster:
            if first == last:
                brackets[first].append((1, 0, f"({opening(number, (first, last))})"))
            else:  # The outer ones open first and close last.
                brackets[first].append((0, -last, f"({opening(number, (first, last))}"))
                brackets[last].append((2, -first, f"{closing(number)})"))
    return [[bracket for *_, bracket in sorted(marks)] for marks in brackets]
