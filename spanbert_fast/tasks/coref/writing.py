"""Writing documents' clusters as CoNLL-2012 or CoNLL-U, marked in the text, or with names for the pronouns."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice

from rich.console import Console
from rich.text import Text

from spanbert_fast.documents.document import Document, Span
from spanbert_fast.formats.conll import conll_text
from spanbert_fast.formats.conllu import conllu_text
from spanbert_fast.io.data_report import noting

_COLOURS = ("red", "green", "blue", "magenta", "cyan", "yellow")
_STYLES = (*(f"bold {colour}" for colour in _COLOURS), *(f"underline bright_{colour}" for colour in _COLOURS))
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # A terminal would obey these.


def as_text(documents: Iterator[Document], form: str, is_terminal: bool) -> Iterator[str]:
    """`form` is a value of --format."""
    first_two = list(islice(documents, 2))
    is_alone, clusters_before = len(first_two) == 1, 0
    with noting("document") as note:
        for document in chain(first_two, documents):
            heading = "" if is_alone else f"# {' '.join(_CONTROL.sub(' ', document.id).split())}\n"
            if form == "conll":
                yield conll_text(document, is_alone)
            elif form == "conllu":
                if not document.words:
                    note("it has no words, so CoNLL-U cannot hold it and it is left out", document.place, document.id)
                yield conllu_text(document, clusters_before)
                clusters_before += len(document.clusters or ())
            elif form == "resolved":
                text = heading + document.resolved().removesuffix("\n") + "\n"
                yield _CONTROL.sub(" ", text) if is_terminal else text
            else:
                yield _marked(document, heading, is_terminal)


def _marked(document: Document, heading: str, in_colour: bool) -> str:
    """Each mention as [its words]N, in its cluster's colour. A singleton is dim, and has no number."""
    shown, text = Text().append(heading, "bold"), _CONTROL.sub(" ", document.text)
    done, styles = 0, [""]
    for offset, opens, _, bracket, style in sorted(_brackets(document.clusters or ())):
        shown.append(text[done:offset], styles[-1]).append(bracket, style)
        done, styles = offset, [*styles, style] if opens else styles[:-1]
    shown.append(text[done:].rstrip("\n") + "\n")
    if not in_colour:
        return shown.plain
    console = Console()
    with console.capture() as capture:
        console.print(shown, soft_wrap=True, end="")
    return capture.get()


def _brackets(clusters: Sequence[Sequence[Span]]) -> Iterator[tuple[int, bool, int, str, str]]:
    """They sort into the text's order. At one offset, inner mentions close, outer ones close, and outer ones open."""
    numbers = count(1)
    for cluster in clusters:
        label, style = "", "dim"
        if len(cluster) > 1:
            number = next(numbers)
            label, style = str(number), _STYLES[(number - 1) % len(_STYLES)]
        for mention in cluster:
            yield mention.start, True, -mention.end, "[", style
            yield mention.end, False, -mention.start, f"]{label}", style
