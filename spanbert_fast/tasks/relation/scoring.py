"""For pairs, TACRED's micro F1 and SemEval-2010 task 8's macro F1; for documents, the F1 of exact matches."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

from spanbert_fast.documents.comparison import Compared, Scored
from spanbert_fast.documents.document import Document
from spanbert_fast.documents.names import as_name
from spanbert_fast.formats.folders import files_in
from spanbert_fast.formats.pairs import ends_of, negative_among, numbered_lines, relations_in, relations_of
from spanbert_fast.formats.reading import holds_documents
from spanbert_fast.formats.registry import PAIR_INPUTS
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import Input, open_input
from spanbert_fast.io.messages import counted, log, warn
from spanbert_fast.io.sources import Source, file_name, sources_of
from spanbert_fast.tasks.ids import by_id, matched_by_file, require_known_ids
from spanbert_fast.tasks.labels import label_of, probabilities_in, spelled_alike, warn_of_strays
from spanbert_fast.tasks.relation.config import MetricConfig, RelationScoreConfig, refuse_for_documents
from spanbert_fast.tasks.span_scoring import log_table, precision_recall_f1, score_marks, side_by_side

_DIRECTION = re.compile(r"\((e1,e2|e2,e1)\)$")
_COMMONER_THAN_A_RELATION = 0.75
_SHAPE = 'Each line is an id, a tab and a label; or, in a .jsonl file, {"id": "1", "relation": "founder_of"}.'


@dataclass(frozen=True)
class _Answer:
    id: str
    label: str
    place: str
    pair: Document | None = None
    """If its file has the sentence."""
    probabilities: Any = None


def resolved(config: MetricConfig, labels: Sequence[str]) -> MetricConfig:
    metric = config.metric
    if metric == "auto":
        metric = "semeval" if any(map(_DIRECTION.search, labels)) else "tacred"
    negative = config.negative_label or negative_among(labels) or ("Other" if metric == "semeval" else "no_relation")
    if negative not in labels and not config.negative_label:
        [(commonest, count)] = Counter(labels).most_common(1)
        if count > max(_COMMONER_THAN_A_RELATION * len(labels), 20) and count < len(labels):
            raise InputError(
                f"{count / len(labels):.0%} of the examples have the label {commonest!r}. If it means no relation, "
                f"pass --negative-label {shlex.quote(commonest)}; if every label is a relation, --negative-label none."
            )
    if negative not in labels and (config.negative_label or metric == "tacred"):
        log(f"No example has the label {negative!r}, so every label is scored. --negative-label names one that is not.")
    return MetricConfig(metric=metric, negative_label=negative)


def score(gold: Sequence[str], predicted: Sequence[str | None], config: MetricConfig) -> dict[str, Any]:
    """None is a skipped example. SemEval pools a relation's two directions, and a hit needs the right one."""
    is_semeval = config.metric == "semeval"

    def counts(labels: Sequence[str | None]) -> Counter[str]:
        scored = (label for label in labels if label not in (None, config.negative_label))
        return Counter(_DIRECTION.sub("", label) if is_semeval else label for label in scored if label)

    wanted, given = counts(gold), counts(predicted)
    hits = counts([label for label, answer in zip(gold, predicted, strict=True) if label == answer])
    names = sorted(wanted if is_semeval else wanted | given)
    table = {
        name: precision_recall_f1(hits[name], given[name], hits[name], wanted[name])
        | {"gold": wanted[name], "predicted": given[name]}
        for name in names
    }
    micro = precision_recall_f1(hits.total(), sum(given[name] for name in names), hits.total(), wanted.total())
    macro = {metric: fmean([table[name][metric] for name in wanted] or [0]) for metric in micro}
    both = {"micro_f1": micro["f1"], "macro_f1": macro["f1"]}
    return {"metric": config.metric, **(macro if is_semeval else micro), **both, "relations": table}


def score_documents(gold: Sequence[Document], predicted: Sequence[Document]) -> dict[str, Any]:
    """A relation is right if its label is, and its entities' offsets and types. Papers call that strict, or Rel+."""
    strict, lenient = (
        score_marks(gold, predicted, partial(_relations, typed), "relations", "relations") for typed in (True, False)
    )
    return {"metric": "strict", **strict, "f1_without_types": lenient["f1"]}


def _relations(with_types: bool, document: Document) -> set[tuple[str, Any]]:
    ends = [(entity.start, entity.end, with_types and entity.label) for entity in document.entities or ()]
    return {(relation.label, (ends[relation.subject], ends[relation.object])) for relation in document.relations or ()}


