"""brat's standoff format: a text file, and beside it a file with one annotation on each line."""

import re
from collections.abc import Collection, Iterable
from itertools import permutations
from pathlib import Path

from spanbert_fast.formats.draft import Annotation, Draft, Link
from spanbert_fast.io.compression import is_compressed
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.limits import LONGEST_TEXT, require_short
from spanbert_fast.io.text_files import content_suffix, open_text

SUFFIX = ".ann"
_SPAN = re.compile(r"(T\S*)\s+([^\t]+?)\s(\d{1,15}\s\d{1,15}(?:;\d{1,15}\s\d{1,15})*)(?:\s(.*))?")
_UNUSED = {"A": "an attribute", "M": "an attribute", "N": "a normalisation", "#": "a note"}


def beside(path: Path, suffix: str) -> Path:
    """The other file of its pair."""
    return (
        path.with_name(Path(path.stem).stem + suffix + path.suffix) if is_compressed(path) else path.with_suffix(suffix)
    )


def is_brat(path: Path) -> bool:
    suffix = content_suffix(path)
    return suffix == SUFFIX or (suffix == ".txt" and beside(path, SUFFIX).is_file())


def read_brat(path: Path, encoding: str, hint: str, note: Note) -> Draft:
    """`path` is either file of the pair, and `hint` is for undecodable bytes."""
    text_path = beside(path, ".txt") if content_suffix(path) == SUFFIX else path
    marks_path = path if content_suffix(path) == SUFFIX else beside(path, SUFFIX)
    if not text_path.is_file():
        raise InputError(
            f"{marks_path}: its text, {text_path.name}, is not beside it. Put it there, or remove this file."
        )
    with open_text(text_path, encoding, hint=hint, newline="") as file:
        text = file.read(LONGEST_TEXT + 1)
    require_short(text, str(text_path))
    with open_text(marks_path, encoding, hint=hint) as file:
        lines = [
            (f"{marks_path}: line {number}", line.strip("\ufeff \t\n")) for number, line in enumerate(file, start=1)
        ]
    lines = [(location, line) for location, line in lines if line]
    if any("\0" in part for part in (text, *(line for _, line in lines))):
        raise InputError(f"{marks_path}: it or its text holds NUL characters, so it is UTF-16 or is not text. {hint}")
    draft = _draft(text, str(text_path), lines, note)
    draft.may_be_unopened = not lines
    return draft


def _draft(text: str, name: str, lines: Iterable[tuple[str, str]], note: Note) -> Draft:
    marks: list[Annotation] = []
    discontinuous: list[Annotation] = []
    links: list[Link] = []
    arguments: list[Link] = []
    triggers: dict[str, str] = {}
    for location, line in lines:
        key, *fields = line.split()
        pairs = [field.rpartition(":")[::2] for field in fields if ":" in field]
        if span := _SPAN.fullmatch(line):
            mark, is_whole = _mark(span, text, location)
            (marks if is_whole else discontinuous).append(mark)
        elif re.fullmatch(r"E\d\S*", key) and pairs and len(pairs) == len(fields):
            triggers[key] = pairs[0][1]
            arguments += [Link(key, to, role, place=location) for role, to in pairs[1:]]
        elif re.fullmatch(r"R\d\S*", key) and len(fields) >= 3 and ":" in fields[1] and ":" in fields[2]:
            ends = [field.rpartition(":")[2] for field in fields[1:3]]
            subject, other = reversed(ends) if fields[1].startswith("Arg2:") else ends
            links.append(Link(subject, other, fields[0], place=location))
        elif key == "*" and len(fields) >= 3:
            links += [Link(*ends, fields[0], place=location) for ends in permutations(fields[1:], 2)]
        elif re.fullmatch(r"[AMN#]\d*", key):
            note(f"{_UNUSED[key[0]]} of brat's is not used", location, " ".join(fields))
        else:
            note(
                "a line that is no annotation of brat's is passed over",
                location,
                line,
                lost="entities" if re.match(r"T\d", key) else "",
            )
    roles = {link.label for link in arguments}
    links += [link._replace(label=_role(link.label, roles)) for link in arguments]
    links = [
        link._replace(subject=triggers.get(link.subject, link.subject), object=triggers.get(link.object, link.object))
        for link in links
    ]
    for mark in discontinuous:
        note("a discontinuous span is left out", mark.place, mark.quote or mark.key, lost="entities")
    return Draft(text, name, marks, links, unknown=discontinuous, is_exported=True)


def _mark(span: re.Match[str], text: str, location: str) -> tuple[Annotation, bool]:
    """With whether it is whole. brat cuts a span at each line end, so white space may stand between its parts."""
    key, label, ranges, quote = span.groups()
    edges = [int(edge) for edge in re.findall(r"\d+", ranges)]
    gaps = zip(edges[1:-1:2], edges[2::2], strict=True)
    is_whole = not any(end > start or text[end:start].strip() for end, start in gaps)
    start, end = (edges[0], edges[-1]) if is_whole else (min(edges), max(edges))
    return Annotation(start, end, label, quote, key, place=location), is_whole


def _role(role: str, roles: Collection[str]) -> str:
    """brat numbers a role that an event repeats: Theme, Theme2, Theme3. The first may have been deleted since."""
    stem = role.rstrip("0123456789")
    return stem if stem in roles else role
