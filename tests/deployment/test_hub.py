"""Exports on the hub, fetched by its own client from a server that stands in for it."""

import hashlib
import json
import pickle
import re
import shutil
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import onnx
import pytest
import spacy
from huggingface_hub import constants

import spanbert_fast as sf
from spanbert_fast.cli.deployment import ExtractFlags
from spanbert_fast.inference.opening import task_settings
from spanbert_fast.model.integrity import write_checksums
from spanbert_fast.workflows.result_cache import identity_of
from spanbert_fast.workflows.tasks import task_named
from tests.support.runs import ROOT
from tests.support.tasks import MODELS, alike

EXPORTS = ROOT / "tests/formats/exports"
FIRST, SECOND = "a" * 40, "b" * 40
TEXT = "the old mill and river turns Hotel Paris."


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name, revision, file = re.fullmatch("/us/(.+)/resolve/([^/]+)/(.+)", self.path).groups()
        self.server.on_request(file)
        commit = self.server.refs.get(revision, revision)
        folder = self.server.folder / name / commit
        content = (folder / file).read_bytes() if (folder / file).exists() else b""
        self.send_response(200 if content else 404)
        if not content:
            self.send_header("X-Error-Code", "EntryNotFound" if folder.exists() else "RevisionNotFound")
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha1(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        if not (listing := re.match(r"/api/models/us/(.+)/(tree|revision)/(\w+)", self.path)):
            return self.wfile.write(self.do_HEAD())
        name, kind, commit = listing.groups()
        names = [file.name for file in (self.server.folder / name / commit).iterdir()]
        tree = [{"type": "file", "path": file, "size": 1, "oid": file} for file in names]
        model = {"id": name, "sha": commit, "siblings": [{"rfilename": file} for file in names]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(tree if kind == "tree" else model).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Each task's export is at the first commit. The entity model's second commit has its types in lower case."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.folder, server.refs, server.on_request = tmp_path / "hub", {"main": FIRST, "v1": FIRST}, lambda _: None
    for folder in filter(Path.is_dir, EXPORTS.iterdir()):
        shutil.copytree(folder, server.folder / folder.name / FIRST)
    with changed(shutil.copytree(EXPORTS / "entities", server.folder / "entities" / SECOND)) as folder:
        manifest = folder / "spanbert-fast-export.json"
        manifest.write_text(re.sub("MILL|WATER|HOUSE|CITY", lambda found: found[0].lower(), manifest.read_text()))
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


@contextmanager
def changed(folder):
    yield folder
    listed = json.loads((folder / "checksums.json").read_text())["crc32"]
    write_checksums(folder, {*listed, *(path.name for path in folder.glob("*.data"))})


def types(document):
    return {entity.label for entity in document.entities}


@pytest.mark.parametrize("task", ["entities", "relation", "classify", "qa", "coref"])
def test_every_task_by_name_and_then_offline(task, hub, monkeypatch):
    gold = EXPORTS / f"{task}-gold.jsonl"
    expected = sf.predict(task, EXPORTS / task, gold)
    assert alike(sf.predict(task, f"us/{task}", gold), expected)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert alike(sf.predict(task, f"us/{task}", gold), expected)


def test_revisions_everywhere(hub, run):
    hub.refs["main"] = SECOND
    assert "mill" in types(sf.EntityTagger.from_pretrained("us/entities")(TEXT))
    assert "MILL" in types(sf.EntityTagger.from_pretrained("us/entities", revision="v1")(TEXT))
    Path("a.txt").write_text(TEXT)
    assert '"MILL"' in run("predict", "entities", "--model", "us/entities", "--revision", FIRST, "--input", "a.txt")[1]
    models = {"entities": "us/entities", "relations": "us/relation", "coref": "us/coref"}
    models |= {f"{kind}_revision": "v1" for kind in ("entity", "relation", "coref")}
    out = run("extract", "--input", "a.txt", *(f"--{key.replace('_', '-')}={value}" for key, value in models.items()))[
        1
    ]
    assert '"MILL"' in out and json.loads(out).keys() >= {"relations", "clusters"}
    nlp = spacy.blank("en")
    nlp.add_pipe("spanbert_fast", config=models)
    assert "MILL" in {span.label_ for span in nlp(TEXT).ents}


def test_a_push_during_the_download_changes_nothing(hub):
    hub.on_request = lambda file: file == "config.json" or hub.refs.update(main=SECOND)
    assert "MILL" in types(sf.EntityTagger.from_pretrained("us/entities")(TEXT))
    assert "mill" in types(sf.EntityTagger.from_pretrained("us/entities")(TEXT))


def test_kept_results_follow_the_commit(hub):
    def identities():
        predicting = task_named("entities").predict_config
        return [
            identity_of(predicting(model="us/entities", input="a.txt")),
            identity_of(ExtractFlags(entities="us/entities", input="a.txt")),
            identity_of(predicting(model="us/entities", revision="v1", input="a.txt")),
            identity_of(ExtractFlags(entities="us/entities", entity_revision="v1", input="a.txt")),
        ]

    before = identities()
    hub.refs["main"] = SECOND
    assert list(map(str.__eq__, before, identities())) == [False, False, True, True]


def test_weights_in_a_second_file_are_found_and_a_worker_finds_them_too(hub):
    with changed(hub.folder / "entities" / FIRST) as folder:
        graph = folder / "model.onnx"
        onnx.save(onnx.load(graph), graph, save_as_external_data=True, location="model.onnx.data")
    tagger = pickle.loads(pickle.dumps(sf.EntityTagger.from_pretrained("us/entities")))
    assert tagger(TEXT) == sf.EntityTagger.from_pretrained(EXPORTS / "entities")(TEXT)


def test_with_no_checksums_the_further_graphs_of_coreference_are_found(hub):
    (hub.folder / "coref" / FIRST / "checksums.json").unlink()
    gold = EXPORTS / "coref-gold.jsonl"
    assert alike(sf.predict("coref", "us/coref", gold), sf.predict("coref", EXPORTS / "coref", gold))


def test_a_commit_is_asked_only_once_whether_it_is_an_export(hub):
    shutil.copytree(MODELS["qa"], hub.folder / "original" / FIRST)
    asked = []
    hub.on_request = asked.append
    assert task_settings("us/original", None) == task_settings("us/original", "v1") != {}
    assert asked.count("spanbert-fast-export.json") == 1


def test_refusals(hub, run):
    def refuses(message, *command):
        status, _, said = run(*command)
        assert status == 2 and re.search(message, said), said

    Path("a.txt").write_text(TEXT)
    tagging = ["predict", "entities", "--input", "a.txt", "--model"]
    refuses("us/entities: cannot load a model from the hub", *tagging, "us/entities", "--revision", "v9")
    refuses("us/qa: it has no .* Use `predict qa`", *tagging, "us/qa")
    refuses("is a folder, which has no revisions", *tagging, EXPORTS / "entities", "--revision", "v1")
    refuses("no such model folder", *tagging, "runs\\model")
    refuses("a revision for the coreference", "extract", "--input=a.txt", "--entities=us/qa", "--coref-revision=v1")
    refuses("us/qa: an export only predicts", "export", "--model", "us/qa", "--out", "new")
    (hub.folder / "entities" / FIRST / "model.onnx").unlink()
    refuses("model.onnx is missing", *tagging, "us/entities")
