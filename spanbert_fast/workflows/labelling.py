"""`predict --to-label`: from a model's results to a file for a labelling tool."""

from collections.abc import Iterator
from pathlib import Path

from spanbert_fast.analysis.picking import most_worth_labelling
from spanbert_fast.formats.labelling_tools import Project, for_doccano, for_label_studio, label_studio_interface
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.json_files import JSON_LINES
from spanbert_fast.io.messages import counted, log
from spanbert_fast.io.outputs import is_stream
from spanbert_fast.io.text_files import content_suffix
from spanbert_fast.tasks.task import Predicted, TaskFiles, Writer

_DOCCANO_PROJECTS: dict[Project, str] = {
    "entities": "sequence labelling",
    "relations": "sequence labelling with relations",
    "label": "text classification",
    "labels": "text classification",
}


def picking_writer(files: TaskFiles, out: Path | None) -> Writer:
    picking = files.picking()
    suffix = content_suffix(out) if out and not is_stream(out) else ".jsonl"
    if suffix not in (".json", *JSON_LINES):
        raise InputError(f"--out {out}: --to-label writes .json for Label Studio, or .jsonl for doccano. Name one.")
    if suffix != ".json" and (picking.has_pairs or picking.project not in _DOCCANO_PROJECTS):
        raise InputError("doccano cannot show a text beside another. Give --out a .json file, for Label Studio.")

    def write(results: Iterator[Predicted]) -> Iterator[bytes]:
        suggestions = (suggestion for result in results for suggestion in picking.suggestions(result))
        picked = most_worth_labelling(suggestions, files.config.to_label)
        if suffix == ".json":
            interface = label_studio_interface(picked, picking.project, sorted(set(files.predictor._label_names)))
            log(f"Picked {counted(len(picked), 'text')}. Import them into a project with this interface:\n{interface}")
            return for_label_studio(picked, picking.project)
        log(f"Picked {counted(len(picked), 'text')}. In doccano, import them for {_DOCCANO_PROJECTS[picking.project]}.")
        return for_doccano(picked, picking.project)

    return Writer(write)
