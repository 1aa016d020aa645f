"""`--precision int8`, against Transformers and against fp32."""

import json
import platform

import numpy as np
import pytest
import torch

import spanbert_fast as sf
from spanbert_fast.model.sequence import EncodedText
from tests.support.documents import labelled
from tests.support.families import FUSED, saved_model
from tests.support.runs import python
from tests.support.tasks import MODELS, ROWS, alike


@pytest.mark.parametrize(
    ("family", "kernels"), [*((name, "auto") for name in FUSED), ("bert", "torch"), ("modernbert", "torch")]
)
def test_each_family_is_close_to_transformers(family, kernels, tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr("spanbert_fast.runtime.precision.cpu_has_bf16", lambda: False)  # So only int8 rounds.
    reference = saved_model(family, "ForSequenceClassification", tmp_path, tokenizer, num_labels=8)
    random = np.random.default_rng(0)
    sequences = [EncodedText(random.integers(5, 20, length, np.int32), 99) for length in (30, 3, 17, 60)]
    with torch.no_grad():
        expected = np.concatenate([reference(torch.tensor(own.ids)[None].long()).logits for own in sequences])
    runtime = sf.TextClassifier.from_pretrained(tmp_path, precision="int8", kernels=kernels)._runtime
    found = np.concatenate(runtime.logits(sequences))
    assert 1e-4 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 0.08
    np.testing.assert_allclose(runtime.logits(sequences[1:2])[0], found[1:2], atol=1e-5)  # No neighbour counts.


@pytest.mark.parametrize("task", MODELS)
def test_each_task(task, monkeypatch):
    monkeypatch.setattr("spanbert_fast.runtime.precision.cpu_has_bf16", lambda: False)
    found, expected = (sf.predict(task, MODELS[task], ROWS[task], precision=name) for name in ("int8", "fp32"))
    assert alike(found, expected, rel=0.02)


def test_extract(entity_model, relation_model, run, tmp_path):
    gold = labelled(2, sentences=40, seed=1)
    (tmp_path / "in.jsonl").write_text("\n".join(json.dumps({"text": own["text"]}) for own in gold))
    models = ["--entities", entity_model, "--relations", relation_model]
    assert run("extract", *models, "--input", "in.jsonl", "--out", "out.jsonl", "--precision", "int8")[0] == 0
    assert sf.score("relation", gold, "out.jsonl")["f1"] > 95


def test_refusals(tokenizer, tmp_path, run, monkeypatch):
    with pytest.raises(sf.InputError, match="--device cuda:0: int8 runs only on the CPU"):
        sf.QuestionAnswerer.from_pretrained(MODELS["qa"], precision="int8", device="cuda:0")
    with pytest.raises(sf.InputError, match="int8.*Leave --kernels out"):
        sf.QuestionAnswerer.from_pretrained(MODELS["qa"], precision="int8", kernels="triton")
    saved_model("albert", "ForQuestionAnswering", tmp_path, tokenizer)
    with pytest.raises(sf.InputError, match="is not fused.*export --int8"):
        sf.QuestionAnswerer.from_pretrained(tmp_path, precision="int8")
    monkeypatch.setattr("spanbert_fast.inference.torch_model.weight_levels", lambda: 0)
    with pytest.raises(sf.InputError, match="no int8 matmuls for this CPU"):
        sf.QuestionAnswerer.from_pretrained(MODELS["qa"], precision="int8")
    assert run("finetune", "qa", "--precision", "int8")[0] == 2


FRESH_PAGES = """
import resource, sys, torch, spanbert_fast as sf
sf.QuestionAnswerer.from_pretrained(sys.argv[1], precision="int8")
faults = []
for _ in range(12):
    buffers = [torch.ones(8 << 20, dtype=torch.uint8) for _ in range(4)]
    del buffers
    faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
print(faults[-1] - faults[3])
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about glibc's allocator")
def test_buffers_of_a_batch_s_size_take_no_fresh_pages():
    assert int(python("-c", FRESH_PAGES, MODELS["qa"]).stdout) < 8192  # The pages of one round; eight are counted.