def score_files(config: RelationScoreConfig) -> Scored:
    if holds_documents(config.gold) or holds_documents(config.pred):
        refuse_for_documents(config, "metric", "negative_label")
        gold, predicted = side_by_side(config, "relations")
        scored = Scored(score_documents(gold, predicted), "relations", map(Compared, gold, predicted))
    else:
        scored = _score_files_of_pairs(config)
    log_table(scored.metrics["relations"], "relation")
    return scored


def _score_files_of_pairs(config: RelationScoreConfig) -> Scored:
    gold_files, predicted_files = (files_in(sources_of(names), PAIR_INPUTS) for names in (config.gold, config.pred))
    gold, predicted = matched_by_file(
        [(file_name(source), answer) for source in gold_files for _, answer in _read_answers(source)],
        [answer for source in predicted_files for answer in _read_answers(source)],
        lambda answer: answer.pair and _input_of(answer.pair),
    )
    gold, predicted = spelled_alike(gold, predicted)
    require_known_ids(predicted, by_id(gold))
    labels = [answer.label for answer in gold]
    answers = {name: answer.label for name, answer in by_id(predicted).items()}
    directed = [any(map(_DIRECTION.search, side)) for side in (labels, answers.values())]
    pooled = [{_DIRECTION.sub("", label) for label in side} - {"Other"} for side in (labels, answers.values())]
    if directed[0] != directed[1] and pooled[0] & pooled[1]:
        raise InputError(
            f"{(predicted_files if directed[0] else gold_files)[0]}: its labels have no direction, such as (e1,e2), "
            "and the other file's have, so none could match. For SemEval's test set, give --gold TEST_FILE_FULL.TXT."
        )
    warn_of_strays(predicted, labels)
    if skipped := len(gold) - len(answers):
        warn(f"no prediction for {counted(skipped, 'example')} of {len(gold):,}, which lowers the recall.")
    metric = resolved(config, [*labels, *answers.values()])
    metrics = score(labels, [answers.get(answer.id) for answer in gold], metric)
    return Scored(metrics, "label", _compared(gold, by_id(predicted), metric.negative_label))


def _compared(gold: Sequence[_Answer], answers: Mapping[str, _Answer], negative: str | None) -> Iterator[Compared]:
    for key in gold:
        answer = answers.get(key.id)
        pair = key.pair or (answer and answer.pair) or Document(text="")
        pair = replace(pair, id=key.id, place=key.place)
        right, given = ([side.label] if side and side.label != negative else [] for side in (key, answer))
        probabilities = probabilities_in(answer and answer.probabilities)
        yield Compared(replace(pair, labels=right), replace(pair, labels=given), probabilities)


def _read_answers(source: Source) -> list[tuple[str | None, _Answer]]:
    """A key or predictions, or any labelled data. Each comes with the file that it says it is for."""
    answers = []
    with open_input(source, _SHAPE) as file:
        for origin, name, label, location, pair, probabilities in _fields_in(file):
            if not (label := as_name(label)):
                raise InputError(f"{location}: the field 'relation', its label, is missing or empty. {_SHAPE}")
            answers.append((origin, _Answer(name, label, location, pair, probabilities)))
    if not answers:
        raise InputError(f"{source}: it holds no label. {_SHAPE}")
    return answers


def _fields_in(file: Input) -> Iterator[tuple[str | None, str, Any, str, Document | None, Any]]:
    """Each answer's file, id, label, location, sentence and probabilities."""
    if file.has_records:
        records = list(file.records(_SHAPE))
        inputs: list[Document | None] = [None] * len(records)
        with suppress(InputError):  # A key has only ids and labels.
            inputs = list(relations_of(records, is_labelled=True, report=DataReport()))
        for number, ((location, record), shown) in enumerate(zip(records, inputs, strict=False), start=1):
            name = as_name(record.get("id")) or str(number)
            yield (
                as_name(record.get("file")),
                name,
                record.get("relation"),
                location,
                shown,
                record.get("probabilities"),
            )
    elif "<e1>" in file.start.lstrip().partition("\n")[0]:
        for relation in relations_in(file, needs_labels=True):
            yield None, relation.id, label_of(relation), relation.place, relation, None
    else:
        for location, line in numbered_lines(file):
            name, *label = line.split("\t" if "\t" in line else None, 1)
            yield None, name.strip(), label[0] if label else None, location, None, None


def _input_of(relation: Document) -> str:
    """One sentence may hold several pairs."""
    return "|".join([relation.text, *(f"{entity.start}-{entity.end}" for entity in ends_of(relation))])
