"""`export --int8`, against Transformers and float64."""

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper

import spanbert_fast as sf
from spanbert_fast.inference.onnx_runtime import import_onnxruntime
from spanbert_fast.ops.onnx_nodes import FUSED, Nodes, rounded_weights
from tests.support.documents import labelled
from tests.support.families import saved_model
from tests.support.runs import ROOT, python
from tests.support.tasks import MODELS, ROWS, alike

onnxruntime = import_onnxruntime("these tests")


def run_nodes(write, x):
    node = Nodes()
    out = write(node, "x")
    given = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), None)
    graph = helper.make_graph(node.nodes, "test", [given], [helper.make_empty_tensor_value_info(out)], node.constants)
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid(FUSED, 1)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


@pytest.mark.parametrize(("width", "most"), [(256, 0.05), (96, 0.07), (7, 0.2)])
def test_outliers_do_little_harm(width, most):
    """One feature is 50 times the rest and counts for little, one token is 1,000 times the rest, and one is zero."""
    random = np.random.default_rng(0)
    x, weight = (random.standard_normal((rows, width), np.float32) for rows in (40, 96))
    x[:, 5] *= 50
    x[0] *= 1000
    x[1] = 0
    weight[:, 5] /= 50
    found, expected = run_nodes(lambda node, x: node.product(x, weight), x), x.astype(float) @ weight.T
    assert 1e-3 < np.linalg.norm((found - expected)[1:]) / np.linalg.norm(expected[1:]) < most and not found[1].any()


def test_a_head_may_get_no_rows():
    weight = np.ones((3, 64), np.float32)
    assert run_nodes(lambda node, x: node.product(x, weight), np.zeros((0, 64), np.float32)).shape == (0, 3)


def test_shared_weights_are_stored_once():
    node, weight = Nodes(), np.random.default_rng(0).standard_normal((128, 128), np.float32)
    node.product(node.product("x", weight), weight)
    assert [own.dims for own in node.constants].count([128, 128]) == 1


def test_no_pair_of_weights_overflows_without_vnni():
    weight = np.random.default_rng(0).standard_normal((50, 128), np.float32)
    weight[0], weight[1], weight[2] = 1, -1, 0
    levels, steps = rounded_weights(weight)
    for signed in (levels.astype(int), -levels.astype(int)):
        assert 255 * signed.clip(0).reshape(50, -1, 2).sum(2).max() < 2**15
    assert np.abs(levels * steps[:, None] - weight).max() <= 0.5001 * steps.max() and levels[3:].std() > 30


def test_each_row_of_a_table_has_its_own_step():
    table = np.random.default_rng(0).standard_normal((9, 32), np.float32) * np.logspace(-4, 4, 9, dtype="f")[:, None]
    ids = np.array([[8, 0], [3, 3]])
    errors = np.abs(run_nodes(lambda node, ids: node.rows(table, ids), ids) - table[ids])
    assert (errors.max(2) < np.abs(table[ids]).max(2) / 250).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "head"),
    [
        ("roberta", "ForSequenceClassification"),
        ("electra-small", "ForQuestionAnswering"),
        ("modernbert", "ForTokenClassification"),
        ("modernbert-cls", "ForSequenceClassification"),
        ("albert", "ForQuestionAnswering"),
    ],
)
def test_the_graph_is_close_to_transformers_and_no_neighbour_counts(family, head, tokenizer, tmp_path):
    labels = {} if "Question" in head else {"id2label": {0: "O", 1: "B-X", 2: "I-X"}}
    reference = saved_model(family, head, tmp_path / "model", tokenizer, vocab_size=300, **labels)
    path = sf.export(tmp_path / "model", tmp_path / "onnx", int8=True) / "model.onnx"
    session = onnxruntime.InferenceSession(path)

    def logits(inputs):
        return session.run(["logits"], {given.name: inputs[given.name].numpy() for given in session.get_inputs()})[0]

    lengths = [64, 3, 20, 1, 41, 0]
    mask = torch.arange(64) < torch.tensor(lengths)[:, None]
    inputs = {"input_ids": torch.randint(5, 300, mask.shape) * mask, "attention_mask": mask.long()}
    inputs |= {} if labels else {"token_type_ids": torch.randint(2, mask.shape)}
    with torch.no_grad():
        outputs = reference(**inputs)
    expected, found = (outputs.logits if labels else torch.stack(outputs[:2], -1)).numpy(), logits(inputs)
    real = mask.numpy() if found.ndim == 3 else slice(-1)
    assert 1e-4 < np.linalg.norm((found - expected)[real]) / np.linalg.norm(expected[real]) < 0.06
    for row, length in enumerate(lengths[:-1]):
        [alone] = logits({name: values[row : row + 1, :length] for name, values in inputs.items()})
        np.testing.assert_allclose(alone, found[row, : len(alone)], atol=1e-5 if family != "albert" else 0.02)
    weights = onnx.load(path).graph.initializer
    assert {own.data_type for own in weights if sorted(own.dims) in ([32, 48], [32, 300], [16, 300])} == {
        TensorProto.INT8
    }
    assert str(ROOT).encode() not in path.read_bytes()


@pytest.mark.slow
def test_threads_with_batches_of_their_own_give_the_same_results(entity_model, tmp_path, monkeypatch):
    folder, texts = sf.export(entity_model, tmp_path, int8=True), [own["text"] for own in labelled(150, seed=1)]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    tagger, orphan = (sf.EntityTagger.from_pretrained(folder) for _ in range(2))
    expected = [tagger(text).to_dict() | {"id": ""} for text in texts]
    assert tagger._runtime._narrow is None
    assert alike([own.to_dict() | {"id": ""} for own in tagger(texts)], expected) and tagger._runtime._narrow
    code = f"""
import threading, spanbert_fast as sf
tagger = sf.EntityTagger.from_pretrained({str(folder)!r})
tagger("mill")
threading.Thread(target=lambda: threading.main_thread().join() or print(len(tagger({texts!r})))).start()
"""
    assert python("-c", code, OMP_NUM_THREADS="2").stdout == "150\n"
    (folder / "model.onnx").unlink()
    assert alike([own.to_dict() | {"id": ""} for own in orphan(texts)], expected)


@pytest.mark.slow
def test_spans_and_markers_are_found_among_packed_tokens(relation_model, tmp_path):
    for name, model, rows in (
        ("spans", relation_model, labelled(6, seed=1)),
        ("pairs", MODELS["relation"], ROWS["relation"]),
    ):
        found = sf.predict("relation", sf.export(model, tmp_path / name, int8=True), rows)
        assert alike(found, sf.predict("relation", model, rows, precision="fp32"), rel=0.03)
