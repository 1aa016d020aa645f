"""Fine-tuning, prediction and their commands."""

import json
import re
import shutil
import signal
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from transformers import AutoModel

from spanbert_fast import CoreferenceResolver, InputError, search
from spanbert_fast.cli.main import main
from spanbert_fast.tasks.coref import training
from spanbert_fast.tasks.coref.head import CorefNetwork
from tests.support.needs import TINY_BERT, from_hub, real_data
from tests.support.runs import ROOT, before_step, curve, flags, weights
from tests.support.tasks import MODELS, RELEASED

THINGS = [["Paris", "Hotel"], ["the", "millers"], ["river"]]


def write_documents(path, count, seed=0, singletons=True, **fields):
    """Like words corefer, except that each "stone" is a singleton."""
    random, lines = np.random.default_rng(seed), []
    for number in range(count):
        sentences, clusters, words = [], [[], [], []], 0
        for kind in random.permutation([0, 0, 1, 1, 2, 2, 2, 3, 3]):
            before, thing = (
                random.choice(["and", "slow", "old", "turn"], random.integers(1, 4)).tolist(),
                [*THINGS, ["stone"]][kind],
            )
            mention = [words + len(before), words + len(before) + len(thing) - 1]
            clusters += [[mention]] * int(kind == 3 and singletons)
            clusters[kind % 3] += [mention] * int(kind < 3)
            sentences.append([*before, *thing, "."])
            words += len(sentences[-1])
        speakers = {"speakers": [[f"s{n % 2}"] * len(own) for n, own in enumerate(sentences)]} if fields else {}
        lines.append(
            json.dumps({"doc_key": f"d{number}", "sentences": sentences, "clusters": clusters} | speakers | fields)
        )
    path.write_text("\n".join(lines))
    return path


@pytest.fixture
def settings(small_model, tmp_path):
    return {"model": small_model, "train": write_documents(tmp_path / "train.jsonl", 7), "seq_len": 16, "max_span": 4,
            "head_width": 16, "epochs": 2, "log_every": 1, "precision": "fp32", "out": "run"}  # fmt: skip


@pytest.fixture
def finetune(run, settings):
    def finetune(*switches, **changes):
        status, out, finetune.said = run("finetune", "coref", *flags(settings | changes), *switches)
        assert status == (0 if out else 75), finetune.said
        return json.loads(out or "null")

    return finetune


