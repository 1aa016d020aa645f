"""Telling a source that is not labelled for a type from one that happens to have none of it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

from spanbert_fast.documents.document import UNLABELLED, Complete, Document
from spanbert_fast.documents.names import folded
from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.io.settings import Settings

_IMPLAUSIBLE = 5  # Where so many are expected, chance gives none less than once in a hundred times.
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
    return Tally([*(label for label, _ in marks), *example.dropped.get(part, ())], len(example.text))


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
    sources, evidence = _tallies(examples, partial(tally, part)), _tallies(others, partial(tally, part))
    rates = _rates([*sources.values(), *evidence.values()], part)
    spellings = {folded(label): label for e in (*others, *examples) for label in tally(part, e).labels}
    silent = {example.source for example in examples if not says_its_types(example)}
    types: dict[str, Collection[str]] = {}
    with noting("source", report) as note:
        for name, (counts, size) in sources.items():
            absent = sorted(label for label, rate in rates.items() if not counts[label] and rate * size >= _IMPLAUSIBLE)
            if absent and counts and name in silent:
                types[name] = [spelling for label, spelling in spellings.items() if label not in absent]
                note(
                    f"it has no {' or '.join(repr(spellings[label]) for label in absent)}, which the other data has "
                    "often, so it counts as not labelled for that. If it truly has none, pass --absent-labels negative",
                    name,
                )
    return [labelled_for(e, types[e.source]) if e.source in types else e for e in examples]


def _tallies(examples: Sequence[Any], tally_of: Callable[[Any], Tally]) -> dict[str, tuple[Counter[str], int]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    sizes = Counter[str]()
    for example in examples:
        labels, size = tally_of(example)
        counts[example.source].update(map(folded, labels))
        sizes[example.source] += size if example.complete != UNLABELLED else 0
    return {name: (counts[name], sizes[name]) for name in counts}


def _rates(sources: Sequence[tuple[Counter[str], int]], part: str) -> dict[str, float]:
    """Of each label, in the sources that have it.

    One that nearly all their texts have is what those were sorted by, so the texts of other files do lack it.
    """
    rates = {}
    for label in {label for counts, _ in sources for label in counts}:
        having = [(counts[label], size) for counts, size in sources if counts[label]]
        rates[label] = sum(count for count, _ in having) / max(1, sum(size for _, size in having))
    return {label: rate for label, rate in rates.items() if part != "label" or rate < _NEARLY_ALL}
