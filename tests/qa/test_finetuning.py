"""Fine-tuning, prediction and their commands."""

import json
import re
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForQuestionAnswering, AutoTokenizer, BertForQuestionAnswering

from spanbert_fast import InputError, QuestionAnswerer, RunError
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.formats.questions import Question, read_questions
from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.model import batch
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.saved import read_model
from spanbert_fast.model.sequence import token_types
from spanbert_fast.tasks.finetune import plan_of
from spanbert_fast.tasks.qa.config import QaConfig
from spanbert_fast.tasks.qa.encoding import WindowConfig, WindowCutter
from spanbert_fast.tasks.qa.head import QaNetwork
from spanbert_fast.tasks.qa.samples import QaSamples
from spanbert_fast.tasks.qa.scoring import score
from spanbert_fast.tasks.qa.targets import locate, windows_and_targets
from spanbert_fast.tasks.qa.training import QaTraining
from tests.support import text
from tests.support.models import scrambled, small_config
from tests.support.needs import real_data
from tests.support.runs import ROOT, before_step, curve, flags, torchrun


def write_questions(path, count, seed=0):
    """The answer is "Paris Hotel", which a quarter of the passages lack."""
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        before, after = (" ".join(random.choice(text.STEMS[:10], random.integers(1, 25))) for _ in range(2))
        found = ["Paris Hotel"] * (number % 4 > 0)
        answers = {"text": found, "answer_start": [len(before) + 1] * len(found)}
        rows.append(
            {"id": f"q{number}", "question": "a mill", "context": " ".join([before, *found, after]), "answers": answers}
        )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def settings(small_model, tmp_path):
    train = write_questions(tmp_path / "train.jsonl", 60)
    return {"model": small_model, "train": train, "seq_len": 32, "window_step": 12,
            "batch_size": 8, "lr": 0.01, "epochs": 2, "log_every": 1, "precision": "fp32", "out": "run",
            "dev_share": 0.1}  # fmt: skip


@pytest.fixture
def finetune(run, settings):
    def finetune(**changes):
        status, out, err = run("finetune", "qa", *flags(settings | changes))
        assert status == (0 if out else 75), err
        return json.loads(out or "null")

    return finetune


@pytest.mark.slow
def test_train_predict_and_score_with_unanswerable_questions(finetune, run, tmp_path):
    dev = write_questions(tmp_path / "dev.jsonl", 100, seed=1)
    best = finetune(dev=dev, epochs=5)
    assert best["f1"] > 90 and best["NoAns_total"] == 25
    (tmp_path / "train.jsonl").unlink()
    shutil.move("run/model", "moved")
    assert (
        json.loads((tmp_path / "moved/config.json").read_text())["spanbert_fast_task"]["null_threshold"]
        == best["null_threshold"]
    )
    for out in ("answers.jsonl", "answers.JSON", "answers.json.gz"):
        assert run("predict", "qa", "--model", "moved", "--input", dev, "--out", out)[0] == 0
        assert json.loads(run("score", "qa", "--gold", dev, "--pred", out)[1]).items() <= best.items()
    rows = [json.loads(line) for line in (tmp_path / "answers.jsonl").read_text().splitlines()]
    assert json.loads((tmp_path / "answers.JSON").read_text()) == {row["id"]: row["answer"] for row in rows}
    for row, question in zip(rows, list(read_questions(dev)), strict=True):
        assert (row["id"], row["answer"]) == (question.id, question.passage[row["start"] : row["end"]])
    assert f"| `f1` | {best['f1']:.4g} |" in (tmp_path / "moved/README.md").read_text()

    passage = "the old mill\n" * 500 + "a Paris Hotel\n" + "slow river\n" * 500
    (tmp_path / "long.txt").write_text(passage)
    row = json.loads(run("predict", "qa", "--model", "moved", "--input", "long.txt", "--question", "a mill")[1])
    assert (row["answer"], row["start"]) == ("Paris Hotel", passage.index("Paris"))
    answers = QuestionAnswerer.from_pretrained("moved")(
        "a mill", [passage, "", " \n", "the old Paris Hotel and a mill"]
    )
    assert [answer.text for answer in answers] == ["Paris Hotel", "", "", "Paris Hotel"]
    inputs = AutoTokenizer.from_pretrained("moved")("a mill", "the old Paris Hotel and a mill", return_tensors="pt")
    outputs = BertForQuestionAnswering.from_pretrained("moved")(**inputs)
    allowed = [0, *(at for at, part in enumerate(inputs.sequence_ids()) if part == 1)]
    start, end = (
        logits[0, allowed].softmax(0)[allowed.index(inputs.char_to_token(character, sequence_index=1))].item()
        for logits, character in ((outputs.start_logits, 8), (outputs.end_logits, 18))
    )
    assert answers[3].score == pytest.approx(start * end, rel=0.1)
    assert QuestionAnswerer.from_pretrained("moved", null_threshold=float("inf"))("a mill", "the old river").text
    assert run("report", "run")[0] == 0
    with pytest.raises(InputError, match="is of type PosixPath"):
        QuestionAnswerer.from_pretrained("moved")("a mill", dev)


