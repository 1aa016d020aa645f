"""The GLUE tasks (Wang et al. 2019), as their official folders hold them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from spanbert_fast.formats.stray_rows import Cells
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import Input
from spanbert_fast.io.messages import log
from spanbert_fast.io.sources import Source

TaskName = Literal["cola", "sst-2", "mrpc", "sts-b", "qqp", "mnli", "qnli", "rte", "wnli"]


@dataclass(frozen=True)
class GlueTask:
    name: str
    """Its folder's, and its submission file's."""
    texts: tuple[str, ...]
    label: str
    labels: tuple[str, ...] | None
    """None for a number."""
    metrics: tuple[str, ...] = ("accuracy",)
    epochs: int = 10
    id: str | None = "index"
    header: tuple[str, ...] | None = None
    """Of its files that have none."""
    parts: tuple[tuple[str, str], ...] = (("", ""),)
    """For each dev and test set, how its file's name ends, and how its submission file's does."""
    bounds: tuple[float, float] | None = None
    """Of a submitted number."""
    breaks_lines: bool = False
    """Whether a few of its texts have a line break in them."""


_PAIR, _BINARY, _ENTAILS = ("sentence1", "sentence2"), ("0", "1"), ("entailment", "not_entailment")
GLUE = {
    task.name.lower(): task
    for task in (
        GlueTask("CoLA", ("sentence",), "label", _BINARY, ("matthews",), epochs=4,
                 header=("source", "label", "mark", "sentence")),
        GlueTask("SST-2", ("sentence",), "label", _BINARY),
        GlueTask("MRPC", ("#1 String", "#2 String"), "Quality", _BINARY, ("f1", "accuracy")),
        GlueTask("STS-B", _PAIR, "score", None, ("pearson", "spearman"), bounds=(0, 5)),
        GlueTask("QQP", ("question1", "question2"), "is_duplicate", _BINARY, ("f1", "accuracy"), id="id",
                 breaks_lines=True),
        GlueTask("MNLI", _PAIR, "gold_label", ("entailment", "neutral", "contradiction"),
                 parts=(("_matched", "-m"), ("_mismatched", "-mm"))),
        GlueTask("QNLI", ("question", "sentence"), "label", _ENTAILS),
        GlueTask("RTE", _PAIR, "label", _ENTAILS),
        GlueTask("WNLI", _PAIR, "label", _BINARY),
    )
}  # fmt: skip


def task_at(path: Path) -> Any:
    """A GLUE task is known by its folder's name."""
    name = (path if path.is_dir() else path.parent).absolute().name.lower()
    return next((task for task in GLUE if name.replace("_", "-") in (task, task.replace("-", ""))), None)


def files_of(path: Source, task: GlueTask | None, split: str) -> list[Source]:
    """A task's folder stands for its train, dev or test files."""
    if task is None or not isinstance(path, Path) or not path.is_dir():
        return [path]
    return [path / f"{split}{end}.tsv" for end, _ in (task.parts if split != "train" else [("", "")])]


def official_rows(file: Input, task: GlueTask, names: list[str]) -> Iterator[Cells]:
    """The named cells of each row, and last its id. GLUE's fields are not quoted."""
    lines = ((number, line.rstrip("\n")) for number, line in enumerate(file.lines(), start=1) if line.strip())
    top = list(islice(lines, 1))
    header: Sequence[str] = [name.strip() for name in top[0][1].split("\t")] if top else []
    rows: Iterable[tuple[int, str]] = lines
    if task.header and len(header) == len(task.header):  # The first line is a row.
        header, rows = task.header, chain(top, lines)
    if missing := [name for name in names if name not in header]:
        hint = "For a table of your own, name its columns with the flags that --help lists."
        if missing == [task.label]:
            hint = "GLUE's test sets have no labels; use the dev set."
        raise InputError(f"{file}: it lacks {task.name}'s column {missing[0]!r}. {hint}")
    columns = [header.index(name) for name in names]
    for count, (number, line) in enumerate(_joined(rows, len(header)) if task.breaks_lines else rows):
        cells = line.split("\t")
        if len(cells) != len(header):
            raise InputError(
                f"{file}: line {number}: this row does not have the {len(header)} cells of {task.name}'s, with tabs "
                "between them. Fix it, or copy the file again."
            )
        name = cells[header.index(task.id)] if task.id in header else str(count)
        yield f"{file}: line {number}", [*(cells[column] for column in columns), name]


def _joined(lines: Iterable[tuple[int, str]], width: int) -> Iterator[tuple[int, str]]:
    """A line that begins with no id, or follows a short one, is the rest of a text with a line break in it."""
    start, row = 0, ""
    for number, line in lines:
        if row and (row.count("\t") < width - 1 or not re.match(r"\d+\t", line)):
            row += f" {line}"
            continue
        if row:
            yield start, row
        start, row = number, line
    if row:
        yield start, row


def submission_files(folder: Path, task: GlueTask) -> dict[Source, str]:
    """The test files of an official folder, each with the name of its file in a submission."""
    found = task_at(folder)
    if found and GLUE[found] is not task:
        raise InputError(f"{folder}: this is {GLUE[found].name}'s folder, and the model is for {task.name}.")
    names = dict(zip(files_of(folder, task, "test"), (f"{task.name}{end}.tsv" for _, end in task.parts), strict=True))
    if task is not GLUE["mnli"]:
        return names
    # A submission needs an MNLI model's answers to the diagnostic set. Its folder may be named, or lie beside.
    inside = [folder / name for name in ("diagnostic.tsv", "AX.tsv")]
    beside = [folder.resolve().parent / name for name in ("diagnostic/diagnostic.tsv", "AX/AX.tsv", "AX.tsv")]
    diagnostic = next(filter(Path.is_file, [*inside, *beside]), None)
    if not diagnostic:
        log(
            f"A submission also needs AX.tsv, from GLUE's diagnostic set, and there is no {beside[0]}. With that file "
            "in place, this command writes it."
        )
        return names
    return {diagnostic: "AX.tsv"} if diagnostic in inside and not found else names | {diagnostic: "AX.tsv"}
