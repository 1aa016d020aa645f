"""Exports of coreference, against the model in PyTorch."""

import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

import spanbert_fast as sf
from spanbert_fast.tasks.coref import graphs
from tests.coref.test_finetuning import write_documents
from tests.support.cards import card_of, run_card
from tests.support.runs import ROOT, python

STORED = ROOT / "tests/formats"
ORIGINAL, EXPORT = STORED / "coref-light", STORED / "exports/coref"
LONG = "and old river . slow Paris Hotel . turn stone . old the millers . " * 40
TEXTS = ["slow river . and stone . old river .", "", LONG, "and", "old the millers . and slow the millers ."]


def results_of(model, documents):
    """A window is far shorter than the long text, so its entities must be remembered."""
    resolver = sf.CoreferenceResolver.from_pretrained(model, window=64, device="cpu", precision="fp32")
    return list(resolver.predict([*TEXTS, *documents]))


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    path = write_documents(tmp_path_factory.mktemp("stories") / "stories.jsonl", 6, 5, genre="bc")
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def expected(documents):
    results = results_of(ORIGINAL, documents)
    assert max(map(len, results[2])) >= 40 and not results[1] and all(results[len(TEXTS) :])
    return results


def test_a_stored_export_of_version_2_gives_its_original_s_clusters(documents, expected):
    assert results_of(EXPORT, documents) == expected


@pytest.mark.slow
def test_a_new_export_gives_the_same_clusters(documents, expected, tmp_path):
    folder = sf.export(ORIGINAL, tmp_path, check=documents)
    assert results_of(folder, documents) == expected
    assert "on 6 documents of the data given to check it, 100% of the links" in card_of(folder) and run_card(folder)
    assert not any(str(ROOT).encode() in file.read_bytes() for file in folder.iterdir())


@pytest.mark.slow
def test_in_int8_the_head_is_rounded_too(documents, expected, tmp_path):
    folder = sf.export(ORIGINAL, tmp_path, int8=True)
    assert list(sf.CoreferenceResolver.from_pretrained(folder).predict(documents)) == expected[len(TEXTS) :]
    for name in ("mention-scores.onnx", "mention-vectors.onnx"):
        largest = max(onnx.load(folder / name).graph.initializer, key=lambda weight: len(weight.raw_data))
        assert largest.data_type == onnx.TensorProto.INT8


def test_a_wrong_graph_of_the_head_is_found_with_no_text(monkeypatch, tmp_path):
    head = sf.CoreferenceResolver.from_pretrained(ORIGINAL, device="cpu")._runtime.network.coref
    monkeypatch.setattr(graphs, "_write", lambda step, inputs, path: shutil.copy(EXPORT / path.name, path))
    graphs.write_steps(head, tmp_path, False)
    head.vectors.bias[-1] += 0.1
    with pytest.raises(sf.RunError, match="mention-vectors.onnx does not give what the head gives"):
        graphs.write_steps(head, tmp_path, False)


def test_threads_and_a_pickled_copy(expected):
    resolver = sf.CoreferenceResolver.from_pretrained(EXPORT, window=64)
    with ThreadPoolExecutor(5) as threads:
        assert list(threads.map(resolver, TEXTS)) == pickle.loads(pickle.dumps(resolver))(TEXTS) == expected[:5]


def test_the_commands_and_a_forked_worker_need_no_pytorch(tmp_path):
    (tmp_path / "in.txt").write_text(LONG)
    code = f"""
import os, signal, sys
import spanbert_fast as sf
from spanbert_fast.cli.main import main
main(["extract", "--coref", {str(EXPORT)!r}, "--input", "in.txt", "--out", "extracted.jsonl"])
main(["predict", "coref", "--model", {str(EXPORT)!r}, "--input", "in.txt", "--out", "predicted.jsonl"])
resolver = sf.CoreferenceResolver.from_pretrained({str(EXPORT)!r})
expected = resolver({LONG!r})
if not (worker := os.fork()):
    signal.alarm(60)
    sys.exit(resolver({LONG!r}) != expected)
assert os.waitpid(worker, 0)[1] == 0
print(sorted(sys.modules.keys() & {{"torch", "transformers", "scipy", "spanbert_fast._native"}}))
"""
    done = python("-c", code, cwd=tmp_path, OMP_NUM_THREADS="2")
    assert done.returncode == 0 and done.stdout == "[]\n", done.stderr
    original = sf.CoreferenceResolver.from_pretrained(ORIGINAL, device="cpu", precision="fp32")(LONG)
    for name, field in (("extracted.jsonl", "clusters"), ("predicted.jsonl", "mentions")):
        found = json.loads((tmp_path / name).read_text())[field]
        assert [[own["start"] for own in cluster] for cluster in found] == [[m.start for m in c] for c in original]


def test_a_changed_or_missing_graph_is_refused(tmp_path):
    graph = shutil.copytree(EXPORT, tmp_path / "onnx") / "mention-scores.onnx"

    def refuses(message):
        with pytest.raises(sf.InputError, match=f"mention-scores.onnx.*{message}"):
            sf.CoreferenceResolver.from_pretrained(graph.parent)

    graph.write_text("version https://git-lfs")
    refuses("has changed since it was written")
    graph.with_name("checksums.json").unlink()
    refuses("cannot open it")
    graph.unlink()
    refuses("is missing. Copy the whole folder again")
