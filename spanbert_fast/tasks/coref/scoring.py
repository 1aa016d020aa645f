"""MUC, B-cubed and CEAF-e, as the CoNLL reference scorer 8.01 computes them (Pradhan et al. 2014)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.documents.comparison import Compared, Scored
from spanbert_fast.documents.document import Document, WordClusters, WordSpan
from spanbert_fast.documents.words import mentions_in, word_clusters
from spanbert_fast.formats.coreference import distinctly_named, read_all
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import counted, warn
from spanbert_fast.io.sources import file_name, sources_of
from spanbert_fast.tasks.coref.config import CorefScoreConfig
from spanbert_fast.tasks.ids import files_side_by_side, matched_by_file
from spanbert_fast.tasks.span_scoring import precision_recall_f1

_METRICS = ("muc", "b_cubed", "ceaf_e")
_InFiles = list[tuple[str | None, Document]]


def score_files(config: CorefScoreConfig) -> Scored:
    gold = [(file_name(source), document) for source, document in read_all(sources_of(config.gold))]
    predicted = [
        (found.origin.predicted_for, found) for _, found in read_all(sources_of(config.pred), is_response=True)
    ]
    has_names = all(document.origin.is_named for _, document in gold)  # Then those decide, as in the reference scorer.
    keys, responses = matched_by_file(
        gold, _named_as_gold(predicted, gold), lambda document: None if has_names else "".join(document.word_texts)
    )
    keys = distinctly_named(keys)
    pairs = paired(keys, distinctly_named(responses))
    return Scored(score(pairs, config.singletons), "clusters", _compared(keys, pairs, config.singletons))


def _compared(
    gold: Sequence[Document], pairs: Sequence[tuple[WordClusters, WordClusters]], singletons: bool
) -> Iterator[Compared]:
    """Both in the gold document's text. One that has no cluster need not have its prediction's words."""
    for document, pair in zip(gold, pairs, strict=True):
        words = len(document.word_texts)
        kept = ([[m for m in c if m[1] < words] for c in side if singletons or len(c) > 1] for side in pair)
        key, response = (replace(document, clusters=mentions_in(document, filter(None, side))) for side in kept)
        yield Compared(key, response)


def _named_as_gold(predicted: _InFiles, gold: _InFiles) -> _InFiles:
    """A nameless document's name depends on what else was read with it, so those of one file are matched in order."""
    renamed: _InFiles = []
    for file, keys, responses in files_side_by_side(gold, predicted):
        are_named_alike = {key.id for key in keys} == {response.id for response in responses}
        if len(keys) == len(responses) and not are_named_alike and not any(key.origin.is_named for key in keys):
            responses = [replace(response, id=key.id) for key, response in zip(keys, responses, strict=True)]
        renamed += [(file, response) for response in responses]
    return renamed


def score(pairs: Iterable[tuple[WordClusters, WordClusters]], singletons: bool = True) -> dict[str, Any]:
    """Each pair is a document's key and its response."""
    totals = np.zeros((4, 4))
    for key, response in pairs:
        response = _without_repeats(response, key)
        totals += _counts(*([c for c in side if singletons or len(c) > 1] for side in (key, response)))
    *metrics, mentions = (precision_recall_f1(*row) for row in totals.tolist())
    mean = sum(metric["f1"] for metric in metrics) / len(metrics)
    return dict(zip(_METRICS, metrics, strict=True)) | {"conll_f1": mean, "mention_f1": mentions["f1"]}


def _without_repeats(response: WordClusters, key: WordClusters) -> WordClusters:
    """A right mention counts where it first stands. A wrong one counts against the response every time."""
    right, seen = {mention for cluster in key for mention in cluster}, set()
    kept: WordClusters = []
    for cluster in response:
        kept.append([])
        for mention in cluster:
            if mention not in right or mention not in seen:
                kept[-1].append(mention)
            seen.add(mention)
    return [cluster for cluster in kept if cluster]


