"""Relation extraction: what holds between two entities in a sentence."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from spanbert_fast.cli.flags import MachineFlags, parse
from spanbert_fast.console import aligned, counted, say
from spanbert_fast.data.paths import one_file
from spanbert_fast.outputs import check_output, write_output
from spanbert_fast.settings import check_types
from spanbert_fast.tasks.relation.config import MetricConfig, RelationConfig

CONFIG, TASK_CLASS, EXAMPLE_INPUT = RelationConfig, "spanbert_fast.tasks.relation.task:RelationTask", "--input FILE"


@dataclass(kw_only=True, frozen=True)
class _TaskFlags:
    model: str
    """A folder that `finetune relation` wrote."""
    input: str
    """TACRED's JSON, SemEval's text, or JSON Lines with a text and two spans."""
    out: str | None = None
    """JSON Lines with probabilities, or as .txt what SemEval's scorer takes. Left out: standard output."""
    seq_len: int | None = None
    """The most tokens in a row; by default, the model's own."""


@dataclass(kw_only=True, frozen=True)
class _Files:
    gold: str
    """The labelled sentences, or a key with an id and a label on each line."""
    pred: str
    """What `predict relation` wrote, or lines like the key's."""


@dataclass(kw_only=True, frozen=True)
class PredictFlags(MachineFlags, _TaskFlags):
    """Name the relation in each sentence of a file."""


@dataclass(kw_only=True, frozen=True)
class ScoreFlags(MetricConfig, _Files):
    """Print precision, recall and F1, in percent, as TACRED's or SemEval's official scorer gives them."""


def predict(arguments: Sequence[str]) -> None:
    flags = parse(PredictFlags, "predict relation", arguments)
    check_types(flags)

    from spanbert_fast.tasks.classification.labels import by_id
    from spanbert_fast.tasks.relation.reading import read_relations

    source = one_file(flags.input)
    out = check_output(flags.out, [source], (".jsonl", ".txt"))
    relations = read_relations(source, needs_labels=False)
    by_id(relations)

    from spanbert_fast.tasks.relation.predictions import formatted
    from spanbert_fast.tasks.relation.predictor import RelationExtractor

    extractor = RelationExtractor.from_pretrained(flags.model, seq_len=flags.seq_len, **flags.machine())
    write_output(out, formatted(relations, extractor._classify(relations), out))
    if out:
        say(f"Wrote {counted(len(relations), 'relation')} to {out}")


def score(arguments: Sequence[str]) -> None:
    flags = parse(ScoreFlags, "score relation", arguments)
    check_types(flags)

    from spanbert_fast.tasks.relation.scoring import score_files

    figures = score_files(one_file(flags.gold), one_file(flags.pred), flags)
    header = ["relation", "precision", "recall", "f1", "gold", "predicted"]
    say(aligned([header, *([name, *own.values()] for name, own in figures["relations"].items())]))
    print(json.dumps(figures))