@pytest.fixture(scope="module", params=["light", "paper"])
def trained(small_model, tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("coref")
    settings = {
        "model": small_model,
        "train": write_documents(folder / "train.jsonl", 40),
        "seq_len": 16,
        "max_span": 4,
        "dev": write_documents(folder / "dev.jsonl", 5, 1),
        "head": request.param,
        "epochs": 10,
        "lr": 2e-3,
        "head_lr": 3e-3,
        "head_width": 32,
        "head_dropout": 0,
        "dropout": 0,
        "train_segments": 9,
        "val_every": 200,
    }
    main(["finetune", "coref", *flags(settings), "--out", str(folder / "run")])
    shutil.move(folder / "run/model", folder)
    shutil.rmtree(folder / "run")
    (folder / "train.jsonl").unlink()
    return folder


@pytest.mark.slow
def test_predictions_in_either_format_score_as_on_dev(trained, run):
    best = json.loads((trained / "model/dev-scores.json").read_text())
    assert best["conll_f1"] > 95
    for out in ("a.jsonl", "a.conll", "a.CONLL.gz"):
        assert (
            run("predict", "coref", "--model", trained / "model", "--input", trained / "dev.jsonl", "--out", out)[0]
            == 0
        )
        assert json.loads(run("score", "coref", "--gold", trained / "dev.jsonl", "--pred", out)[1])[
            "conll_f1"
        ] == pytest.approx(best["conll_f1"])
    assert not AutoModel.from_pretrained(trained / "model", add_pooling_layer=False, output_loading_info=True)[1][
        "missing_keys"
    ]


def test_two_plain_sentences_give_slices_with_word_and_character_offsets(trained):
    resolver = CoreferenceResolver.from_pretrained(trained / "model")
    text = "  old the\nmillers . slow stone . and  the millers ."
    clusters = [[(own.text, own.start, own.end, own.first_word, own.last_word) for own in c] for c in resolver(text)]
    assert clusters == [[("the\nmillers", 6, 17, 1, 2), ("the millers", 38, 49, 8, 9)], [("stone", 25, 30, 5, 5)]]
    assert resolver([text, "", " \n"]) == [resolver(text), [], []] and resolver([]) == []
    assert len(CoreferenceResolver.from_pretrained(trained / "model", singletons=False)(text)) == 1
    with pytest.raises(InputError, match="of type bytes"):
        resolver(b"old")


def test_a_long_text_is_held_a_window_at_a_time_and_loses_no_mention(trained, monkeypatch):
    resolver, held, states = CoreferenceResolver.from_pretrained(trained / "model", window=64), [], CorefNetwork.states
    monkeypatch.setattr(
        CorefNetwork, "states", lambda self, batch: (held.append(len(batch.of_text)), states(self, batch))[1]
    )
    sentences = ["and old river .\n\n", "slow Paris Hotel .\n\n"] * 180
    clusters = resolver("".join(sentences[:180]) + "and old slow river . " * 120 + "".join(sentences[180:]))
    assert Counter(own.text for cluster in clusters for own in cluster) == {"river": 300, "Paris Hotel": 180}
    assert max(held) <= 64 and max(cluster[-1].last_word - cluster[0].first_word for cluster in clusters) > 10 * 64


def test_the_command_shows_colour_in_a_terminal_and_json_elsewhere(trained, run, tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("old river . and slow river .")
    command = ("predict", "coref", "--model", trained / "model", "--input", "a.txt")
    record = json.loads(run(*command)[1])
    assert record["clusters"] == [[[1, 1], [5, 5]]] and record["mentions"][0][1]["start"] == 21
    assert (
        record["representatives"] == [0]
        and run(*command, "--format", "resolved")[1] == "old river . and slow river .\n"
    )
    assert "only English" in run(*command, "--format", "resolved", "--language", "de")[2]
    assert run(*command, "--format", "text")[1] == "old [river]1 . and slow [river]1 .\n"
    assert "this is the input" in run(*command, "--out", "a.txt")[2]
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[1;31mriver" in run(*command)[1]


@pytest.mark.parametrize("head, weight", [("light", "coref.genres.weight"), ("paper", "coref.features.genre.weight")])
def test_features_follow_the_data_and_a_head_of_another_shape_is_replaced(finetune, tmp_path, head, weight):
    spoken = write_documents(tmp_path / "spoken.jsonl", 4, singletons=False, genre="tc")
    finetune(train=spoken, head=head)
    assert "no singletons, with speakers, with genres" in finetune.said
    assert weight in weights(tmp_path / "run")
    assert all(
        len(cluster) > 1 for cluster in CoreferenceResolver.from_pretrained("run/model", genre="tc")("old stone .")
    )
    finetune(train=spoken, model="run/model", out="same")
    assert "untrained" not in finetune.said and f"Head       {head}" in finetune.said
    finetune(model="run/model", out="plain")
    assert "untrained" not in finetune.said and "with singletons, with speakers, with genres" in finetune.said
    finetune("--no-speakers", model="run/model", out="other")
    assert "no speakers" in finetune.said and "for other labels or settings" in finetune.said


def test_each_rate_moves_only_its_own_part(finetune, small_model, tmp_path):
    finetune(lr=0, head_lr=0, out="neither")
    for name, changes in {"coref.": {"lr": 0}, "bert.": {"head_lr": 0}}.items():
        finetune(**changes, out=name)
        before, after = weights(tmp_path / "neither"), weights(tmp_path / name)
        assert {key.partition(".")[0] + "." for key in before if not torch.equal(before[key], after[key])} == {name}


def test_new_runs_get_the_light_head_and_what_was_released_keeps_the_paper_s(finetune, run, settings):
    def head_of(*switches, **changes):
        finetune(*switches, epochs=0.1, **changes)
        return re.search(r"Head +(\w+)", finetune.said)[1]

    assert head_of(out="new") == "light" and head_of(out="flag", head="paper", refinements=0) == "paper"
    assert head_of(out="model", model=MODELS["coref"]) == "paper"
    assert head_of(out="recipe", recipe=RELEASED / "unfinished/coref/resolved-recipe.toml") == "paper"
    assert head_of(out="changed", model=MODELS["coref"], head="light") == "light" and "is new" in finetune.said
    assert head_of(out="again", recipe="new/resolved-recipe.toml") == "light"
    said = run("finetune", "coref", *flags(settings), "--out", "flag", "--head", "light")[2]
    assert "give --head paper" in said
    said = run("finetune", "coref", "--recipe", "flag/resolved-recipe.toml", "--head", "light")[2]
    assert "only the paper's head has --antecedents and --refinements" in said
    assert "give --head paper" in run("finetune", "coref", *flags(settings), "--out", "x", "--refinements", 0)[2]
    assert "give --head paper" in run("finetune", "coref", *flags(settings), "--head", "light", "--antecedents", 5)[2]


def test_search_tries_rates_with_one_document_a_step(settings, tmp_path):
    trials = search("coref", **settings | {"epochs": 0.2, "out": tmp_path / "run"}).trials
    assert {(own.lr, own.batch_size) for own in trials} >= {(2.5e-4, 1), (1e-3, 1), (4e-3, 1)}


@pytest.mark.parametrize("trained", ["light"], indirect=True)
def test_a_thing_that_is_absent_for_many_windows_is_the_same_on_return(trained):
    text = "and old Paris Hotel .\n\n" * 3 + "and slow river .\n\n" * 200 + "old Paris Hotel ."
    clusters = CoreferenceResolver.from_pretrained(trained / "model", window=32)(text)
    assert [len(cluster) for cluster in clusters] == [4, 200]


def test_a_step_takes_so_many_segments_from_a_random_place(finetune, monkeypatch):
    drawn, batch_of = [], training.batch_of
    monkeypatch.setattr(training, "batch_of", lambda own, device: (drawn.extend(own), batch_of(own, device))[1])
    finetune(train_segments=2)
    assert {len(window.sequences) for window in drawn} == {2} and len({window.segments[0] for window in drawn}) > 1


def test_resuming_draws_the_same_segments(finetune, monkeypatch, tmp_path, device):
    finetune(out="whole")
    before_step(monkeypatch, lambda step: step == 4 and signal.raise_signal(signal.SIGTERM))
    assert finetune() is None and finetune()
    assert curve(tmp_path / "run", ["loss"]) == pytest.approx(
        curve(tmp_path / "whole", ["loss"]), rel=0 if device.type == "cpu" else 1e-3
    )


@pytest.mark.parametrize("head", ["light", "paper"])
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_16_bits_follow_fp32(finetune, tmp_path, precision, head):
    for name in ("fp32", precision):
        finetune(
            head=head, precision=name, out=name, lr=0, head_lr=0, dropout=0, head_dropout=0, epochs=1, spans_per_piece=9
        )
    assert curve(tmp_path / precision, ["loss"]) == pytest.approx(curve(tmp_path / "fp32", ["loss"]), rel=0.1)


def test_refusals(run, settings, small_model, trained, tmp_path):
    (tmp_path / "bare.jsonl").write_text('{"sentences": [["old"]], "clusters": []}')
    for arguments, message in [
        (["finetune", "coref", *flags(settings), "--dev", "bare.jsonl"], "nor any other dev document has a mention"),
        (["finetune", "coref", *flags(settings), "--cuda-graphs"], "prunes spans on the host"),
        (["predict", "coref", "--model", small_model, "--input", settings["train"]], "no coreference head"),
        (
            ["predict", "coref", "--model", trained / "model", "--input", settings["train"], "--window", 0],
            "--window is 0",
        ),
        (
            ["predict", "qa", "--model", trained / "model", "--input", ROOT / "examples/mill.txt", "--question", "a"],
            "`predict coref`",
        ),
    ]:
        status, _, err = run(*arguments)
        assert status == 2 and message in err


@pytest.mark.slow
def test_two_real_documents_can_be_learned_by_heart(run, tmp_path):
    from_hub(AutoModel.from_pretrained, TINY_BERT)
    for file in sorted(real_data("coref/litbank/train").iterdir())[:2]:  # Their first eight sentences.
        (tmp_path / file.name).write_text("\n\n".join([*file.read_text().split("\n\n")[:8], "#end document"]))
    settings = {
        "model": TINY_BERT,
        "train": "*.conll",
        "dev": "*.conll",
        "epochs": 50,
        "val_every": 200,
        "head_lr": 2e-3,
        "lr": 1e-3,
        "head_dropout": 0,
        "dropout": 0,
    }
    assert json.loads(run("finetune", "coref", *flags(settings))[1])["conll_f1"] > 95
