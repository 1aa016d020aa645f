"""Writing labels and numbers: as JSON Lines, as a table, or as a submission to GLUE."""

from collections.abc import Sequence
from pathlib import Path

from spanbert_fast.console import say
from spanbert_fast.errors import InputError
from spanbert_fast.json_files import json_lines
from spanbert_fast.outputs import check_output
from spanbert_fast.tasks.classification.labels import Classification
from spanbert_fast.tasks.glue.benchmark import GLUE, GlueTask, files_of, task_at
from spanbert_fast.tasks.glue.reading import Columns, Texts
from spanbert_fast.tasks.glue.tables import table_bytes
from spanbert_fast.text_files import content_suffix


def submission_files(folder: Path, task: GlueTask | None, out: str | None) -> dict[Path, Path | None]:
    """The test files of an official folder, each with the file that its predictions go to."""
    if not task or not out or Path(out).suffix in (".jsonl", ".tsv", ".csv"):
        raise InputError(
            f"{folder}: this is a folder. Name a file in it; or, for a GLUE model's submission files, a folder as "
            "--out."
        )
    if (found := task_at(folder)) and GLUE[found] is not task:
        raise InputError(f"{folder}: this is {GLUE[found].name}'s folder, and the model is for {task.name}.")
    names = dict(zip(files_of(folder, task, "test"), (task.name + end for _, end in task.parts), strict=True))
    if task is GLUE["mnli"]:
        names = _with_diagnostic(folder, names)
    return {path: check_output(str(Path(out, f"{name}.tsv")), names, None) for path, name in names.items()}


def _with_diagnostic(folder: Path, names: dict[Path, str]) -> dict[Path, str]:
    """A submission needs an MNLI model's answers to the diagnostic set. Its folder may be named, or lie beside."""
    own = [folder / name for name in ("diagnostic.tsv", "AX.tsv")]
    beside = [folder.resolve().parent / name for name in ("diagnostic/diagnostic.tsv", "AX/AX.tsv", "AX.tsv")]
    if not (found := next(filter(Path.is_file, [*own, *beside]), None)):
        say(
            f"A submission also needs AX.tsv, from GLUE's diagnostic set, and there is no {beside[0]}. With that file "
            "in place, this command writes it."
        )
        return names
    return {found: "AX"} if found in own and not task_at(folder) else names | {found: "AX"}


def formatted(
    examples: Sequence[Texts], results: Sequence[Classification], columns: Columns, out: Path | None
) -> bytes:
    pairs, suffix = zip(examples, results, strict=True), content_suffix(out) if out else ""
    if suffix == ".tsv" and columns.task:
        lines = (f"{example.id}\t{_submitted(result.label, columns.task)}\n" for example, result in pairs)
        return "".join(["index\tprediction\n", *lines]).encode()
    if suffix in (".csv", ".tsv"):
        header = [
            "id",
            *("text", "pair")[: len(columns.texts)],
            "prediction",
            *["probability"] * (not columns.is_number),
        ]
        rows = ([own.id, *own.texts, result.label, *list(result.probabilities.values())[:1]] for own, result in pairs)
        return table_bytes([header, *rows], "," if suffix == ".csv" else "\t")
    return json_lines(
        {"id": example.id, "prediction": result.label}
        | ({} if columns.is_number else {"probabilities": result.probabilities})
        for example, result in pairs
    )


def _submitted(label: str | float, task: GlueTask) -> str:
    return f"{min(max(float(label), task.bounds[0]), task.bounds[1]):.3f}" if task.bounds else str(label)
