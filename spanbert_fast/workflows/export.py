"""Writing a fine-tuned model as ONNX, and checking the result against it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spanbert_fast.inference.exported import finish_folder
from spanbert_fast.inference.onnx_runtime import GRAPH, import_onnxruntime
from spanbert_fast.inference.opening import is_exported
from spanbert_fast.inference.torch_model import TorchModel
from spanbert_fast.inference.trial import described, languages_of, samples_in
from spanbert_fast.io.errors import InputError, RunError, first_line, import_extra
from spanbert_fast.io.files import atomic_files, writing
from spanbert_fast.io.messages import counted, log, suppressed, warn
from spanbert_fast.io.settings import Settings
from spanbert_fast.io.sources import Names
from spanbert_fast.model.card import CARD, has_edited_card, write_export_card
from spanbert_fast.model.saved import SavedModel, read_model
from spanbert_fast.model.sequence import TokenSequence
from spanbert_fast.tasks.classification.predictor import TextClassifier
from spanbert_fast.tasks.coref.linking import SCORES, VECTORS
from spanbert_fast.tasks.coref.predictor import CoreferenceResolver
from spanbert_fast.tasks.coref.shape import HeadShape
from spanbert_fast.tasks.document_files import DocumentFiles
from spanbert_fast.tasks.entities.predictor import EntityTagger
from spanbert_fast.tasks.qa.predictor import QuestionAnswerer
from spanbert_fast.tasks.relation.document_predictor import load_finder
from spanbert_fast.tasks.relation.pair_predictor import RelationExtractor
from spanbert_fast.workflows.agreement import Trial, sample_of
from spanbert_fast.workflows.tasks import TASKS

_BY_ARCHITECTURE = {
    "ForQuestionAnswering": "qa",
    "ForSequenceClassification": "classify",
    "ForTokenClassification": "entities",
}
_TRACED, _SAMPLES_TO_TRACE = 3, 8
_NOT_IN_EVERY_EXPORT = (f"{GRAPH}.data", SCORES, VECTORS)


@dataclass(kw_only=True, frozen=True)
class _Data(Settings):
    check: Names | None


def export(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    int8: bool = False,
    check: Any = None,
    revision: str | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
) -> Path:
    """Write a folder that the predictors open without PyTorch, and return it.

    It is kept only if it predicts as the model does: on a sample of `check`, which is anything that `predict` takes as
    its input, or else on built-in texts in the model's language.
    """
    import_onnxruntime("export")
    for package in ("onnx", "onnxscript"):
        import_extra(package, "export")
    out, precision, saved = _checked_folder(Path(out)), "int8" if int8 else "fp32", read_model(model, revision)
    task, data = _task_of(saved), _Data(check=check).check
    open_predictor = _opener(task, saved.task_settings)
    if tokenizer is not None and task in ("entities", "relation", "coref"):
        raise InputError(f"{saved.name}: a model for {task} keeps its own tokenizer. Leave --tokenizer out.")
    options: dict[str, Any] = {"revision": revision, "device": "cpu", "precision": "fp32", "kernels": "torch"}
    options |= {} if tokenizer is None else {"tokenizer": os.fspath(tokenizer)}
    original = open_predictor(model, **options)
    network, encoder = original._runtime.network, original._text_encoder
    languages = languages_of(encoder, saved.task_settings.get("language"))
    inputs = original._trial(samples_in(languages, encoder))
    source = f"{counted(len(inputs), original._NOUN)} {described(languages)}"
    trial = Trial(original, inputs[:_SAMPLES_TO_TRACE] if data else inputs)
    traced = trial.sequences[:_TRACED]  # Nothing of the user's data goes into the graph.
    if data:
        files = TASKS[task].files(TASKS[task].predict_config(model=os.fspath(model), revision=revision, input=data))
        if isinstance(original, RelationExtractor) and isinstance(files, DocumentFiles):
            open_predictor, original = load_finder, load_finder(model, **options)
        files.predictor = original
        inputs = sample_of(files)
        trial, source = Trial(original, inputs), f"{counted(len(inputs), original._NOUN)} of the data given to check it"
        if not trial.has_logits:
            raise InputError("--check: its data has nothing for this model to predict. Give texts such as it will get.")
    with suppressed():
        trained = TorchModel(model, revision, tokenizer, False, task, task)
    log(f"Exporting {saved.name} for {task}, in {precision}.")
    with writing(out, "Make room, or name another path."), _replacing(out) as folder:
        _write_graph(saved, network, traced, folder / GRAPH, int8)
        trained.save_description(folder)
        finish_folder(folder, trained, task, precision, _write_steps(network, folder, int8) if task == "coref" else [])
        agreement = trial.agreement_of(open_predictor(folder))
        if fault := agreement.fault(precision):
            raise RunError(f"{saved.name}: the export is not kept, since on {source}, {fault}. {_hint(int8, data)}")
        found = f"on {source}, {agreement}"
        if not has_edited_card(out):
            write_export_card(folder, precision, found, TASKS[task].code(saved.task_settings))
    log(f"Wrote {out}, and checked it against the original: {found}.")
    if int8 and agreement.noun and not agreement.is_telling:
        warn(f"to compare its {agreement.noun} too, give --check texts that have many, and of every kind.")
    return out


def _hint(int8: bool, data: Names | None) -> str:
    if not int8:
        return "Upgrade torch, onnxscript and onnxruntime."
    return "Export it without --int8" + (
        "." if data else ", or if your texts are unlike those, give some with --check."
    )


@contextmanager
def _replacing(out: Path) -> Iterator[Path]:
    """A folder whose files take the place of any export in `out`. After an error, nothing has changed."""
    is_new = not out.exists()
    try:
        with atomic_files(out) as folder:
            yield folder
            unused = [name for name in _NOT_IN_EVERY_EXPORT if not (folder / name).exists()]
    except BaseException:
        if is_new:
            with suppress(OSError):
                out.rmdir()
        raise
    for name in unused:
        (out / name).unlink(missing_ok=True)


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
