"""Writing a fine-tuned model as ONNX, and checking the result against it."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_fast.data.demo import demo_texts
from spanbert_fast.inference.exported import finish_folder
from spanbert_fast.inference.onnx_runtime import GRAPH, import_onnxruntime
from spanbert_fast.inference.opening import is_exported
from spanbert_fast.inference.runtime import Logits, Runtime
from spanbert_fast.inference.torch_model import TorchModel
from spanbert_fast.io.errors import InputError, RunError, first_line, import_extra
from spanbert_fast.io.files import atomic_files, writing
from spanbert_fast.io.messages import counted, log, suppressed
from spanbert_fast.model.card import CARD, has_edited_card, write_export_card
from spanbert_fast.model.saved import SavedModel, read_model
from spanbert_fast.model.sequence import TokenSequence
from spanbert_fast.tasks.classification.predictor import TextClassifier
from spanbert_fast.tasks.coref.predictor import CoreferenceResolver
from spanbert_fast.tasks.coref.shape import HeadShape
from spanbert_fast.tasks.entities.predictor import EntityTagger
from spanbert_fast.tasks.qa.predictor import QuestionAnswerer
from spanbert_fast.tasks.relation.document_predictor import load_finder
from spanbert_fast.tasks.relation.pair_predictor import RelationExtractor
from spanbert_fast.workflows.tasks import TASKS

_BY_ARCHITECTURE = {
    "ForQuestionAnswering": "qa",
    "ForSequenceClassification": "classify",
    "ForTokenClassification": "entities",
}
_TRIAL_WORDS = (40, 37, 33, 30, 4, 4, 6, 9, 14, 20, 25, 60, 90, 150, 450)  # The first three make the graph.
# The most that logits may differ, as a share of their spread. With int8 this catches a ruined model, and no less.
_TOLERANCE = {"fp32": 1e-3, "int8": 0.3}


def export(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    int8: bool = False,
    revision: str | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
) -> Path:
    """Write a folder that the predictors open without PyTorch, and return it. It is first checked against the model."""
    import_onnxruntime("export")
    for package in ("onnx", "onnxscript"):
        import_extra(package, "export")
    out, precision, saved = _checked_folder(Path(out)), "int8" if int8 else "fp32", read_model(model, revision)
    task = _task_of(saved)
    open_predictor = _opener(task, saved.task_settings)
    if tokenizer is not None and task in ("entities", "relation", "coref"):
        raise InputError(f"{saved.name}: a model for {task} keeps its own tokenizer. Leave --tokenizer out.")
    named = {} if tokenizer is None else {"tokenizer": tokenizer}
    original = open_predictor(model, revision=revision, device="cpu", precision="fp32", kernels="torch", **named)
    network, wanted = original._runtime.network, _Trial(original)
    with suppressed():
        trained = TorchModel(model, revision, tokenizer, False, task, task)
    log(f"Exporting {saved.name} for {task}, in {precision}.")
    with writing(out, "Make room, or name another path."), atomic_files(out) as folder:
        _write_graph(saved, network, wanted.sequences[:3], folder / GRAPH, int8)
        trained.save_description(folder)
        finish_folder(folder, trained, task, precision, _write_steps(network, folder, int8) if task == "coref" else [])
        difference = wanted.difference_of(_Trial(open_predictor(folder)))
        count = counted(len(wanted.sequences), "sequence")
        found = f"on {count}, its logits are off by {difference:.2%} of their spread"
        if not difference <= _TOLERANCE[precision]:
            hint = "Export it without --int8." if int8 else "Upgrade torch, onnxscript and onnxruntime."
            raise RunError(f"{saved.name}: the export is not kept, since {found}. {hint}")
        if not has_edited_card(out):
            write_export_card(folder, precision, TASKS[task].code(saved.task_settings))
    log(f"Wrote {out}, and checked it against the original: {found}.")
    return out


class _Trial:
    """What a predictor's runtime gets and gives, on English texts of many lengths."""

    def __init__(self, predictor: Any) -> None:
        self._runtime: Runtime = predictor._runtime
        self.batch_tokens = self._runtime.batch_tokens
        self.sequences: list[TokenSequence] = []
        self._logits: list[Logits] = []
        words = [word for word in max(demo_texts(), key=len).split() if len(word) < 16]
        ends = np.cumsum(_TRIAL_WORDS)
        texts = [" ".join(words[end - count : end]) for end, count in zip(ends, _TRIAL_WORDS, strict=True)]
        predictor = predictor._through(lambda _: self)
        with suppressed():
            list(predictor.predict(predictor._trial(texts)))

    def logits(self, sequences: Sequence[TokenSequence]) -> list[Logits]:
        found = self._runtime.logits(sequences)
        self.sequences += sequences
        self._logits += found
        return found

    def difference_of(self, other: "_Trial") -> float:
        """A root mean square. Other tokens count as all wrong."""
        if [sequence.ids.tolist() for sequence in self.sequences] != [
            sequence.ids.tolist() for sequence in other.sequences
        ]:
            return 1.0
        wanted, found = np.concatenate(self._logits), np.concatenate(other._logits)
        # A model may say much the same of all these texts, so the spread counts as at least 1.
        return float(np.sqrt(np.mean((found - wanted) ** 2)) / max(wanted.std(), 1))


def _checked_folder(out: Path) -> Path:
    if out.exists() and not is_exported(out):
        if not out.is_dir():
            raise InputError(f"--out {out}: this is a file. Name a folder.")
        if any(not path.name.startswith(".") and path.name != CARD for path in out.iterdir()):
            raise InputError(f"--out {out}: it holds other files than an export. Name a new folder.")
    return out


def _task_of(saved: SavedModel) -> str:
    found = (task for ending, task in _BY_ARCHITECTURE.items() if any(n.endswith(ending) for n in saved.architectures))
    task = saved.task_settings.get("name") or next(found, None)
    if task == "coref" and "head" in saved.task_settings and HeadShape(**saved.task_settings["head"]).kind != "light":
        raise InputError(
            f"{saved.name}: it has the paper's coreference head, and only the light one can be exported. Train that "
            f"on the same data, with `spanbert-fast finetune coref --model {saved.name} --head light`. Or for speed on "
            "a CPU, use `predict coref --precision int8`."
        )
    if task not in TASKS:
        raise InputError(
            f"{saved.name}: it has no task's head, by the `architectures` in its config.json. First train one with "
            "`spanbert-fast finetune`, or if it has one, name its class there, such as BertForQuestionAnswering."
        )
    return task


def _opener(task: str, settings: Mapping[str, Any]) -> Callable[..., Any]:
    if task == "relation":
        return load_finder if "rules" in settings else RelationExtractor.from_pretrained
    predictor: Any = {"qa": QuestionAnswerer, "entities": EntityTagger, "coref": CoreferenceResolver}.get(
        task, TextClassifier
    )
    return predictor.from_pretrained


def _write_steps(network: Any, folder: Path, int8: bool) -> list[str]:
    from spanbert_fast.tasks.coref.graphs import write_steps

    return write_steps(network.coref, folder, int8)


def _write_graph(saved: SavedModel, network: Any, examples: Sequence[TokenSequence], path: Path, int8: bool) -> None:
    from torch.onnx import OnnxExporterError

    from spanbert_fast.inference.onnx_graph import write_graph

    try:
        write_graph(network, examples, path, int8)
    except OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise RunError(
            f"{saved.name}: PyTorch cannot export this {saved.spec.family} model ({cause}). Use the model as it is, or "
            "one of a fused family."
        ) from None
