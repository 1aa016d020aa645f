"""Texts with a model's suggestions, as Label Studio and doccano import them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, Literal, NamedTuple
from xml.sax.saxutils import quoteattr

from spanbert_fast.documents.document import Document
from spanbert_fast.documents.splitting import word_offsets
from spanbert_fast.io.json_files import json_bytes, json_lines

Project = Literal["entities", "relations", "answers", "label", "labels"]
"""What is labelled. The last two are one label for a text, and several."""


class Suggestion(NamedTuple):
    document: Document
    """With what the model would predict."""
    doubts: Mapping[str, float]
    """The words that the model is unsure of, each with how unsure, from 0 to 1."""
    pair: str | None = None
    """The second text, or the question."""


def doubt(probability: float) -> float:
    """It is 1 at a probability of a half. The root gives weight to low probabilities, since models are too sure."""
    return max(0.0, 4 * probability * (1 - probability)) ** 0.5


def doubts_in(texts: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Each text comes with the doubt of all its words."""
    doubts: dict[str, float] = {}
    for text, value in texts:
        for start, end in word_offsets(text):
            word = text[start:end].casefold()
            doubts[word] = max(value, doubts.get(word, 0))
    return doubts


def for_label_studio(suggestions: Sequence[Suggestion], project: Project) -> Iterator[bytes]:
    """The suggestions are predictions, so a task that nobody submits has no annotation, and is never learned."""
    for number, (document, _, pair) in enumerate(suggestions):
        data = {"text": document.text, "source": document.id}
        data |= {} if pair is None else {"question" if project == "answers" else "pair": pair}
        task = {"data": data, "predictions": [{"model_version": "spanbert-fast", "result": list(_results(document))}]}
        yield (b",\n" if number else b"[\n") + json_bytes(task)
    yield b"\n]\n" if suggestions else b"[]\n"


def _results(document: Document) -> Iterator[dict[str, Any]]:
    control = {"from_name": "label", "to_name": "text"}
    spans: list[tuple[Any, str]] = [(entity, entity.label) for entity in document.entities or ()]
    for number, (span, label) in enumerate([*spans, *((a, "Answer") for a in document.answers or () if a.text)]):
        value = {"start": span.start, "end": span.end, "text": span.text, "labels": [label]}
        yield {"id": f"e{number}", **control, "type": "labels", "value": value}
    for relation in document.relations or ():
        ends = {"from_id": f"e{relation.subject}", "to_id": f"e{relation.object}"}
        yield {**ends, "type": "relation", "direction": "right", "labels": [relation.label]}
    if document.labels:
        yield {**control, "type": "choices", "value": {"choices": list(document.labels)}}


def label_studio_interface(suggestions: Sequence[Suggestion], project: Project, labels: Sequence[str]) -> str:
    """The project's labelling configuration, with the names that the tasks use."""

    def tags(name: str, values: Iterable[str]) -> str:
        return "".join(f"<{name} value={quoteattr(value)}/>" for value in values)

    parts = ['<Text name="text" value="$text"/>']
    if any(suggestion.pair is not None for suggestion in suggestions):
        parts.append('<Header value="$question"/>' if project == "answers" else '<Text name="pair" value="$pair"/>')
    if project in ("label", "labels"):
        choice = "single" if project == "label" else "multiple"
        parts.append(f'<Choices name="label" toName="text" choice="{choice}">{tags("Choice", labels)}</Choices>')
    else:
        marked = sorted({entity.label for suggestion in suggestions for entity in suggestion.document.entities or ()})
        types = {"entities": labels, "relations": marked, "answers": ["Answer"]}[project]
        parts.append(f'<Labels name="label" toName="text">{tags("Label", types)}</Labels>')
    if project == "relations":
        parts.append(f"<Relations>{tags('Relation', labels)}</Relations>")
    return "\n".join(["<View>", *(f"  {part}" for part in parts), "</View>"])


def for_doccano(suggestions: Sequence[Suggestion], project: Project) -> Iterator[bytes]:
    """Its offsets count UTF-16 units, and its ids run through the whole file."""
    ids = count()

    def record(document: Document) -> dict[str, Any]:
        def units(offset: int) -> int:
            return len(document.text[:offset].encode("utf-16-le", "surrogatepass")) // 2

        shared = {"text": document.text, "source": document.id}
        spans = [[units(entity.start), units(entity.end), entity.label] for entity in document.entities or ()]
        if project != "relations":
            return {**shared, "label": spans or list(document.labels or ())}
        entities = [
            dict(zip(("id", "start_offset", "end_offset", "label"), [next(ids), *span], strict=True)) for span in spans
        ]
        relations = [
            {"from_id": entities[r.subject]["id"], "to_id": entities[r.object]["id"], "type": r.label}
            for r in document.relations or ()
        ]
        return {**shared, "entities": entities, "relations": relations}

    return json_lines(record(suggestion.document) for suggestion in suggestions)
