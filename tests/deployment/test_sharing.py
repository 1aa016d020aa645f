"""One predictor in several threads, pickled, and in forked workers."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest

import spanbert_fast as sf
from spanbert_fast.io import messages
from tests.support.runs import ROOT, python
from tests.support.tasks import MODELS, ROWS
from tests.support.text import documents

TEXTS = [*documents(23), "the [SEP] mill [MASK] turns"]
QUESTIONS = [("a mill", text) for text in TEXTS]
EXPORT = ROOT / "tests/formats/export-v1"


@pytest.fixture(params=["qa", "int8", "exported", "classify", "relation", "extract"])
def case(request):
    if request.param == "extract":
        models = map(request.getfixturevalue, ["entity_model", "relation_model"])
        return sf.Extractor.from_pretrained(*models, MODELS["coref"]), TEXTS
    return {
        "qa": lambda: (sf.QuestionAnswerer.from_pretrained(MODELS["qa"]), QUESTIONS),
        "int8": lambda: (sf.QuestionAnswerer.from_pretrained(MODELS["qa"], precision="int8"), QUESTIONS),
        "exported": lambda: (sf.QuestionAnswerer.from_pretrained(EXPORT), QUESTIONS),
        "classify": lambda: (sf.TextClassifier.from_pretrained(MODELS["glue"]), TEXTS),
        "relation": lambda: (sf.RelationExtractor.from_pretrained(MODELS["relation"]), ROWS["relation"] * 6),
    }[request.param]()


def test_threads_and_a_pickled_copy_give_what_one_caller_gets(case):
    predictor, inputs = case

    def one(item, predictor=predictor):
        return next(predictor.predict([item]))

    with ThreadPoolExecutor(6) as threads:  # Its first calls, too.
        together = list(threads.map(one, inputs))
    alone, copy = list(map(one, inputs)), pickle.loads(pickle.dumps(predictor))
    assert [one(item, deepcopy(predictor)) for item in inputs[5:7]] == alone[5:7]
    assert together == alone == [one(item, copy) for item in inputs] == pickle.loads(pickle.dumps(alone))


def test_only_the_main_thread_draws_a_bar(monkeypatch):
    """Several on one console deadlock."""
    classifier, bars = sf.TextClassifier.from_pretrained(MODELS["glue"]), []
    monkeypatch.setattr(messages.console, "is_interactive", True)
    monkeypatch.setattr("rich.live.Live.start", lambda self, refresh: bars.append(self))
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(classifier, TEXTS).result() == classifier(TEXTS) and len(bars) == 1


def test_a_pickle_tells_one_export_from_the_next_in_its_folder(tmp_path):
    """Datasets finds its cached results by the pickle."""
    folder = shutil.copytree(EXPORT, tmp_path / "onnx")
    before = pickle.dumps(sf.QuestionAnswerer.from_pretrained(folder))
    (folder / "checksums.json").unlink()
    (folder / "model.onnx").write_bytes((EXPORT / "model.onnx").read_bytes() + b"\x28\x02")  # Its model_version.
    assert pickle.dumps(sf.QuestionAnswerer.from_pretrained(folder)) != before
    with pytest.raises(sf.RunError, match="has changed since the predictor was opened"):
        pickle.loads(before)


@pytest.mark.slow
def test_forked_workers_and_datasets_map(tmp_path):
    """The parent has used its threads before it forks. A worker that waits for them is ended by the alarm."""
    code = f"""
import os, signal, sys
import datasets, spanbert_fast as sf
passages = {TEXTS!r} * 8
for model, precision in (({str(MODELS["qa"])!r}, "auto"), ({str(MODELS["qa"])!r}, "int8"), ({str(EXPORT)!r}, "auto")):
    answerer = sf.QuestionAnswerer.from_pretrained(model, precision=precision, device="cpu")
    answers = lambda rows: {{"answer": [answer.text for answer in answerer("a mill", rows["context"])]}}
    expected = answers({{"context": passages}})
    if not (worker := os.fork()):
        signal.alarm(60)
        sys.exit(answers({{"context": passages}}) != expected)
    assert os.waitpid(worker, 0)[1] == 0, precision
    rows = datasets.Dataset.from_dict({{"context": passages}}).map(answers, batched=True, num_proc=2)
    assert list(rows["answer"]) == expected["answer"]
"""
    done = python("-c", code, cwd=tmp_path, OMP_NUM_THREADS="2")
    assert done.returncode == 0 and "hashed" not in done.stderr, done.stderr
