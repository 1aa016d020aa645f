"""One ranked list from many texts, of which only the likely windows are read."""

import csv
import json
import pickle

import numpy as np
import pytest
import torch
from transformers import BertForQuestionAnswering

from spanbert_fast import InputError, QuestionAnswerer, predict, score
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.documents.document import Document
from spanbert_fast.documents.splitting import sentence_around, sentence_edges, sentence_near
from spanbert_fast.formats.questions import Question
from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.tasks.qa.encoding import WindowConfig, WindowCutter
from spanbert_fast.tasks.qa.ranking import Ranker
from tests.support import text
from tests.support.models import small_config

FILLER = "Hotel and the old stone turns. " * 60
TEXTS = {
    "a.txt": FILLER + "Hotel grinds Paris. " + FILLER,
    "b.txt": FILLER + "Hotel <b> and a slow river\r\nturns a mill. " + FILLER,
    "empty.txt": "",
    "sub/c.txt": FILLER * 2 + "Hotel and a slow mill.",
}


@pytest.fixture(scope="module")
def model(tokenizer, tmp_path_factory):
    """Whatever is asked, it likes "Paris" best, then "river", then "mill"."""
    network, folder = BertForQuestionAnswering(small_config()), tmp_path_factory.mktemp("pointer")
    with torch.no_grad():
        for name, weight in network.named_parameters():
            weight.fill_(name.endswith("LayerNorm.weight"))
        network.get_input_embeddings().weight[: len(text.PIECES)] = torch.eye(len(text.PIECES), 32)
        for word, liking in {"Paris": 1.6, "river": 1.4, "mill": 1.2}.items():
            network.qa_outputs.weight[:, text.PIECES.index(word)] = liking
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def answerer(model):
    return QuestionAnswerer.from_pretrained(model, window_step=16, max_answer=1, precision="fp32")


@pytest.fixture
def ask(run, model, tmp_path):
    for name, content in TEXTS.items():
        (tmp_path / "papers" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "papers" / name).write_bytes(content.encode())

    def ask(*flags, status=0):
        own = ["--model", model, "--input", "papers", "--max-answer", 1, "--question", "slow river"]
        found, out, err = run("predict", "qa", *own, *flags)
        assert found == status, err
        return err if status else [json.loads(line) for line in out.splitlines()]

    return ask


def counted_calls(monkeypatch, owner, name):
    """All that the method is given, in lists."""
    given, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda self, items: given.extend(items) or method(self, items))
    return given


def test_a_folder_gives_one_ranked_list_for_each_question(ask, monkeypatch):
    read = counted_calls(monkeypatch, TorchRuntime, "logits")
    tokenised = counted_calls(monkeypatch, TextEncoder, "ids_and_offsets")
    monkeypatch.setattr("spanbert_fast.workflows.result_cache.PART_SIZE", 1)
    records = ask("--best", 3, "--question", "grinds")
    assert [(r["id"], r["rank"]) for r in records] == [(name, rank) for name in "12" for rank in (1, 2, 3)]
    assert [(r["file"], r["answer"]) for r in records[:4]] == [
        ("papers/b.txt", "river"),
        ("papers/b.txt", "mill"),
        ("papers/sub/c.txt", "mill"),
        ("papers/a.txt", "Paris"),
    ]
    assert records[3]["sentence"] == "Hotel grinds Paris." and records[3]["question"] == "grinds"
    for record in records:
        content = TEXTS[record["file"].removeprefix("papers/")]
        assert content[record["start"] : record["end"]] == record["answer"] in record["sentence"]
        assert content.startswith(record["sentence"], record["sentence_start"])
    assert sorted(tokenised) == sorted(TEXTS.values())
    few = len(read)
    everything = ask("--best", 4, "--read-all")
    assert [record["answer"] for record in everything] == ["Paris", "river", "mill", "mill"]
    assert len(read) - few > 3 * few / 2
    scores = [record["score"] for record in everything]
    assert scores == sorted(scores, reverse=True) and 0.9 < sum(scores) <= 1 and scores[2] == pytest.approx(scores[3])


