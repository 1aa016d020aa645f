"""Everything that the command line does, Python does."""

import json
import logging
import subprocess
from itertools import count, islice
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch

import spanbert_fast as sf
from spanbert_fast.io import hub
from spanbert_fast.model import opening
from tests.support import text
from tests.support.runs import weights
from tests.support.tasks import MODELS, ROWS
from tests.support.text import write_rows

PREDICTORS = {
    "qa": sf.QuestionAnswerer,
    "coref": sf.CoreferenceResolver,
    "relation": sf.RelationExtractor,
    "glue": sf.TextClassifier,
}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(task, **options):
    return PREDICTORS[task].from_pretrained(MODELS[task], device="cpu", precision="fp32", **options)


def rounded(value):
    return json.loads(json.dumps(value), parse_float=lambda number: float(f"{float(number):.4g}"))


@pytest.mark.parametrize("task", MODELS)
def test_files_dicts_generators_and_datasets_are_the_same_data(run, small_model, task):
    rows, file = ROWS[task], write_rows(Path("rows.jsonl"), ROWS[task])
    command = run("finetune", task, "--model", small_model, "--train", file, "--dev", file, "--epochs", 1, "--out", "a")
    assert command[0] == 0
    model = sf.finetune(task, model=small_model, train=rows, dev=iter(rows), epochs=1, out="b")
    assert model == Path("b/model") and "train" not in Path("b/resolved-recipe.toml").read_text().split()
    torch.testing.assert_close(weights(Path("b")), weights(Path("a")))
    # Other data would be refused, so this shows that the examples are the same.
    dataset = datasets.Dataset.from_list(rows)
    assert sf.finetune(task, model=small_model, train=dataset, dev=[file], epochs=1, out="a") == Path("a/model")

    written = [json.loads(line) for line in run("predict", task, "--model", model, "--input", file)[1].splitlines()]
    assert sf.predict(task, model=model, input=file) == written
    records = sf.predict(task, model=model, input=dataset)
    assert [record | {"file": "rows.jsonl"} for record in records] == written
    assert sf.predict(task, model=model, input=iter(rows)) == records
    assert sf.predict(task, model=model, input=file, out="out.jsonl") == Path("out.jsonl")
    printed = json.loads(run("score", task, "--gold", file, "--pred", "out.jsonl")[1])
    assert sf.score(task, gold=rows, pred=records) == sf.score(task, dataset, "out.jsonl") == printed


