"""The set of labels: learning it from examples, and noting labels outside it."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from spanbert_fast.documents.document import Document
from spanbert_fast.documents.names import folded
from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import counted, warn


def label_of(example: Any) -> Any:
    """A document is a pair of entities here, and its label is that of their relation."""
    if isinstance(example, Document):
        return example.relations[0].label if example.relations else None
    return example.label


def labels_in(example: Any) -> tuple[str, ...]:
    """An example may have several, as a tuple."""
    label = label_of(example)
    return label if isinstance(label, tuple) else (str(label),)


def with_label_sets(examples: Iterable[Any]) -> list[Any]:
    """A single label becomes a set of one."""
    return [replace(example, label=labels_in(example)) for example in examples]


def has_label_sets(examples: Iterable[Any]) -> bool:
    return any(isinstance(example.label, tuple) for example in examples)


def labels_of(examples: Sequence[Any], known: Sequence[str] = (), keeps_all: bool = False) -> list[str]:
    """`known` are the starting model's."""
    if len(set(map(label_of, examples))) < 2:
        first = label_of(examples[0])
        raise InputError(
            f"{examples[0].place}: this and every other training example has the label "
            f"{list(first) if isinstance(first, tuple) else first!r}. Give examples of at least two labels."
        )
    return with_known(distinct_labels(examples), known, keeps_all)


def distinct_labels(examples: Sequence[Any]) -> list[str]:
    return sorted({label for example in examples for label in labels_in(example)})


def with_known(labels: Sequence[str], known: Sequence[str], keeps_all: bool = False) -> list[str]:
    """A model that goes on with mostly the labels that it has keeps those too that the new data happens to lack."""
    is_the_same_task = keeps_all or 2 * len(set(labels) & set(known)) > len(labels)
    return sorted({*labels, *known} if is_the_same_task else labels)


def with_one_spelling(examples: Sequence[Any], known: Collection[str], report: DataReport | None) -> list[Any]:
    """Labels that differ only as Good, good and good. do are one. A `known` spelling wins, and else the commonest.

    An example is a `Document`, or has a `label`.
    """
    counts = Counter(pair for example in examples for pair in _spellings_in(example))
    known_spellings = {folded(label): label for label in sorted(known, reverse=True)}
    usual: dict[tuple[str, str], str] = {}
    changes: dict[tuple[str, str], str] = {}
    for (part, label), _ in counts.most_common():
        spelling = usual.setdefault((part, folded(label)), known_spellings.get(folded(label), label))
        if spelling != label and label not in known:
            changes[part, label] = spelling
    if not changes:
        return list(examples)
    with noting("label", report) as note:
        for example in examples:
            for pair in filter(changes.__contains__, _spellings_in(example)):
                note(f"{pair[1]!r} is read as {changes[pair]!r}", example.place)
    return [_respelled(example, changes) for example in examples]


def spelled_alike(gold: Sequence[Any], predicted: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    both = with_one_spelling([*gold, *predicted], (), None)
    return both[: len(gold)], both[len(gold) :]


def _spellings_in(example: Any) -> list[tuple[str, str]]:
    """Each with the part that it is in."""
    if isinstance(example, Document):
        return [(part, mark.label) for part in ("entities", "relations") for mark in getattr(example, part) or ()]
    return [("label", label) for label in labels_in(example)] if isinstance(example.label, str | tuple) else []


def _respelled(example: Any, changes: dict[tuple[str, str], str]) -> Any:
    if isinstance(example, Document):
        parts: dict[str, Any] = {
            part: marks and [replace(mark, label=changes.get((part, mark.label), mark.label)) for mark in marks]
            for part, marks in (("entities", example.entities), ("relations", example.relations))
        }
        return replace(example, **parts)
    labels = [changes.get(pair, pair[1]) for pair in _spellings_in(example)]
    return replace(example, label=tuple(sorted(set(labels))) if isinstance(example.label, tuple) else labels[0])


def probabilities_in(field: Any) -> dict[str, float]:
    """From a prediction's record, which any program may have written."""
    items = field.items() if isinstance(field, dict) else ()
    return {label: round(p, 4) for label, p in items if isinstance(p, int | float) and 0 <= p <= 1}


def note_unseen(dev: Sequence[Any], labels: Sequence[str], report: DataReport) -> None:
    known = set(labels)
    with noting("dev example", report) as note:
        for example in dev:
            for label in dict.fromkeys(label for label in labels_in(example) if label not in known):
                note("it has a label never seen in training, which must count as wrong", example.place, label)


def warn_of_strays(predicted: Sequence[Any], labels: Sequence[str], what: str = "{}") -> None:
    """`what` is wrong in such predictions, if they are not so as a whole."""
    known, such_as = set(labels), f", with such as {labels[0]!r}," if labels else ""
    if others := [example for example in predicted if not known.issuperset(labels_in(example))]:
        names = dict.fromkeys(label for example in others for label in labels_in(example) if label not in known)
        warn(
            f"{what.format(counted(len(others), 'prediction'))} must count as wrong, having a label that the gold "
            f"data{such_as} lacks: {listed(list(names), 20)}. The first is at {others[0].place}."
        )


def listed(labels: Sequence[str], most: int) -> str:
    return ", ".join(map(repr, labels[:most])) + (", ..." if len(labels) > most else "")
