"""Telling a source that is not labelled for a type from one that happens to have none of it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from spanbert_fast.documents.document import UNLABELLED, Complete, Document
from spanbert_fast.documents.names import folded
from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.io.settings import Settings

_IMPLAUSIBLE = 5  # Where so many are expected, chance gives none less than once in a hundred times.
STRAY_SHARE = 0.03  # So few of them are slips.
_NEARLY_ALL = 0.9


@dataclass(kw_only=True, frozen=True)
class AbsentLabelsConfig(Settings):
    absent_labels: Literal["auto", "negative"] = "auto"
    """Whether a file that has none of a type truly has none. auto takes it as unlabelled if the others have many."""


class Tally(NamedTuple):
    labels: Sequence[str]
    size: int


def tally(part: str, example: Any) -> Tally:
    """`part` is "entities", "relations", or "label" for a text's several. A repeated entity counts once."""
    if not isinstance(example, Document):
        return Tally(example.label, 1)
    marks = {(mark.label, getattr(mark, "text", mark)): None for mark in getattr(example, part) or ()}
    labels = [*(label for label, _ in marks), *example.dropped.get(part, ())]
    return Tally(labels, len(example.text) if labels else 0)  # An empty text may never have been opened.


def says_its_types(example: Any) -> bool:
    """An empty `complete` vouches for everything."""
    complete = example.complete
    return complete is not None and (complete.types is not None or complete in (Complete(), UNLABELLED))


def labelled_for(example: Any, types: Iterable[str]) -> Any:
    """Unless it says otherwise itself."""
    if says_its_types(example):
        return example
    return replace(example, complete=replace(example.complete or Complete(), types=tuple(sorted(types))))


def with_absent_unlabelled(
    examples: Sequence[Any], part: str, report: DataReport | None, others: Sequence[Any] = ()
) -> list[Any]:
    """Each source's examples are `complete` only for the types that it has, or may lack by chance.

    The evidence is the other sources among the `examples` and the `others`. One with no label at all is left alone.
    """
    sources, evidence = _tallies(examples, part), list(_tallies(others, part).values())
    spellings = {folded(label): label for e in (*others, *examples) for label in tally(part, e).labels}
    silent = {example.source for example in examples if not says_its_types(example)}
    types: dict[str, Collection[str]] = {}
    with noting("file", report) as note:
        for name, (counts, size) in sources.items():
            rates = _rates([*(source for other, source in sources.items() if other != name), *evidence])
            expected = {label: rate * size for label, rate in rates.items() if rate * size >= _IMPLAUSIBLE}
            absent = sorted(label for label, count in expected.items() if counts[label] <= STRAY_SHARE * count)
            # If nearly all its texts have one label, they were sorted by their labels, and do lack the others.
            is_sorted = part == "label" and max(counts.values(), default=0) >= _NEARLY_ALL * size
            if absent and counts and name in silent and not is_sorted:
                types[name] = [spelling for label, spelling in spellings.items() if label not in absent]
                note(
                    f"it has {'hardly any' if counts.keys() & absent else 'no'} "
                    f"{' or '.join(repr(spellings[label]) for label in absent)}, which the other data has often, so it "
                    "counts as not labelled for that. If it is fully labelled, pass --absent-labels negative",
                    name,
                )
    return [labelled_for(e, types[e.source]) if e.source in types else e for e in examples]


def _tallies(examples: Sequence[Any], part: str) -> dict[str, tuple[Counter[str], int]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    sizes = Counter[str]()
    for example in examples:
        labels, size = tally(part, example)
        counts[example.source].update(map(folded, labels))
        sizes[example.source] += size
    return {name: (counts[name], sizes[name]) for name in counts}


def _rates(sources: Sequence[tuple[Counter[str], int]]) -> dict[str, float]:
    """Of each label, in the sources that have it."""
    counts, sizes = Counter[str](), Counter[str]()
    for own, size in sources:
        counts.update(own)
        sizes.update(dict.fromkeys(own, size))
    return {label: count / max(1, sizes[label]) for label, count in counts.items()}
