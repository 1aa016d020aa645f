"""GLUE, or your own table: a label or a number for one text or two."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spanbert_fast.cli.flags import MachineFlags, parse
from spanbert_fast.console import counted, say
from spanbert_fast.data.paths import expand, one_file
from spanbert_fast.outputs import check_output, write_output
from spanbert_fast.settings import check_types
from spanbert_fast.tasks.glue.benchmark import task_at
from spanbert_fast.tasks.glue.config import (
    FileConfig,
    GlueConfig,
    TargetColumns,
    TextColumns,
    check_columns,
    names_columns,
)

CONFIG, TASK_CLASS, EXAMPLE_INPUT = GlueConfig, "spanbert_fast.tasks.glue.task:TableTask", "--input FILE"


@dataclass(kw_only=True, frozen=True)
class _PredictFiles:
    model: str
    """A fine-tuned model's folder, or the hub name of a BertForSequenceClassification."""
    input: str
    """A table, with the columns of training unless flags name others; or a GLUE folder, for its test sets."""
    out: str | None = None
    """.jsonl, .csv or .tsv (for GLUE, a submission); a folder for a GLUE folder. Left out: standard output."""
    seq_len: int | None = None
    """The most tokens in a row; by default, the model's own."""
    tokenizer: str | None = None
    """For a model that comes without one."""


@dataclass(kw_only=True, frozen=True)
class PredictFlags(MachineFlags, FileConfig, TextColumns, _PredictFiles):
    """Give each row of a table its label or number."""


@dataclass(kw_only=True, frozen=True)
class _ScoreFiles:
    gold: str
    """The labelled table."""
    pred: str
    """What `predict glue` wrote for it."""


@dataclass(kw_only=True, frozen=True)
class ScoreFlags(FileConfig, TargetColumns, _ScoreFiles):
    """Print a GLUE task's official metrics, or those of your own table, and as `score` their mean; all in percent."""


def predict(arguments: Sequence[str]) -> None:
    flags = parse(PredictFlags, "predict glue", arguments)
    check_types(flags)
    source = (
        Path(flags.input) if expand(flags.input)[0].is_dir() and Path(flags.input).is_dir() else one_file(flags.input)
    )
    out = None if source.is_dir() else check_output(flags.out, [source], (".jsonl", ".csv", ".tsv"))

    from spanbert_fast.tasks.glue.predictions import formatted, submission_files
    from spanbert_fast.tasks.glue.predictor import TextClassifier
    from spanbert_fast.tasks.glue.reading import read_examples
    from spanbert_fast.tasks.glue.tables import NAME_TEXTS

    classifier = TextClassifier.from_pretrained(
        flags.model, seq_len=flags.seq_len, tokenizer=flags.tokenizer, **flags.machine()
    )
    columns = classifier._columns(flags, is_own_table=bool(names_columns(flags) or flags.id_column or flags.delimiter))
    jobs = submission_files(source, columns.task, flags.out) if source.is_dir() else {source: out}
    for examples, out in [(read_examples(path, columns, flags, NAME_TEXTS), out) for path, out in jobs.items()]:
        write_output(out, formatted(examples, classifier._classify(examples), columns, out))
        if out:
            say(f"Wrote {counted(len(examples), 'prediction')} to {out}")


def score(arguments: Sequence[str]) -> None:
    flags = parse(ScoreFlags, "score glue", arguments)
    check_types(flags)
    check_columns(flags)

    from spanbert_fast.tasks.glue.reading import columns_of
    from spanbert_fast.tasks.glue.scoring import score_files

    gold = one_file(flags.gold)
    task: Any = flags.task or (None if names_columns(flags) else task_at(gold))
    print(json.dumps(score_files(gold, one_file(flags.pred), columns_of(replace(flags, task=task)), flags)))
