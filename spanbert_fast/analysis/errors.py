"""What a model gets wrong: each error with its kind, gold beside predicted."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from statistics import pstdev

from spanbert_fast.analysis.links import mentions_compared
from spanbert_fast.documents.comparison import Annotated, Compared, Error, ErrorList, Kind, Part
from spanbert_fast.documents.document import Complete, Document, Offsets
from spanbert_fast.documents.splitting import sentence_around, sentence_edges

Outcome = tuple[Kind | None, Annotated | None, Annotated | None]
"""Its kind, which is None if it is right, the gold side and the predicted one."""
_Rule = tuple[Kind | None, Callable[[Annotated, Annotated], bool]]
_OTHER_DIRECTION = str.maketrans("12", "21")  # As in SemEval's (e1,e2).
_QUOTED = 2000  # Characters of a text whose label is wrong.


def find_errors(part: Part, compared: Iterable[Compared]) -> ErrorList:
    """The surest come first, since a model that is sure and wrong has often met a wrong label."""
    if part == "number":
        return _wrong_numbers(list(compared))
    found = ErrorList()
    for pair in compared:
        edges: Sequence[int] = ()
        for kind, gold, predicted in _OUTCOMES[part](pair):
            if kind in (None, "type", "missed", "spurious") and not (kind == "spurious" and gold):
                found.confusion[gold and gold.label, predicted and predicted.label] += 1
            if kind:
                edges = edges or sentence_edges(pair.gold)
                found.errors.append(_error(pair, edges, kind, gold, predicted))
    found.errors.sort(key=lambda error: 1 if error.score is None else -error.score)
    return found


def _error(
    pair: Compared, edges: Sequence[int], kind: Kind, gold: Annotated | None, predicted: Annotated | None
) -> Error:
    document, sides = pair.gold, [side for side in (predicted, gold) if side]
    offsets = [offset for side in sides for span in side.spans for offset in span]
    context = (0, min(len(document.text), _QUOTED))
    if offsets:
        context = sentence_around(document.text, edges, min(offsets), max(offsets))
    question = document.answers[0].question if document.answers else None
    return Error(document, kind, gold, predicted, _sureness(pair, gold, predicted), context, question)


def _sureness(pair: Compared, gold: Annotated | None, predicted: Annotated | None) -> float | None:
    """Of a missed span, the predictions say nothing."""
    if predicted:
        return predicted.score
    if pair.predicted.answers:
        return pair.predicted.answers[0].score
    return round(1 - pair.probabilities[gold.label], 4) if gold and gold.label in pair.probabilities else None


def _overlap(one: Offsets, other: Offsets) -> bool:
    return one[0] < other[1] and other[0] < one[1]


def _all_overlap(gold: Annotated, predicted: Annotated) -> bool:
    return all(map(_overlap, gold.spans, predicted.spans))


# In order: a gold and a predicted annotation are one error if they meet a rule, and neither has met an earlier one.
_SPAN_RULES: list[_Rule] = [
    (None, lambda gold, predicted: gold[:3] == predicted[:3]),
    ("type", lambda gold, predicted: gold.spans == predicted.spans),
    ("boundary", lambda gold, predicted: gold.label == predicted.label and _all_overlap(gold, predicted)),
    ("type", _all_overlap),
]
_RELATION_RULES: list[_Rule] = [*_SPAN_RULES, ("link", lambda gold, predicted: gold.label == predicted.label)]


def _matched(gold: Iterable[Annotated], predicted: Iterable[Annotated], rules: Sequence[_Rule]) -> Iterator[Outcome]:
    """Each annotation is in one outcome. Only those that overlap somewhere are tried against the rules."""
    keys, responses = (list({mark[:3]: mark for mark in side}.values()) for side in (gold, predicted))
    spans = sorted((*span, number) for number, response in enumerate(responses) for span in response.spans)
    longest = max((end - start for start, end, _ in spans), default=0)

    def near(key: Annotated) -> list[int]:
        return [
            number
            for start, end in key.spans
            for _, other_end, number in spans[bisect_left(spans, (start - longest,)) : bisect_left(spans, (end,))]
            if other_end > start
        ]

    candidates = [(at, number) for at, key in enumerate(keys) for number in near(key)]
    keys_left, responses_left = dict(enumerate(keys)), dict(enumerate(responses))
    for (kind, is_met), (at, number) in product(rules, candidates):
        if at in keys_left and number in responses_left and is_met(keys[at], responses[number]):
            yield kind, keys_left.pop(at), responses_left.pop(number)
    yield from (("missed", key, None) for key in keys_left.values())
    yield from (("spurious", None, response) for response in responses_left.values())


def _where_labelled(
    pair: Compared, part: Part, marks: Callable[[Document], list[Annotated]], rules: Sequence[_Rule]
) -> Iterator[Outcome]:
    gold, complete = marks(pair.gold), pair.gold.complete or Complete()
    right = {mark[:3] for mark in gold}
    judged = (mark for mark in marks(pair.predicted) if mark[:3] in right or complete.covers(mark.label, mark.spans))
    yield from _matched(gold, judged, rules)
    yield from (("missed", Annotated(label, "(it cannot be read)"), None) for label in pair.gold.dropped.get(part, ()))


def _entities_of(document: Document) -> list[Annotated]:
    return [Annotated(e.label, e.text, ((e.start, e.end),), e.score) for e in document.entities or ()]


def _relations_of(document: Document) -> list[Annotated]:
    """The text has the entities' types, since a relation is right only if those are."""
    entities, relations = document.entities or (), []
    for relation in document.relations or ():
        ends = entities[relation.subject], entities[relation.object]
        text = " → ".join(f"{end.text} ({end.label})" for end in ends)
        relations.append(Annotated(relation.label, text, tuple((end.start, end.end) for end in ends), relation.score))
    return relations