def test_from_texts_and_questions_to_an_answer_with_no_subprocess(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    texts = [f"the {one} {other} at Paris Hotel turns" for one in text.STEMS[:6] for other in text.STEMS[:6]]
    questions = [{"question": "a mill", "context": passage, "answers": ["Paris Hotel"]} for passage in texts]
    tokenizer = sf.vocab(texts, "tokenizer", size=100)
    corpus = [{"text": passage} for passage in texts]
    base = sf.pretrain(data=corpus, tokenizer=tokenizer, steps=3, seq_len=16, batch_size=4, kernels="torch")
    assert sf.evaluate(base, corpus) == sf.evaluate(model=base, data=sf.prepare(texts, "store", tokenizer=tokenizer))
    model = sf.finetune("qa", model=base, train=questions, epochs=8, lr=1e-3, batch_size=8, val_every=99)
    assert sf.QuestionAnswerer.from_pretrained(model)("a mill", texts[7]).text == "Paris Hotel"


def test_a_corpus_in_memory_is_the_file_s(train, corpus_file, tokenizer, run):
    rows = [json.loads(line) for line in corpus_file.read_text().splitlines()]
    folder = train(steps=2)
    assert train(steps=3, data=datasets.Dataset.from_list(rows)) == folder
    with pytest.raises(sf.InputError, match="--data was"):
        train(steps=4, data=rows[1:])
    stores = [
        sf.prepare(data, f"store-{n}", tokenizer=tokenizer)
        for n, data in enumerate([rows, [corpus_file], str(corpus_file)])
    ]
    assert len({json.loads((store / "token-store.json").read_text())["digest"] for store in stores}) == 1
    printed = json.loads(run("evaluate", "--model", folder / "model", "--data", corpus_file, "--seq-len", 24)[1])
    assert sf.evaluate(folder / "model", rows, seq_len=24) == printed
    guesses = sf.fill("the [MASK] mill", folder / "model", top=2)
    assert [len(guesses[head][0]) for head in ("MLM", "SBO")] == [2, 2]
    assert sf.report(folder, out="a.svg").read_text().count("<svg") == 1


def test_a_search_gives_plain_values(small_model):
    result = sf.search("classify", model=small_model, train=ROWS["glue"], epochs=1, lrs=[1e-3, 1e-2], batch_sizes=[2])
    plain = json.loads(json.dumps(result.to_dict()))
    assert [trial["lr"] for trial in plain["trials"]] == [1e-3, 1e-2] and plain["best"] in plain["trials"]
    assert sf.TextClassifier.from_pretrained(result.model)("the mill").label in ("a", "b")


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: sf.finetune("ner"), "'ner' is not a task. The tasks are qa, coref"),
        (lambda: sf.finetune("qa", epoch=2), "'epoch' is not a setting. Did you mean 'epochs'"),
        (lambda: sf.finetune("qa", model="m", train=[]), "--train is empty"),
        (lambda: sf.finetune("qa", model="m", train=[1, 2]), "--train is .*must be paths or dicts"),
        (lambda: sf.finetune("qa", model="m", train={"train": []}), "train is a dict.*one split"),
        (lambda: sf.finetune("qa", model="m", train=[ROWS["qa"][0], "text"]), "train: record 2: this is not an object"),
        (lambda: sf.score("qa", [{"question": "a"}], []), "--pred is empty"),
        (lambda: sf.score("qa", [{"question": "a"}], [{"1": "a"}]), "gold: record 1: the field 'context' is missing"),
        (lambda: sf.predict("classify", MODELS["glue"], ["The soup was cold."]), "If it is a text, not a path"),
        (lambda: sf.predict("classify", MODELS["glue"], [{0: "a"}]), "no 'text' among '0'"),
        (lambda: sf.predict("classify", MODELS["glue"], [{"text": b"a"}]), "or bytes"),
        (lambda: opened("qa", seq_len="64"), "a whole number"),
        (lambda: sf.search("qa", lr=1e-3), "as 'lrs'"),
        (lambda: list(opened("qa").predict("a text")), "not one str"),
        (lambda: list(opened("qa").predict(["a text"])), "record 1: this is not a question with its passage"),
        (lambda: list(opened("glue").predict([{"body": "a"}])), "record 1: this is no text"),
        (lambda: list(opened("relation").predict(["a"])), "record 1: this is of type str"),
        (lambda: list(opened("coref").predict([3])), "record 1: this is of type int"),
        (lambda: opened("qa")("a", "b", top_k=0), "top_k is 0"),
    ],
)
def test_a_wrong_call_is_told_its_cause(call, message):
    with pytest.raises(sf.InputError, match=message):
        call()


@pytest.mark.slow
@pytest.mark.parametrize("task", MODELS)
def test_a_predictor_reads_an_endless_stream_lazily_and_keeps_its_order(task):
    predictor, rows, read = opened(task), ROWS[task], count()
    alone = [rounded(next(predictor.predict([row])).to_dict()) for row in rows]
    stream = predictor.predict(rows[next(read) % len(rows)] for _ in count())
    assert [rounded(result.to_dict()) for result in islice(stream, 3 * len(rows))] == alone * 3
    assert next(read) < 12_000
    # None of its settings reaches the caller's code between two results.
    assert torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


def test_coreference_encodes_short_documents_together(monkeypatch):
    resolver, calls = opened("coref"), []
    texts = ["old river . and stone . slow river .", "", "the mill turns . " * 700, "a stone and a stone ."] * 2
    alone = [resolver(passage) for passage in texts]
    states = resolver._runtime.network.states
    monkeypatch.setattr(resolver._runtime.network, "states", lambda batch: (calls.append(batch), states(batch))[1])
    assert resolver(texts) == alone and any(alone) and max(len(batch.windows) for batch in calls) > 1


def test_top_k_gives_distinct_spans_with_the_best_first():
    answerer, passage = opened("qa", null_threshold=np.inf), "the old Paris Hotel and a slow river"
    answers = answerer("a mill", passage, top_k=5)
    assert answers[0] == answerer("a mill", passage) and len({(a.start, a.end) for a in answers}) == 5
    assert [a.score for a in answers] == sorted((a.score for a in answers), reverse=True)
    assert all(a.text == passage[a.start : a.end] for a in answers)
    assert [len(found) for found in answerer("a mill", ["old river", ""], top_k=9)] == [3, 1]
    abstaining = opened("qa", null_threshold=-np.inf)("a mill", passage, top_k=3)
    assert [a.text for a in abstaining] == ["", *(a.text for a in answers[:2])]
    assert abstaining[0].score > abstaining[1].score > abstaining[2].score
    [record] = sf.predict(
        "qa", MODELS["qa"], [{"text": passage}], question="a mill", top_k=5, null_threshold=np.inf, precision="fp32"
    )
    assert [candidate["answer"] for candidate in record["candidates"]] == [a.text for a in answers]


