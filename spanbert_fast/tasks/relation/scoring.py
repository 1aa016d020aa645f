"""TACRED's micro F1 and SemEval-2010 task 8's macro F1, and the files that they are computed from."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from spanbert_fast.documents.names import as_name
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import Input, open_input
from spanbert_fast.io.messages import aligned, counted, muted, say, warn
from spanbert_fast.io.sources import Source, file_name, sources_of, with_folders_opened
from spanbert_fast.tasks.ids import by_id, matched_by_file, require_known_ids
from spanbert_fast.tasks.labelling.labels import spelled_alike, warn_of_strays
from spanbert_fast.tasks.metrics import precision_recall_f1
from spanbert_fast.tasks.relation.config import MetricConfig, RelationScoreConfig
from spanbert_fast.tasks.relation.reading import IN_FOLDERS, Relation, numbered_lines, relations_in, relations_of

_DIRECTION = re.compile(r"\((e1,e2|e2,e1)\)$")
_NEGATIVES = (
    "norelation", "norel", "na", "none", "nil", "null", "unrelated", "notrelated", "other", "o", "false", "ddifalse",
    "negative", "no",
)  # fmt: skip
_COMMONER_THAN_A_RELATION = 0.75
_SHAPE = 'Each line is an id, a tab and a label; or, in a .jsonl file, {"id": "1", "relation": "founder_of"}.'


@dataclass(frozen=True)
class _Answer:
    id: str
    label: str
    place: str
    text: str | None = None


def negative_among(labels: Collection[str]) -> str | None:
    """The label that means no relation, by the names that data sets give it."""
    by_letters = {re.sub(r"[\W_]", "", label).lower(): label for label in sorted(set(labels))}
    if "positive" in by_letters and len(by_letters) > 2:  # It is then a kind of correlation.
        by_letters.pop("negative", None)
    return next((by_letters[name] for name in _NEGATIVES if name in by_letters), None)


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
        say(f"No example has the label {negative!r}, so every label is scored. --negative-label names one that is not.")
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


def score_files(config: RelationScoreConfig) -> dict[str, Any]:
    gold_files, predicted_files = (
        with_folders_opened(sources_of(names), *IN_FOLDERS) for names in (config.gold, config.pred)
    )
    gold, predicted = matched_by_file(
        [(file_name(source), answer) for source in gold_files for _, answer in _read_answers(source)],
        [answer for source in predicted_files for answer in _read_answers(source)],
        lambda answer: answer.text,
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
    metrics = score(labels, [answers.get(answer.id) for answer in gold], resolved(config, [*labels, *answers.values()]))
    header = ["relation", "precision", "recall", "f1", "gold", "predicted"]
    say(aligned([header, *([name, *row.values()] for name, row in metrics["relations"].items())]))
    return metrics


def _read_answers(source: Source) -> list[tuple[str | None, _Answer]]:
    """A key or predictions, or any labelled data. Each comes with the file that it says it is for."""
    answers = []
    with open_input(source, _SHAPE) as file:
        for origin, name, label, place, text in _fields_in(file):
            if not (label := as_name(label)):
                raise InputError(f"{place}: the field 'relation', its label, is missing or empty. {_SHAPE}")
            answers.append((origin, _Answer(name, label, place, text if isinstance(text, str) else None)))
    if not answers:
        raise InputError(f"{source}: it holds no label. {_SHAPE}")
    return answers


def _fields_in(file: Input) -> Iterator[tuple[str | None, str, Any, str, Any]]:
    """Each answer's file, id, label, place and text."""
    if file.has_records:
        records = list(file.records(_SHAPE))
        inputs: list[str | None] = [None] * len(records)
        with suppress(InputError), muted():  # A key has only ids and labels.
            inputs = list(map(_input_of, relations_of(records, is_labelled=True)))
        for number, ((place, record), shown) in enumerate(zip(records, inputs, strict=False), start=1):
            name = as_name(record.get("id")) or str(number)
            yield as_name(record.get("file")), name, record.get("relation"), place, shown
    elif "<e1>" in file.start.lstrip().partition("\n")[0]:
        for relation in relations_in(file, needs_labels=True):
            yield None, relation.id, relation.label, relation.place, _input_of(relation)
    else:
        for place, line in numbered_lines(file):
            name, *label = line.split("\t" if "\t" in line else None, 1)
            yield None, name.strip(), label[0] if label else None, place, None


def _input_of(relation: Relation) -> str:
    """One sentence may hold several pairs."""
    return f"{relation.text}|{relation.subject[:2]}|{relation.object[:2]}"
