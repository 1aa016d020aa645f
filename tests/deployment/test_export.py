"""`export`, and predicting from what it writes."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import spanbert_fast as sf
from spanbert_fast.inference.onnx_runtime import import_onnxruntime
from spanbert_fast.tasks.relation.document_predictor import load_finder
from spanbert_fast.workflows.export import _Trial
from tests.support.cards import run_card
from tests.support.documents import labelled, trained
from tests.support.families import saved_model
from tests.support.runs import ROOT, python
from tests.support.tasks import MODELS, ROWS, alike

onnxruntime = import_onnxruntime("these tests")
pytestmark = pytest.mark.slow
STORED = ROOT / "tests/formats/export-v1"


@pytest.mark.parametrize(
    ("family", "head", "int8"),
    [
        ("modernbert", "ForSequenceClassification", False),
        ("modernbert-cls", "ForSequenceClassification", True),
        ("roberta", "ForTokenClassification", False),
        ("albert", "ForQuestionAnswering", False),
    ],
)
def test_the_graph_gives_transformers_logits_at_any_batch_and_length(family, head, int8, tokenizer, tmp_path):
    labels = {} if "Question" in head else {"id2label": {0: "O", 1: "B-X", 2: "I-X"}}
    reference = saved_model(family, head, tmp_path / "model", tokenizer, **labels)
    folder = sf.export(tmp_path / "model", tmp_path / "onnx", int8=int8)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    for lengths in ([1], [64, 3, 20, 41, 64]):
        mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        inputs = {"input_ids": torch.randint(5, 20, mask.shape) * mask, "attention_mask": mask.long()}
        inputs |= {"token_type_ids": torch.zeros_like(mask).long()} if family == "albert" else {}
        with torch.no_grad():
            outputs = reference(**inputs)
        expected = (outputs.logits if labels else torch.stack(outputs[:2], -1)).numpy()
        [found] = session.run(["logits"], {name: values.numpy() for name, values in inputs.items()})
        real = mask.numpy() if found.ndim == 3 else ...
        np.testing.assert_allclose(found[real], expected[real], atol=0.2 if int8 else 1e-4)
    assert str(ROOT).encode() not in (folder / "model.onnx").read_bytes()
    if int8:  # Even the last layer's, whose weights are used in two parts.
        kinds = [node.op_type for node in onnx.load(folder / "model.onnx").graph.node]
        assert kinds.count("MatMulInteger") + kinds.count("MatMulNBits") == 4 * 4 + 1 + 1


def test_single_pairs_from_the_first_release(run, tmp_path):
    status, _, said = run("export", "--model", MODELS["relation"], "--out", "onnx")
    assert status == 0 and "checked it against the original: on 15 sequences" in said
    expected = sf.predict("relation", MODELS["relation"], ROWS["relation"], precision="fp32")
    assert alike(sf.predict("relation", "onnx", ROWS["relation"]), expected)
    assert "probabilities" in run_card(tmp_path / "onnx")


def test_documents_and_questions_with_no_pytorch(entity_model, relation_model, tmp_path):
    sf.export(entity_model, tmp_path / "entities")
    sf.export(relation_model, tmp_path / "relations")
    texts = [own["text"] for own in labelled(3, sentences=40, seed=1)] + [""]
    (tmp_path / "in.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    for package in ("torch", "transformers"):
        (tmp_path / f"{package}.py").write_text(f"raise ModuleNotFoundError('there is none', name={package!r})")
    code = f"""
import spanbert_fast as sf
from spanbert_fast.cli.main import main
main("extract --entities entities --relations relations --input in.jsonl --out out.jsonl".split())
main("predict relation --model relations --input out.jsonl --out again.jsonl".split())
sf.TextClassifier, sf.RelationExtractor
print(sf.QuestionAnswerer.from_pretrained({str(STORED)!r})("a mill", "the old mill turns").text)
try:
    main(["doctor"])
except SystemExit:
    main(["predict", "entities", "--model", {str(entity_model)!r}, "--input", "in.jsonl"])