@pytest.mark.parametrize("task", MODELS)
def test_a_revision_is_that_of_every_file(task, monkeypatch):
    revisions, load_tokenizer = [], opening.load_tokenizer

    def download(name, file, revision, **_):
        revisions.append(revision)
        if not (MODELS[task] / file).exists():
            raise hub.EntryNotFoundError(file)
        return MODELS[task] / file

    monkeypatch.setattr(hub, "hf_hub_download", download)
    monkeypatch.setattr(
        opening,
        "load_tokenizer",
        lambda _, __, revision, may_mask: revisions.append(revision) or load_tokenizer(str(MODELS[task])),
    )
    PREDICTORS[task].from_pretrained("someone/model", revision="v2")
    assert len(revisions) >= 3 and set(revisions) == {"v2"}


def test_messages_are_logged_and_can_be_silenced(small_model, capsys, caplog, monkeypatch):
    sf.finetune("qa", model=small_model, train=ROWS["qa"], epochs=1, out="a")
    assert "Schedule" in capsys.readouterr().err and {record.name for record in caplog.records} == {"spanbert_fast"}
    with caplog.at_level(logging.ERROR, "spanbert_fast"):
        sf.finetune("qa", model=small_model, train=ROWS["qa"], epochs=1, out="b")
        sf.predict("qa", "b/model", ROWS["qa"], out="answers.jsonl")
    with monkeypatch.context() as patch:  # As after `logging.basicConfig(level=logging.ERROR)`.
        patch.setattr(logging.root, "handlers", [logging.StreamHandler()])
        patch.setattr(logging.root, "level", logging.ERROR)
        sf.predict("qa", "b/model", ROWS["qa"], out="answers.jsonl")
    assert capsys.readouterr() == ("", "")


def test_an_iterable_that_cannot_start_again_loses_no_record():
    class Once:
        def __init__(self, rows):
            self.rows = iter(rows)

        def __iter__(self):
            return (row for row in self.rows)

    assert sf.score("qa", Once(ROWS["qa"]), {"0": "no", "1": "the", "2": "the", "3": "the"})["total"] == 4
    assert len(sf.predict("classify", MODELS["glue"], Once(ROWS["glue"]))) == 4
    assert sf.predict("classify", MODELS["glue"], []) == []


def test_a_dataset_s_label_names_count_and_its_format_does_not(small_model):
    rows = [row | {"label": number % 2} for number, row in enumerate(ROWS["glue"])]
    named = datasets.Dataset.from_list(rows).cast_column("label", datasets.ClassLabel(names=["bad", "good"]))
    model = sf.finetune(
        "classify", model=small_model, train=named.with_format("torch"), lr=np.float64(1e-3), epochs=np.int64(1)
    )
    assert sf.TextClassifier.from_pretrained(model)("a").probabilities.keys() == {"bad", "good"}
    with pytest.raises(sf.InputError, match="record 1: the column 'label' is empty"):
        sf.finetune("classify", model=small_model, train=named.map(lambda _: {"label": -1}))
    relations = datasets.Dataset.from_list(ROWS["relation"])
    found = [
        sf.predict("relation", MODELS["relation"], relations.with_format(form)) for form in (None, "torch", "pandas")
    ]
    assert found[0] == found[1] == found[2]


def test_nameless_documents_are_scored_in_order():
    rows = [{key: row[key] for key in ("sentences", "clusters")} for row in ROWS["coref"]]
    assert sf.score("coref", rows, rows)["conll_f1"] == 100
    for folder in ("a", "b"):
        Path(folder).mkdir()
        write_rows(Path(folder, "x.jsonl"), rows)
    records = [record | {"clusters": [[[0, 0], [2, 2]]]} for record in sf.predict("coref", MODELS["coref"], ["a", "b"])]
    assert sf.score("coref", "a", records)["conll_f1"] == 100
