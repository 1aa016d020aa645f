"""`export`, and predicting from what it writes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import spanbert_fast as sf
from spanbert_fast.inference.onnx_runtime import import_onnxruntime
from tests.support.cards import card_of, run_card
from tests.support.documents import labelled
from tests.support.families import saved_model
from tests.support.runs import ROOT, python
from tests.support.tasks import MODELS, ROWS, alike

onnxruntime = import_onnxruntime("these tests")
pytestmark = pytest.mark.slow
STORED = ROOT / "tests/formats/export-v1"


@pytest.mark.parametrize(
    ("family", "head"),
    [
        ("modernbert", "ForSequenceClassification"),
        ("roberta", "ForTokenClassification"),
        ("albert", "ForQuestionAnswering"),
    ],
)
def test_the_graph_gives_transformers_logits_at_any_batch_and_length(family, head, tokenizer, tmp_path):
    labels = {} if "Question" in head else {"id2label": {0: "O", 1: "B-X", 2: "I-X"}}
    reference = saved_model(family, head, tmp_path / "model", tokenizer, **labels)
    folder = sf.export(tmp_path / "model", tmp_path / "onnx")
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
        np.testing.assert_allclose(found[real], expected[real], atol=1e-4)
    assert str(ROOT).encode() not in (folder / "model.onnx").read_bytes()


def test_single_pairs_from_the_first_release(run, tmp_path):
    status, _, said = run("export", "--model", MODELS["relation"], "--out", "onnx")
    assert status == 0 and "examples made of its vocabulary's words" in said
    expected = sf.predict("relation", MODELS["relation"], ROWS["relation"], precision="fp32")
    assert alike(sf.predict("relation", "onnx", ROWS["relation"]), expected)
    assert "probabilities" in run_card(tmp_path / "onnx")


def test_documents_and_questions_with_no_pytorch(entity_model, relation_model, tmp_path):
    sf.export(entity_model, tmp_path / "entities")
    sf.export(relation_model, tmp_path / "relations", check=labelled(40, seed=2))
    assert "on 40 documents of the data given to check it, 100% of the relations" in card_of(tmp_path / "relations")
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
    assert "error: `doctor` needs the package torch" in done.stderr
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
    Path("onnx/spanbert-fast-export.json").rename("manifest")
    refuses("spanbert-fast-export.json is missing", *asking)
    Path("manifest").rename("onnx/spanbert-fast-export.json")
    Path("onnx/model.onnx").write_text("version https://git-lfs")
    refuses("model.onnx has changed since it was written", *asking)
    Path("onnx/checksums.json").unlink()
    refuses("cannot open it", *asking)
    Path("onnx/spanbert-fast-export.json").write_text('{"format_version": 3}')
    refuses("If a newer release wrote it, upgrade", *asking)
    assert not Path("new").exists()