def test_the_list_as_a_table_and_a_page(ask, run, tmp_path):
    records = ask("--best", 3)
    for out in ("best.jsonl", "best.csv", "best.html"):
        ask("--best", 3, "--out", f"papers/{out}")  # An output is no input, even there.
    assert ask("--best", 3) == records
    with (tmp_path / "papers/best.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows == [{name: str(record[name]) for name in rows[0]} for record in records]
    assert {"rank", "file", "answer", "start", "end", "score", "sentence"} <= rows[0].keys()
    page = (tmp_path / "papers/best.html").read_text()
    places = [page.index(f"{r['rank']}. {r['file']} at character {r['start']:,}") for r in records]
    assert places == sorted(places) and "&lt;b&gt;" in page and "old stone" not in page


def test_the_rows_of_a_file_are_texts_too(model, tmp_path):
    rows = [{"id": "x", "text": FILLER}, {"id": "y", "text": "a slow river"}]
    for given in (rows, text.write_rows(tmp_path / "rows.jsonl", rows)):
        [record] = predict("qa", model, given, question="slow", best=1)
        assert (record["text_id"], record["answer"], record["start"]) == ("y", "river", 7)


def test_questions_with_passages_of_their_own_are_scored_by_their_first_answers(model, monkeypatch):
    tokenised = counted_calls(monkeypatch, TextEncoder, "ids_and_offsets")
    monkeypatch.setattr("spanbert_fast.workflows.result_cache.PART_SIZE", 1)
    passage = TEXTS["a.txt"] * 2 + TEXTS["b.txt"].replace("Hotel", "the")
    gold = [
        {"id": "p", "question": "grinds", "context": passage, "answers": ["Paris"]},
        {"id": "r", "question": "slow river turns the", "context": passage, "answers": ["river"]},
        {"id": "m", "question": "grinds", "context": "the mill", "answers": ["mill"]},
        {"id": "e", "question": "grinds", "context": " ", "answers": []},
    ]
    records = predict("qa", model, gold, best=2, max_answer=1)
    assert [record["id"] for record in records] == list("pprrmme") and tokenised.count(passage) == 1
    assert score("qa", gold, records)["exact_match"] == 100


def test_a_list_of_texts_or_their_index(answerer, model):
    texts = list(TEXTS.values())
    best = answerer("slow river", texts, best=2)
    assert [(answer.text_index, answer.text) for answer in best] == [(1, "river"), (1, "mill")]
    index = answerer.index(texts)
    assert answerer(["slow river", "grinds"], index, best=2)[0] == best
    copy, its_index = pickle.loads(pickle.dumps((answerer, index)))
    assert copy("slow river", its_index, best=2) == best
    for nothing in ([], [""], " "):
        assert [answer.to_dict() for answer in answerer("a", nothing, best=2)] == [
            {"text": "", "start": 0, "end": 0, "score": 0.0, "text_index": None, "sentence": "", "sentence_start": 0}
        ]
    assert len(answerer("", texts, best=1)) == len(answerer("unheard words", texts, best=1)) == 1
    for call, message in [
        (lambda: answerer("a", index), "as with best=5"),
        (lambda: answerer("a", texts, best=0), "best is 0"),
        (lambda: answerer("a", texts, best=1, top_k=1), "Leave one out"),
        (lambda: answerer("a", ["a", None], best=1), "of type NoneType"),
        (lambda: QuestionAnswerer.from_pretrained(model)("a", index, best=1), "made by another"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_reading_all_of_one_text_gives_the_usual_answer_and_none_that_overlaps_it(model):
    answerer, passage = QuestionAnswerer.from_pretrained(model), TEXTS["b.txt"]
    usual, best = answerer("a", passage, top_k=3), answerer("a", passage, best=3, read_all=True)
    assert usual[0].to_dict().items() <= best[0].to_dict().items()
    assert usual[1].start == usual[0].start and [answer.text for answer in best[:2]] == ["river", "mill"]


def test_a_model_that_abstains_says_so_first(ask):
    first, second = ask("--best", 2, "--null-threshold", -99)
    assert (first["answer"], first["file"], first["sentence"], second["answer"]) == ("", None, "", "river")
    assert first["score"] > second["score"]
    ask("--best", 2, "--null-threshold", -99, "--out", "none.html")


@pytest.mark.parametrize(
    "flags, message",
    [(["--top-k", 2], "Leave one out"), (["--to-label", 2], "Leave one out"), (["--out", "a.json"], "name a .jsonl")],
)
def test_refusals(ask, flags, message):
    assert message in ask("--best", 2, *flags, status=2)


@pytest.mark.parametrize(
    "tokens, filler, wanted, question",
    [
        (["river", "River", "mill"], "mill ", "River ", "river"),
        (list("东京北大学"), "学大京北", "北京大学", "北京大学"),  # The same characters, in another order.
    ],
)
@pytest.mark.parametrize("step", [5, 99])
def test_the_ranker_knows_no_case_needs_no_spaces_and_in_the_end_shows_everything(
    tokens, filler, wanted, question, step
):
    tokenizer = text.tokenizer([*text.SPECIALS, *tokens])
    cutter = WindowCutter(TextEncoder(tokenizer), 64, WindowConfig(window_step=step, max_question=8, max_answer=2))
    passages = cutter.passages([filler * 90, "", filler * 130 + wanted + filler * 70])
    [ids] = cutter.questions([Question("", question, "")])
    ranked = list(Ranker(passages, cutter).windows(ids, lambda number: cutter.cut(ids, passages[number])))
    number, first = ranked[0]
    assert number == 2 and first.first <= 130 * len(tokenizer.tokenize(filler)) < first.end
    assert len({(number, window.first) for number, window in ranked}) == len(ranked)
    for number, passage in enumerate(passages):
        shown = {token for own, window in ranked if own == number for token in range(window.first, window.end)}
        assert shown == set(range(len(passage.ids)))


def test_a_sentence_is_found_without_splitting_the_whole_text():
    random = np.random.default_rng(0)
    content = "".join(f"The {'old ' * n}mill turns.{random.choice([' ', chr(10)])}" for n in random.integers(0, 99, 80))
    edges = sentence_edges(Document(text=content))
    for start in random.integers(0, len(content) - 3, 60).tolist():
        assert sentence_near(content, start, start + 3) == sentence_around(content, edges, start, start + 3)