@pytest.mark.parametrize("has_padding", [False, True])
def test_logits_loss_and_gradients_are_those_of_transformers(tokenizer, tmp_path, monkeypatch, has_padding):
    monkeypatch.setattr(batch, "wants_few_shapes", lambda _: has_padding)
    theirs = scrambled(BertForQuestionAnswering(small_config()))
    theirs.save_pretrained(tmp_path)
    ours = QaNetwork(spec_of(small_config())).load_for_training(read_model(str(tmp_path)))
    questions = list(read_questions(write_questions(tmp_path / "a.jsonl", 5)))
    cutter = WindowCutter(TextEncoder(tokenizer), 32, WindowConfig(window_step=12))
    samples = QaSamples(*windows_and_targets(questions, cutter), ours.spec, cutter, 0)
    (loss := ours(samples.micro_batch(range(len(samples)), torch.device("cpu")).inputs)).backward()
    with torch.no_grad():
        logits = TorchRuntime(ours, torch.float32).logits(samples.sequences)
    expected = 0
    for window, targets, own in zip(samples.sequences, samples.targets, logits, strict=True):
        ids, types = (torch.from_numpy(values)[None].long() for values in (window.ids, token_types(window)))
        output = theirs(ids, token_type_ids=types, start_positions=targets[:1], end_positions=targets[1:])
        torch.testing.assert_close(
            torch.from_numpy(own).T, torch.cat([output.start_logits, output.end_logits]), atol=2e-5, rtol=1e-4
        )
        expected = expected + output.loss
    expected.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5) and len({len(w) for w in samples.sequences}) > 1
    gradients = ours.encoder.embeddings.pieces.weight.grad[1:], theirs.get_input_embeddings().weight.grad[1:]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_a_pre_trained_model_is_fine_tuned_and_opens_in_transformers(train, finetune, tokenizer, tmp_path):
    finetune(model=train("pretrained") / "model", epochs=0.5)
    theirs, report = AutoModelForQuestionAnswering.from_pretrained("run/model", output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    assert not AutoModel.from_pretrained("run/model", add_pooling_layer=False, output_loading_info=True)[1][
        "missing_keys"
    ]
    passage = "the old Paris Hotel and a slow river"
    inputs = AutoTokenizer.from_pretrained("run/model")("a mill", passage, return_tensors="pt")
    [windows] = WindowCutter(TextEncoder(tokenizer), 32, WindowConfig())([Question("1", "a mill", passage)])
    with torch.no_grad():
        [logits], output = (
            TorchRuntime(
                QaNetwork(spec_of(theirs.config)).load_for_training(read_model("run/model")).eval(), torch.float32
            ).logits(windows),
            theirs(**inputs),
        )
    torch.testing.assert_close(torch.from_numpy(logits).T, torch.cat([output.start_logits, output.end_logits]))


def test_the_best_model_is_kept_across_a_stop_and_resuming_is_exact(finetune, monkeypatch, tmp_path):
    monkeypatch.setattr("spanbert_fast.training.verdict._CASES_TO_CHOOSE_BY", 1)
    score, planted = QaTraining.score, {}
    monkeypatch.setattr(
        QaTraining, "score", lambda *a: score(*a) | {"f1": {5: 10.0, 10: 30.0}.get(planted["step"], 20.0)}
    )
    before_step(monkeypatch, lambda step: planted.update(step=step))
    assert finetune(out="whole", val_every=5, keep_checkpoints=9)["step"] == 10
    before_step(monkeypatch, lambda step: step == 12 and signal.raise_signal(signal.SIGTERM))
    assert finetune(val_every=5) is None and finetune(val_every=5)["step"] == 10
    assert curve(tmp_path / "run", ["step", "loss"]) == curve(tmp_path / "whole", ["step", "loss"])
    best = (tmp_path / "run/model/model.safetensors").read_bytes()
    assert best == (tmp_path / "whole/checkpoints/step-00000010/model.safetensors").read_bytes()


@pytest.mark.slow
def test_two_ranks_in_fp16_follow_one_in_fp32(finetune, settings, tmp_path):
    own = {"dropout": 0.0, "epochs": 0.5, "lr": 1e-3}
    result = torchrun(
        2,
        "spanbert_fast",
        "finetune",
        "qa",
        *flags(settings | own | {"precision": "fp16", "out": tmp_path / "two"}),
        script="-m",
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["total"] == finetune(**own)["total"] == 6
    assert curve(tmp_path / "two", ["loss"]) == pytest.approx(curve(tmp_path / "run", ["loss"]), rel=0.01)


@pytest.mark.slow
def test_the_triton_kernels_give_the_plain_path_s_losses(finetune, unchecked_triton, tmp_path):
    for kernels in ("triton", "torch"):
        finetune(kernels=kernels, out=kernels, dropout=0.0, max_examples=4, batch_size=2, epochs=1)
    assert curve(tmp_path / "triton", ["loss", "grad_norm"]) == pytest.approx(
        curve(tmp_path / "torch", ["loss", "grad_norm"]), rel=1e-3
    )


def test_the_held_out_share_is_seeded_and_shares_no_passage(small_model):
    def read_splits(kind, config):
        return plan_of(kind, replace(config, model=small_model), DataReport(), None, 1).splits[:2]

    def split(seed):
        return read_splits(QaTraining, QaConfig(train=ROOT / "examples/questions.jsonl", dev_share=0.5, seed=seed))

    train, dev = split(0)
    assert len(train + dev) == 16 and not {q.passage for q in train} & {q.passage for q in dev}
    assert abs(len({q.passage for q in train}) - len({q.passage for q in dev})) <= 1
    few = QaConfig(train=(every := ROOT / "examples/questions.jsonl"), dev=every, max_examples=3, max_dev_examples=2)
    assert list(map(len, read_splits(QaTraining, few))) == [3, 2]
    assert split(0) == (train, dev) and any(split(seed)[1] != dev for seed in (1, 2, 3))


def test_faulty_answers_are_counted(run, settings, tmp_path):
    def row(context, answer, start):
        return (
            json.dumps({"question": "a", "context": context, "answers": [{"text": answer, "answer_start": start}]})
            + "\n"
        )

    rows = [row("a mill, old", "mill , old", 2)] * 2 + [
        row("a mill", "river", 2),
        row("", "a", 0),
        row("a " * 99, "a " * 50, 0),
    ]
    (tmp_path / "faulty.jsonl").write_text("".join(rows))
    command = ["finetune", "qa", *flags(settings | {"train": "faulty.jsonl", "dev": settings["train"]})]
    assert "3 of its 5 examples are left out" in run(*command)[2]
    status, _, err = run(*command, "--max-left-out", 0.6)
    assert status == 0 and re.search("2 training questions: the answer's text differs.* at faulty.jsonl: line 1", err)
    assert err.count("1 training question: left out") == 3 and "5 questions, as 2 samples" in err


@pytest.mark.parametrize(
    "changes, message",
    [({"train": "nothing"}, "nothing: there is no such file"), ({"model": "tiny"}, "is a size"),
     ({"seq_len": 65}, "past the 64 positions"), ({"window_step": 0}, "--window-step is 0"),
     ({"max_examples": 1}, "one example cannot be split"), ({"train": "."}, "this is a folder")],
)  # fmt: skip
def test_finetune_refuses_by_name(run, settings, tmp_path, changes, message):
    status, _, err = run("finetune", "qa", *flags(settings | changes))
    assert status == 2 and message in err and not (tmp_path / "run").exists()


def test_changed_data_is_refused_on_resuming(finetune, run, settings):
    finetune(epochs=0.2)
    write_questions(settings["train"], 60, seed=2)
    assert "--train was 54 examples" in run("finetune", "qa", *flags(settings))[2]


def test_prediction_refuses_by_name(run, settings, small_model):
    with pytest.raises(InputError, match="no question-answering head.*finetune qa"):
        QuestionAnswerer.from_pretrained(small_model)
    status, _, err = run("predict", "qa", "--model", small_model, "--input", "*.jsonl", "--out", settings["train"])
    assert status == 2 and "this is the input" in err


def test_broken_weights_are_no_silent_lack_of_answers(tokenizer, tmp_path):
    model = BertForQuestionAnswering(small_config())
    model.qa_outputs.bias.data.fill_(torch.nan)
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)
    with pytest.raises(RunError, match="a logit is not finite"):
        QuestionAnswerer.from_pretrained(tmp_path)("a mill", "the mill")


@pytest.mark.parametrize(
    "file",
    [
        "squad2/dev-v2.0-rebuilt.json",
        "mrqa/SQuAD-dev-piece.jsonl.gz",
        "xquad/xquad.zh.json",
        "cmrc2018/cmrc2018_trial.json",
    ],
)
def test_real_answers_are_found_in_their_passages(file):
    questions = [question for question in list(read_questions(real_data(f"qa/{file}"))) if question.answers]
    slices = [q.passage[slice(*next(iter(locate(q).spans), (0,)))] for q in questions]
    assert score(questions, slices, "characters")["exact_match"] > 98
