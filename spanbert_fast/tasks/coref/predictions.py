"""Writing clusters: as JSON Lines, or marked in the text."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rich.text import Text

from spanbert_fast.tasks.coref.document import Document
from spanbert_fast.tasks.coref.plain_text import mentions_of, text_of

_COLOURS = ("red", "green", "blue", "magenta", "cyan", "yellow")
_STYLES = (*(f"bold {colour}" for colour in _COLOURS), *(f"underline bright_{colour}" for colour in _COLOURS))
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # A terminal would obey these.


def record_of(document: Document) -> dict[str, Any]:
    record: dict[str, Any] = {"doc_key": document.key, "sentences": document.sentences, "clusters": document.clusters}
    record |= {"genre": document.genre} if document.genre else {}
    if document.speakers:
        speakers = iter(document.speakers)
        record["speakers"] = [[next(speakers) or "-" for _ in sentence] for sentence in document.sentences]
    if document.text is None:
        return record
    return record | {"mentions": [[asdict(mention) for mention in cluster] for cluster in mentions_of(document)]}


def marked(documents: Sequence[Document]) -> Text:
    """Each mention as [its words]N, in its cluster's colour. A singleton is dim, and has no number."""
    shown = Text()
    for document in documents:
        if len(documents) > 1:
            shown.append(f"# {_CONTROL.sub(' ', document.key)}\n", "bold")
        text, marks, number = _CONTROL.sub(" ", text_of(document)[0]), [], 0
        for cluster in mentions_of(document):
            number += len(cluster) > 1
            label, style = (number, _STYLES[(number - 1) % len(_STYLES)]) if len(cluster) > 1 else ("", "dim")
            for mention in cluster:  # At one place, inner mentions close, outer ones close, and outer ones open.
                marks += [
                    (mention.start, 1, -mention.end, "[", style),
                    (mention.end, 0, -mention.start, f"]{label}", style),
                ]
        done, styles = 0, [""]
        for place, opens, _, mark, style in sorted(marks):
            shown.append(text[done:place], styles[-1]).append(mark, style)
            done, styles = place, [*styles, style] if opens else styles[:-1]
        shown.append(text[done:].rstrip("\n") + "\n")
    return shown