"""
    done = python("-c", code, cwd=tmp_path)
    assert done.returncode == 2 and "no folder that `export` wrote, so it needs the package torch" in done.stderr
    assert "error: this needs the package torch" in done.stderr
    assert done.stdout.strip() == sf.QuestionAnswerer.from_pretrained(MODELS["qa"])("a mill", "the old mill turns").text
    extractor = sf.Extractor.from_pretrained(entity_model, relation_model, precision="fp32")
    for name in ("out.jsonl", "again.jsonl"):
        found = [json.loads(line) | {"id": ""} for line in (tmp_path / name).read_text().splitlines()]
        assert alike(found, [document.to_dict() | {"id": ""} for document in extractor(texts)])


def test_a_stored_export_of_version_1_gives_its_original_s_answers():
    assert alike(
        sf.predict("qa", STORED, ROWS["qa"], top_k=3),
        sf.predict("qa", MODELS["qa"], ROWS["qa"], top_k=3, precision="fp32"),
    )


def test_the_trial_has_pairs_at_any_distance(small_model, tmp_path):
    finder = load_finder(trained("relation", small_model, tmp_path, labelled(16), max_distance=1, epochs=1))
    assert len(_Trial(finder).sequences) >= 15


def test_a_wrong_graph_is_not_kept(run, monkeypatch, tokenizer):
    saved_model("bert", "ForQuestionAnswering", "model", tokenizer, max_position_embeddings=32)
    monkeypatch.setattr(
        "spanbert_fast.inference.onnx_graph.write_graph",
        lambda network, examples, path, int8: shutil.copy(STORED / "model.onnx", path),
    )
    status, _, said = run("export", "--model", "model", "--out", "onnx", "--int8")
    assert status == 1 and "the export is not kept" in said and not list(Path().glob("onnx/*"))


def test_a_product_with_outliers_is_rounded_by_blocks(tmp_path):
    from spanbert_fast.inference.onnx_int8 import write_in_int8

    random = np.random.default_rng(0)
    inputs = {name: random.normal(size=(50, 256)).astype(np.float32) for name in ("even", "uneven")}
    inputs["uneven"][0, 0] = 1000
    weights = {name: random.normal(size=(256, 256)).astype(np.float32) for name in inputs}
    value = lambda name: onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [50, 256])  # noqa: E731
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("MatMul", [name, f"{name}_weight"], [f"{name}_out"], name) for name in inputs],
        "graph", list(map(value, inputs)), [value(f"{name}_out") for name in inputs],
        [onnx.numpy_helper.from_array(weights[name], f"{name}_weight") for name in inputs],
    )  # fmt: skip
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 20)])
    write_in_int8(model, inputs, 256, tmp_path / "model.onnx", False)
    assert {"MatMulInteger", "MatMulNBits"} <= {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}
    for name, found in zip(
        inputs, onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs), strict=True
    ):
        expected = inputs[name][1:] @ weights[name]
        assert np.linalg.norm(found[1:] - expected) < 0.03 * np.linalg.norm(expected)


def test_refusals(run, small_model):
    shutil.copytree(STORED, "onnx")
    Path("notes").mkdir()
    Path("notes/a.txt").write_text("the old mill")
    Path("notes/export.json").write_text("[]")
    asking = ["predict", "qa", "--model", "onnx", "--input", "notes", "--question", "a mill"]

    def refuses(message, *command):
        status, _, said = run(*command)
        assert status == 2 and message in said, said

    refuses("--head light", "export", "--model", MODELS["coref"], "--out", "new")
    refuses("it has no task's head", "export", "--model", small_model, "--out", "new")
    refuses("holds other files", "export", "--model", MODELS["qa"], "--out", "notes")
    refuses("this is a file", "export", "--model", MODELS["qa"], "--out", "notes/a.txt")
    refuses("an export only predicts", "export", "--model", "onnx", "--out", "new")
    refuses("Use `predict qa`", "predict", "entities", "--model", "onnx", "--input", "notes/a.txt")
    refuses("Give the whole folder", *asking, "--model", "onnx/model.onnx")
    refuses("was exported in fp32", *asking, "--precision", "int8")
    refuses("runs only on the CPU", *asking, "--device", "cuda")
    refuses("keeps its own tokenizer", *asking, "--tokenizer", small_model)
    refuses("this is part of a model", *asking, "--out", "onnx/spanbert-fast-export.json")
    Path("onnx/model.onnx").write_text("version https://git-lfs")
    refuses("model.onnx has changed since it was written", *asking)
    Path("onnx/checksums.json").unlink()
    refuses("cannot open it", *asking)
    Path("onnx/spanbert-fast-export.json").write_text('{"format_version": 3}')
    refuses("If a newer release wrote it, upgrade", *asking)
    assert not Path("new").exists()