def _clusters(pair: Compared) -> Iterator[Outcome]:
    links, missed, spurious = mentions_compared(pair.gold.clusters or (), pair.predicted.clusters or ())
    yield from ((None if is_right else "link", gold, predicted) for is_right, gold, predicted in links)
    yield from _matched(missed, spurious, [("boundary", _all_overlap)])


def _answers(pair: Compared) -> Iterator[Outcome]:
    """Each side has one answer, which may be empty."""
    gold, predicted = (
        Annotated("answer", a.text, () if a.start is None or a.end is None else ((a.start, a.end),), a.score)
        if a.text
        else None
        for document in pair[:2]
        for a in document.answers or ()
    )
    if gold and predicted and gold.text == predicted.text:
        yield None, gold, predicted
    elif gold and predicted:
        is_near = gold.text in predicted.text or predicted.text in gold.text
        overlaps = gold.spans and predicted.spans and _all_overlap(gold, predicted)
        yield "boundary" if is_near or overlaps else "spurious", gold, predicted
    else:
        yield "missed" if gold else "spurious" if predicted else None, gold, predicted


def _labels_of(document: Document, pair: Compared) -> dict[str, Annotated]:
    """A relation's label comes with its two entities."""
    spans = tuple((entity.start, entity.end) for entity in pair.gold.entities or ())
    return {label: Annotated(label, label, spans, pair.probabilities.get(label)) for label in document.labels or ()}


def _label(pair: Compared) -> Iterator[Outcome]:
    gold, predicted = (next(iter(_labels_of(document, pair).values()), None) for document in pair[:2])
    kind: Kind = "type" if gold and predicted else "missed" if gold else "spurious"
    if (
        gold
        and predicted
        and gold.label == predicted.label.translate(_OTHER_DIRECTION)
        and gold.label.endswith(("e1)", "e2)"))
    ):
        kind = "link"
    yield None if gold == predicted else kind, gold, predicted


def _labels(pair: Compared) -> Iterator[Outcome]:
    gold, predicted = (_labels_of(document, pair) for document in pair[:2])
    for label in gold | predicted:
        kind: Kind | None = "spurious" if label not in gold else "missed" if label not in predicted else None
        yield kind, gold.get(label), predicted.get(label)


def _wrong_numbers(compared: Sequence[Compared]) -> ErrorList:
    """Those that are off by over half the gold numbers' standard deviation, the furthest first."""
    numbers = [[float(label) for document in pair[:2] for label in document.labels or ()] for pair in compared]
    tolerance = pstdev(gold for gold, _ in numbers) / 2
    distances = [abs(gold - predicted) for gold, predicted in numbers]
    found = ErrorList()
    for at in sorted(range(len(compared)), key=lambda at: -distances[at]):
        if distances[at] > tolerance:
            gold, predicted = (Annotated("number", f"{number:g}") for number in numbers[at])
            found.errors.append(_error(compared[at], (), "type", gold, predicted))
    return found


_OUTCOMES: dict[Part, Callable[[Compared], Iterator[Outcome]]] = {
    "entities": lambda pair: _where_labelled(pair, "entities", _entities_of, _SPAN_RULES),
    "relations": lambda pair: _where_labelled(pair, "relations", _relations_of, _RELATION_RULES),
    "clusters": _clusters,
    "answers": _answers,
    "label": _label,
    "labels": _labels,
}
