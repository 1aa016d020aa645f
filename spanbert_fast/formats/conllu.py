"""CoNLL-U with coreference as CorefUD writes it: brackets in the `Entity` attribute of the last column."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from spanbert_fast.documents.document import Document, Origin, WordClusters, WordSpan
from spanbert_fast.documents.words import from_words, genre_of
from spanbert_fast.formats.conll import brackets_of
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.errors import InputError

SUFFIX = ".conllu"
_FIRST_WORD = re.compile(r"(?:\s*#.*\n)*\s*(?:1|1-\d+|0\.1)(?:\t[^\t\n]+){9}[ \t]*(?:\n|\Z)")
_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b(?:\s+id\s*=(.*))?")
_SETTING = re.compile(r"#\s*(global\.Entity|speaker)\s*=(.*)")
_HEADER = re.compile(r"#\s*(newdoc|global\.Entity)\b")
_ID = re.compile(r"\d+([.-]\d+)?")
_BRACKET = re.compile(r"\([^()]+\)?|[^()]+\)")
_PART = re.compile(r".*\[(\d+)/\d+\]")
_TYPE_FIRST = re.compile(r"\(?[^\W\d]+-e?\d+\b")  # As in GUM: (person-3.
_OLD_MARK = re.compile(r"(ClusterId|ClusterType|MentionSpan|MentionMisc)\b")  # Of CorefUD before 1.0.
_FIELDS = "eid-etype-head-other"
_OTHER_LINKS = {"SplitAnte": "a split antecedent", "Split": "a split antecedent", "Bridge": "a bridging link"}
_SHAPE = "In CoNLL-U, a word has ten columns with tabs between them, and mentions such as Entity=(e1) in the last."
_Lines = list[tuple[int, str]]


def is_conllu(start: str) -> bool:
    return bool(_FIRST_WORD.match(start)) and not re.search(r"^\s*#\s*begin document", start, re.MULTILINE)


def read_conllu(lines: Iterable[str], path: object, unnamed: str, note: Note | None) -> Iterator[Document]:
    """With no `problems`, its mentions are not read. Nameless documents are called `unnamed`, and then numbered."""
    fields = ""
    for count, body in enumerate(_by_document(lines), start=1):
        sentences: list[list[str]] = [[]]
        speakers: list[str] = []
        name, speaker, marks = "", "", []
        for number, line in body:
            if not line:
                sentences.append([])
                speaker = ""
            elif header := _NEW_DOCUMENT.match(line):
                name = (header[1] or "").strip()
            elif setting := _SETTING.match(line):
                fields, speaker = (fields, setting[2].strip()) if setting[1] == "speaker" else (setting[2], speaker)
            elif not line.startswith("#"):
                columns = line.split("\t")
                if len(columns) != 10 or not _ID.fullmatch(columns[0]):
                    raise InputError(f"{path}: line {number}: this is not a word's line: {line[:40]!r}. {_SHAPE}")
                marks.append((f"{path}: line {number}", len(speakers), columns[0].isdigit(), columns[9]))
                if columns[0].isdigit():  # The others are contractions, whose words follow, and empty nodes.
                    sentences[-1].append(columns[1])
                    speakers.append(speaker)
        yield from_words(
            sentences,
            None if note is None else _clusters(marks, fields.strip().split("-"), note),
            origin=Origin(is_named=bool(name), conllu=[line for _, line in body]),
            id=name or (f"{unnamed}-{count}" if count > 1 else unnamed),
            speakers=speakers if any(speakers) else None,
            genre=genre_of(name),
            place=f"{path}: line {body[0][0]}",
        )


def _by_document(lines: Iterable[str]) -> Iterator[_Lines]:
    body: _Lines = []
    ended = 0  # Comments that come before `newdoc` in its own sentence belong to the new document.
    for number, line in enumerate(lines, start=1):
        line = line.removeprefix("\ufeff").rstrip()
        if _NEW_DOCUMENT.match(line) and ended:
            yield body[:ended]
            body, ended = body[ended:], 0
        if line or (body and body[-1][1]):
            body.append((number, line))
        if line and not line.startswith("#"):
            ended = len(body)
    if ended:
        yield body[:ended]


def _clusters(marks: Sequence[tuple[str, int, bool, str]], fields: Sequence[str], note: Note) -> WordClusters:
    """Each mark has its location, the number of words before it, whether it is a word, and its last column."""
    location_of_id = next((at for at, field in enumerate(fields) if field in ("eid", "GRP")), None)
    clusters: dict[str, dict[WordSpan, None]] = defaultdict(dict)
    opened: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for location, word, is_word, misc in marks:
        attributes = dict(item.partition("=")[::2] for item in misc.split("|"))
        if old := next(filter(_OLD_MARK.match, attributes), None):
            raise InputError(f"{location}: it has {old}, as CorefUD had before 1.0. Give a later release. {_SHAPE}")
        for kind in attributes.keys() & _OTHER_LINKS:
            for _ in attributes[kind].split(","):
                note(f"{_OTHER_LINKS[kind]} is left out", location)
        brackets = _BRACKET.findall(attributes.get("Entity", ""))
        if "".join(brackets) != attributes.get("Entity", ""):
            raise InputError(
                f"{location}: its Entity is {attributes['Entity'][:40]!r}, which is not brackets. {_SHAPE}"
            )
        for bracket in brackets:
            values = bracket.strip("()").split("-")
            at = (1 if _TYPE_FIRST.match(bracket) else 0) if location_of_id is None else location_of_id
            name = values[min(at, len(values) - 1)]
            if bracket.startswith("("):
                opened[name].append((word, location))
            if not bracket.endswith(")"):
                continue
            if not opened[name]:
                raise InputError(f"{location}: {name}) closes no ({name}. Open it, or remove it.")
            (first, begun), last = opened[name].pop(), word if is_word else word - 1
            if part := _PART.fullmatch(name):
                if part[1] == "1":
                    note("a discontinuous mention is left out", begun, name)
            elif last < first:
                note("a zero mention, which has no word, is left out", begun, name)
            else:
                clusters[name][first, last] = None
    for name, unclosed in opened.items():
        for _, location in unclosed:
            raise InputError(
                f"{location}: the bracket ({name} is never closed. Put {name}) at its mention's last word."
            )
    return list(map(list, clusters.values()))


def conllu_text(document: Document, clusters_before: int) -> str:
    """A document that came as CoNLL-U keeps all but its coreference. Ids go on from those of the documents before."""
    rows = [
        line.split("\t") if line[:1].isdigit() else [line] for line in document.origin.conllu or _bare_lines(document)
    ]
    nodes = [row for row in rows if row[0].replace(".", "").isdigit()]
    words = [at for at, row in enumerate(nodes) if row[0].isdigit()]

    def opening(number: int, span: WordSpan) -> str:
        return f"e{clusters_before + number + 1}--{_head_of(nodes[words[span[0]] : words[span[1]] + 1])}"

    tags = iter(brackets_of(document, opening, lambda number: f"e{clusters_before + number + 1}"))
    lines = [f"# newdoc id = {' '.join(document.id.split())}", f"# global.Entity = {_FIELDS}"]
    for row in rows:
        if len(row) > 1:
            kept = [item for item in row[9].split("|") if item != "_" and not _is_coreference(item.partition("=")[0])]
            body = "".join(next(tags)) if row[0].isdigit() else ""
            row[9] = "|".join([f"Entity={body}", *kept] if body else kept) or "_"
        if not _HEADER.match(row[0]) and (row[0] or len(lines) > 2):
            lines.append("\t".join(row))
    return "\n".join(lines).rstrip("\n") + "\n\n" if words else ""


def _is_coreference(attribute: str) -> bool:
    return attribute in ("Entity", *_OTHER_LINKS) or bool(_OLD_MARK.match(attribute))


def _head_of(rows: Sequence[Sequence[str]]) -> int:
    """From 1, and counting empty nodes: the first word whose parent is outside. With no tree, the first word."""
    inside = {row[0] for row in rows}
    return next((at for at, row in enumerate(rows, start=1) if row[0].isdigit() and row[6] not in inside), 1)


def _bare_lines(document: Document) -> Iterator[str]:
    """With no tree. Every word hangs from the root, since the official scorer needs a number there."""
    joins_next = [end == start for (_, end), (start, _) in pairwise(document.words or ())] + [False]
    first = 0
    for number, sentence in enumerate(document.sentence_words, start=1):
        words = [" ".join(word.split()) or "_" for word in sentence]
        is_joined = joins_next[first : first + len(words)]
        text = "".join(word + " " * (not joins) for word, joins in zip(words, is_joined, strict=True))
        yield f"# sent_id = {'_'.join(document.id.split())}-{number}"
        if document.speakers and document.speakers[first]:
            yield f"# speaker = {' '.join(document.speakers[first].split())}"
        yield f"# text = {text.rstrip()}"
        for location, (word, joins) in enumerate(zip(words, is_joined, strict=True), start=1):
            yield f"{location}\t{word}\t_\t_\t_\t_\t0\t_\t_\t{'SpaceAfter=No' if joins else '_'}"
        yield ""
        first += len(words)
