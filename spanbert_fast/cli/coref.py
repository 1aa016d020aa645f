"""Coreference: which mentions in a text refer to the same thing."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rich.console import Console

from spanbert_fast.cli.flags import MachineFlags, parse
from spanbert_fast.console import counted, say
from spanbert_fast.data.config import check_encoding
from spanbert_fast.data.paths import expand
from spanbert_fast.json_files import json_lines
from spanbert_fast.outputs import check_output, write_output
from spanbert_fast.settings import check_types
from spanbert_fast.tasks.coref.config import CorefConfig
from spanbert_fast.text_files import content_suffix, without_surrogates

CONFIG, TASK_CLASS, EXAMPLE_INPUT = CorefConfig, "spanbert_fast.tasks.coref.task:CorefTask", "--input story.txt"


@dataclass(kw_only=True, frozen=True)
class _TaskFlags:
    model: str
    """A folder that `finetune coref` wrote."""
    input: str
    """A file, a folder, a quoted pattern, or - for standard input. A text file is one document."""
    out: str | None = None
    """Left out: standard output."""
    format: Literal["jsonl", "conll", "text"] | None = None
    """By default: conll if --out ends in that, coloured text in a terminal, and otherwise jsonl."""
    window: int | None = None
    """Pieces held at a time, which bounds the memory and how far back a link reaches; by default, the model's own."""
    singletons: bool = True
    """Also give mentions that corefer with no other, if the model learned them."""
    language: str = "en"
    """Of plain text, for splitting it into sentences."""
    genre: str | None = None
    """For a model trained on OntoNotes, where the input names none: bc, bn, mz, nw (the default), pt, tc or wb."""
    encoding: str = "utf-8-sig"
    """Of plain text and CoNLL."""


@dataclass(kw_only=True, frozen=True)
class PredictFlags(MachineFlags, _TaskFlags):
    """Find the clusters of plain text, CoNLL-2012 or JSON Lines."""


@dataclass(kw_only=True, frozen=True)
class ScoreFlags:
    """Print MUC, B-cubed, CEAF-e and their mean, in percent, as the CoNLL reference scorer gives them."""

    gold: str
    """CoNLL-2012 or JSON Lines: a file, a folder or a quoted pattern."""
    pred: str
    """Likewise."""
    singletons: bool = True
    """Count clusters of one mention, as the reference scorer does. Without, both sides drop them."""


def predict(arguments: Sequence[str]) -> None:
    flags = parse(PredictFlags, "predict coref", arguments)
    check_types(flags)

    from spanbert_fast.tasks.coref.conll import conll_text
    from spanbert_fast.tasks.coref.predictions import marked, record_of
    from spanbert_fast.tasks.coref.reading import PlainText, document_files, read_documents

    plain = PlainText(check_encoding(flags.encoding), flags.language)
    files = document_files(expand(flags.input), plain)
    out = check_output(flags.out, files, None if flags.format else (".jsonl", ".conll"))
    documents = read_documents(files, plain)

    from spanbert_fast.tasks.coref.predictor import CoreferenceResolver

    options = {name: getattr(flags, name) for name in ("window", "singletons", "genre")}
    documents = CoreferenceResolver.from_pretrained(flags.model, **options, **flags.machine())._resolve(documents)
    usual = (
        "conll"
        if out and content_suffix(out).endswith("conll")
        else "jsonl"
        if out or not sys.stdout.isatty()
        else "text"
    )
    form = flags.format or usual
    if form == "jsonl":
        write_output(out, json_lines(map(record_of, documents)))
    elif form == "text" and not out:
        Console().print(marked(documents), soft_wrap=True, end="")
    else:
        write_output(
            out, without_surrogates(conll_text(documents) if form == "conll" else marked(documents).plain).encode()
        )
    if out:
        clusters = sum(len(document.clusters or ()) for document in documents)
        say(f"Wrote {counted(clusters, 'cluster')} of {counted(len(documents), 'document')} to {out}")


def score(arguments: Sequence[str]) -> None:
    flags = parse(ScoreFlags, "score coref", arguments)
    check_types(flags)

    from spanbert_fast.tasks.coref import scoring
    from spanbert_fast.tasks.coref.reading import read_documents

    gold, predicted = read_documents(expand(flags.gold)), read_documents(expand(flags.pred), is_response=True)
    print(json.dumps(scoring.score(scoring.paired(gold, predicted), flags.singletons)))
