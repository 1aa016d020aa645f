"""TACRED's micro F1 and SemEval-2010 task 8's macro F1, and the files that they are computed from."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from spanbert_fast.console import counted, say
from spanbert_fast.errors import InputError
from spanbert_fast.json_files import has_records, json_records, text_unless_parquet
from spanbert_fast.tasks.classification.labels import as_name, by_id, require_known_ids, warn_of_strays
from spanbert_fast.tasks.figures import precision_recall_f1
from spanbert_fast.tasks.relation.config import MetricConfig
from spanbert_fast.tasks.relation.reading import numbered_lines, relations_in

_DIRECTION = re.compile(r"\((e1,e2|e2,e1)\)$")
_SHAPE = 'Each line is an id, a tab and a label; or, in a .jsonl file, {"id": "1", "relation": "founder_of"}.'


class Answer(NamedTuple):
    id: str
    label: str
    place: str


def resolved(config: MetricConfig, labels: Sequence[str]) -> MetricConfig:
    has_directions = any(map(_DIRECTION.search, labels))
    metric = config.metric if config.metric != "auto" else "semeval" if has_directions else "tacred"
    negative = config.negative_label or ("Other" if metric == "semeval" else "no_relation")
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
    macro = {figure: fmean([table[name][figure] for name in wanted] or [0]) for figure in micro}
    both = {"micro_f1": micro["f1"], "macro_f1": macro["f1"]}
    return {"metric": config.metric, **(macro if is_semeval else micro), **both, "relations": table}


def score_files(gold_path: Path, predicted_path: Path, config: MetricConfig) -> dict[str, Any]:
    gold, predicted = _read_answers(gold_path), _read_answers(predicted_path)
    require_known_ids(predicted, by_id(gold))
    labels, answers = [answer.label for answer in gold], {id_: str(own.label) for id_, own in by_id(predicted).items()}
    directed = [any(map(_DIRECTION.search, side)) for side in (labels, answers.values())]
    pooled = [{_DIRECTION.sub("", label) for label in side} - {"Other"} for side in (labels, answers.values())]
    if directed[0] != directed[1] and pooled[0] & pooled[1]:
        raise InputError(
            f"{predicted_path if directed[0] else gold_path}: its labels have no direction, such as (e1,e2), and the "
            "other file's have, so none could match. For SemEval's test set, give --gold TEST_FILE_FULL.TXT."
        )
    warn_of_strays(predicted, labels)
    if skipped := len(gold) - len(answers):
        say(f"warning: no prediction for {counted(skipped, 'example')} of {len(gold):,}, which lowers the recall.")
    return score(labels, [answers.get(answer.id) for answer in gold], resolved(config, labels))


def _read_answers(path: Path) -> list[Answer]:
    """A key or predictions, or any labelled data."""
    if has_records(path, text := text_unless_parquet(path, _SHAPE)):
        records = enumerate(json_records(path, _SHAPE, text), start=1)
        rows = [(as_name(own.get("id")) or str(number), own.get("relation"), place) for number, (place, own) in records]
    elif (lines := list(numbered_lines(text, path))) and "<e1>" in lines[0][1]:
        rows = [
            (relation.id, relation.label, relation.place) for relation in relations_in(text, path, needs_labels=True)
        ]
    else:
        cells = [(place, *line.split("\t" if "\t" in line else None, 1), None) for place, line in lines]
        rows = [(str(name).strip(), label, place) for place, name, label, *_ in cells]  # type: ignore[misc]
    if not rows:
        raise InputError(f"{path}: it holds no label. {_SHAPE}")
    answers = [Answer(name, as_name(label) or "", place) for name, label, place in rows]
    if bare := next((answer for answer in answers if not answer.label), None):
        raise InputError(f"{bare.place}: the field 'relation', its label, is missing or empty. {_SHAPE}")
    return answers
