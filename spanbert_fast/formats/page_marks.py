"""A text as HTML, with elements around spans of it that may nest or cross."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape

DEEPEST = 12  # A mark that ends cuts all those inside it, so this keeps the page linear in the number of marks.

_LINE_END = re.compile("\r(?!\n)|[\x0b\x0c\x85\u2028\u2029]")
_PICTURES = {code: 0x2400 + code for code in range(0x20) if chr(code) not in "\t\n\r"}
_STAND_INS = _PICTURES | dict.fromkeys([*range(0x7F, 0xA0), *range(0xD800, 0xE000)], 0xFFFD)


@dataclass(slots=True)
class Mark:
    start: int
    end: int
    classes: list[str]
    tag: str
    """What is written after its text."""
    title: str
    hue: int | None = None
    groups: list[str] = field(default_factory=list)
    """Classes that it shares with whatever lights up with it."""


@dataclass(slots=True)
class _Open:
    mark: Mark
    index: int
    """Of its opening tag among the parts. That is written last, when it is known what lies inside."""
    is_resumed: bool = False
    height: int = 0


def printable(text: str) -> str:
    """With a stand-in for each character that a page cannot show. Offsets stay as they are."""
    return _LINE_END.sub("\n", text).translate(_STAND_INS)


def marked(text: str, start: int, end: int, marks: Iterable[Mark]) -> tuple[str, list[Mark]]:
    """The HTML of `text[start:end]`, which is printable, and the marks that lie too deep to be in it.

    Marks come in the order of their starts, the outer first. Of two that cross, the later is drawn in two pieces.
    """
    parts: list[str] = []
    stack: list[_Open] = []
    too_deep = []
    done = start

    def write_to(index: int) -> None:
        nonlocal done
        parts.append(escape(text[done:index], quote=False).replace("\r", ""))
        done = index

    def begin(mark: Mark, is_resumed: bool) -> None:
        stack.append(_Open(mark, len(parts), is_resumed))
        parts.append("")

    def close_to(index: int) -> None:
        while stack and (first_end := min(piece.mark.end for piece in stack)) <= index:
            write_to(first_end)
            cut = []
            while any(piece.mark.end == first_end for piece in stack):
                piece = stack.pop()
                is_cut = piece.mark.end > first_end
                parts[piece.index] = _opening_tag(piece, is_cut)
                parts.append("</mark>")
                if stack:
                    stack[-1].height = max(stack[-1].height, piece.height + 1)
                if is_cut:
                    cut.append(piece.mark)
            for mark in sorted(cut, key=lambda mark: -mark.end):
                begin(mark, is_resumed=True)
        write_to(index)

    for mark in marks:
        close_to(mark.start)
        if len(stack) < DEEPEST:
            begin(mark, is_resumed=False)
        else:
            too_deep.append(mark)
    close_to(end)
    return "".join(parts), too_deep


def _opening_tag(piece: _Open, is_cut: bool) -> str:
    mark = piece.mark
    classes = [*mark.classes, *mark.groups]
    if piece.is_resumed:
        classes.append("sbf-resumed")
    if is_cut:
        classes.append("sbf-cut")
    if piece.height:
        classes.append(f"sbf-h{min(piece.height, 4)}")
    attributes = {
        "class": " ".join(classes),
        "style": None if mark.hue is None else f"--sbf-hue:{mark.hue}",
        "title": mark.title,
        "data-tag": None if is_cut else mark.tag or None,
        "tabindex": "-1" if mark.groups else None,  # A click then keeps its group lit.
    }
    pairs = (f' {name}="{escape(printable(value))}"' for name, value in attributes.items() if value is not None)
    return f"<mark{''.join(pairs)}>"
