"""A folder that `export` wrote. Opening one imports neither PyTorch nor Transformers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.inference.model import Build, FineTunedModel, Machine
from spanbert_fast.inference.onnx_runtime import GRAPH, OnnxRuntime, graph_files
from spanbert_fast.inference.small_graph import SmallGraph
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import EXPORT_MANIFEST, read_versioned_json, write_json
from spanbert_fast.model.integrity import IF_ON_PURPOSE, damage_in, write_checksums

FORMAT_VERSION = 2  # It added small graphs. An export with none is still of version 1, which earlier releases open.
_TOKENIZER = "tokenizer.json"
_HINT = "Copy the whole folder again, or export again."


class ExportedModel(FineTunedModel):
    def __init__(self, folder: Path, head: str, task: str) -> None:
        super().__init__(head, task)
        self._folder, self._manifest = folder, read_manifest(folder)
        if damage := damage_in(folder, [_TOKENIZER]):
            raise InputError(f"{damage}. {_HINT} {IF_ON_PURPOSE}")
        self.name, self.settings, self.max_length = (
            str(folder),
            self._manifest["settings"],
            self._manifest["max_length"],
        )
        self.labels, self.problem_type = self._manifest["labels"], self._manifest["problem_type"]
        tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
        self.text_encoder = TextEncoder.restored(tokenizer, self._manifest["text_encoder"])

    @property
    def task(self) -> str:
        return self._manifest["task"]

    def load(self, build: Build, machine: Machine) -> OnnxRuntime:
        machine.require_cpu("an exported model", "give the model that it was made from")
        if machine.precision not in ("auto", precision := self._manifest["precision"]):
            raise InputError(
                f"--precision {machine.precision}: {self.name} was exported in {precision}, and runs so. Leave it out, "
                "or export again."
            )
        return OnnxRuntime(self._folder / GRAPH)

    def small_graph(self, name: str) -> SmallGraph:
        if not (path := self._folder / name).is_file():
            raise InputError(f"{path} is missing. {_HINT}")
        return SmallGraph(str(path), path.read_bytes())


def read_manifest(folder: Path) -> dict[str, Any]:
    return read_versioned_json(folder / EXPORT_MANIFEST, FORMAT_VERSION, _HINT)


def finish_folder(folder: Path, model: FineTunedModel, task: str, precision: str, small_graphs: Sequence[str]) -> None:
    """It holds the graphs and the tokenizer."""
    manifest = {
        "format_version": FORMAT_VERSION if small_graphs else 1,
        "task": task,
        "precision": precision,
        "max_length": model.max_length,
        "labels": model.labels,
        "problem_type": model.problem_type,
        "settings": model.settings,
        "text_encoder": model.text_encoder.settings(),
    }
    write_json(folder / EXPORT_MANIFEST, manifest)
    write_checksums(folder, [EXPORT_MANIFEST, _TOKENIZER, *(path.name for path in graph_files(folder)), *small_graphs])