def _counts(key: WordClusters, response: WordClusters) -> list[tuple[float, float, float, float]]:
    """The numerator and denominator of precision, then of recall: for each metric, and for finding mentions."""
    owners: dict[WordSpan, list[int]] = defaultdict(list)
    for number, cluster in enumerate(key):
        for mention in cluster:
            owners[mention].append(number)
    common = Counter((k, r) for r, cluster in enumerate(response) for m in cluster for k in owners.get(m, ()))
    # Where the key marks a mention twice, MUC and B-cubed look it up in its last cluster.
    found = Counter((owners[m][-1], r) for r, cluster in enumerate(response) for m in cluster if m in owners)
    links = sum(count - 1 for count in found.values())
    precise = sum(count * common[k, r] / len(response[r]) for (k, r), count in found.items())
    recalled = sum(count * common[k, r] / len(key[k]) for (k, r), count in found.items())
    aligned = _best_alignment({(k, r): 2 * n / (len(key[k]) + len(response[r])) for (k, r), n in common.items()})
    gold, predicted = sum(map(len, key)), sum(map(len, response))
    return [
        (links, predicted - len(response), links, gold - len(key)),
        (precise, predicted, recalled, gold),
        (aligned, len(response), aligned, len(key)),
        (found.total(), len({mention for cluster in response for mention in cluster}), found.total(), len(owners)),
    ]


def _best_alignment(similarities: dict[tuple[int, int], float]) -> float:
    if not similarities:
        return 0.0
    rows, columns = (np.unique(side, return_inverse=True)[1] for side in zip(*similarities, strict=True))
    matrix = np.zeros((rows.max() + 1, columns.max() + 1))
    matrix[rows, columns] = list(similarities.values())
    return _heaviest_matching(matrix.T if len(matrix) > matrix.shape[1] else matrix)


def _heaviest_matching(weights: NDArray[np.float64]) -> float:
    """The Hungarian method, for no more rows than columns. SciPy's would add half to the size of the runtime.

    Each row in turn takes a free column along the cheapest path of reassignments, which Dijkstra's method finds.
    The prices keep every step's cost from being negative, and that of a matched pair at zero.
    """
    rows, columns = weights.shape
    row_prices, column_prices = np.zeros(rows), np.zeros(columns)
    owners = np.full(columns, -1)
    for new_row in range(rows):
        costs, previous, is_open = np.full(columns, np.inf), np.full(columns, -1), np.ones(columns, bool)
        row, column, cost = new_row, -1, 0.0
        while row >= 0:
            through = cost + row_prices[row] + column_prices - weights[row]
            is_cheaper = is_open & (through < costs)
            costs[is_cheaper], previous[is_cheaper] = through[is_cheaper], column
            cost = costs[is_open].min()
            cheapest = np.flatnonzero(is_open & (costs == cost))
            column = int(cheapest[owners[cheapest].argmin()])  # A free one ends the search, and ties are many.
            row, is_open[column] = owners[column], False
        passed = ~is_open & (owners >= 0)
        row_prices[new_row] -= cost
        row_prices[owners[passed]] -= cost - costs[passed]
        column_prices[passed] += cost - costs[passed]
        while column >= 0:
            owners[column] = owners[previous[column]] if previous[column] >= 0 else new_row
            column = previous[column]
    return float(weights[owners[owners >= 0], owners >= 0].sum())


def paired(gold: Sequence[Document], predicted: Sequence[Document]) -> list[tuple[WordClusters, WordClusters]]:
    """Documents are matched by name. One with no prediction has its mentions counted as missed."""
    responses = {document.id: document for document in predicted}
    if len(gold) == len(predicted) == 1 and not (gold[0].origin.is_named and predicted[0].origin.is_named):
        responses = {gold[0].id: predicted[0]}
    missing = [document for document in gold if document.id not in responses]
    if len(missing) == len(gold):
        raise InputError(
            f"{predicted[0].place}: no document here has the name of a gold one: this is {predicted[0].id!r}, and "
            f"{gold[0].place} is {gold[0].id!r}. Give --pred the predictions for this --gold."
        )
    if missing:
        warn(f"no prediction for {counted(len(missing), 'gold document')}, such as {missing[0].id!r}.")
    if extra := len(responses) - len(gold) + len(missing):
        warn(f"{counted(extra, 'predicted document')} with no gold one left out.")
    pairs = []
    for document in gold:
        response = responses.get(document.id)
        if response and document.clusters and len(response.word_texts) != len(document.word_texts):
            raise InputError(
                f"{response.place}: it has {len(response.word_texts):,} words, and {document.place} has "
                f"{len(document.word_texts):,}, so their mentions cannot be compared. Run `predict` on the gold file."
            )
        if response and 2 * sum(map(str.__ne__, response.word_texts, document.word_texts)) > len(document.word_texts):
            raise InputError(
                f"{response.place}: most of its words differ from those of {document.place}. Run `predict` on "
                "the gold file."
            )
        pairs.append((word_clusters(document.clusters), word_clusters(response.clusters if response else None)))
    return pairs
