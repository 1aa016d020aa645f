"""No request is dropped without a word, and no message leads astray."""

import ast
import io
import json
import shutil
import sys

import pytest
from transformers import BertForMultipleChoice, BertForSequenceClassification, BertForTokenClassification

from spanbert_fast import InputError, TextClassifier
from spanbert_fast.io import progress as progress_module
from spanbert_fast.io.progress import Progress
from spanbert_fast.workflows.report import draw, read_curves
from tests.support.flags import flags_by_command, unknown_flags
from tests.support.models import scrambled, small_config
from tests.support.runs import RELEASED, ROOT, flags
from tests.support.tasks import MODELS, ROWS
from tests.support.text import write_rows


def messages_in(path):
    """Its strings but for docstrings, with an f-string's parts joined."""
    tree = ast.parse(path.read_text())
    skipped = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            skipped |= set(map(id, node.values))
            yield "".join(part.value if isinstance(part, ast.Constant) else " X " for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in skipped:
            yield node.value


def test_every_flag_in_the_source_s_messages_exists_for_a_command_that_the_module_serves():
    """The fixture `run` checks each message that any test sees against the very command."""
    commands, found = flags_by_command(), {}
    for path in (ROOT / "spanbert_fast").rglob("*.py"):
        if path.name == "page_marks.py":  # The variables of CSS look like flags.
            continue
        subject = path.stem if path.parent.name == "cli" else path.parent.name
        served = [name for name in commands if subject in name.split()] or commands
        allowed = {"--version"}.union(*(commands[name] for name in served))
        if unknown := set().union(*(unknown_flags(message, allowed) for message in messages_in(path))):
            found[str(path)] = unknown
    assert found == {}


def test_the_check_of_flags_can_fail():
    allowed = flags_by_command()["predict coref"]
    assert unknown_flags("Give --tokenizer, or lower --window.", allowed) == {"--tokenizer"}
    assert unknown_flags("Use `pretrain --steps`, not `prepare --steps` or `pip install --user`.", allowed) == {
        "--steps"
    }


@pytest.mark.parametrize("task", MODELS)
def test_a_lost_tokenizer_s_remedy_suits_each_command(run, tmp_path, task):
    (tmp_path / "model").mkdir()
    for name in ("config.json", "model.safetensors"):
        (tmp_path / "model" / name).write_bytes((MODELS[task] / name).read_bytes())
    command = ["predict", task, "--model", "model", "--input", write_rows(tmp_path / "rows.jsonl", ROWS[task])]
    status, _, err = run(*command)
    assert status == 2 and ("--tokenizer" in err) == (task in ("qa", "glue"))
    if "--tokenizer" in err:
        assert run(*command, "--tokenizer", MODELS[task])[0] == 0


def test_repeated_questions_add_up(run, tmp_path):
    (tmp_path / "a.txt").write_text("the old Paris Hotel")
    command = ["predict", "qa", "--model", MODELS["qa"], "--input", "a.txt", "--null-threshold", "inf"]
    status, out, err = run(*command, "--question", "a mill", "--question=the slow river")
    alone = [json.loads(run(*command, "--question", text)[1]) for text in ("a mill", "the slow river")]
    rows = [json.loads(line) for line in out.splitlines()]
    assert status == 0 and "warning" not in err
    assert [(row["id"], row["question"]) for row in rows] == [("1", "a mill"), ("2", "the slow river")]
    assert [row["score"] for row in rows] == pytest.approx([row["score"] for row in alone], rel=0.02)


def test_a_recipe_may_not_spell_a_setting_twice(run, tmp_path):
    (tmp_path / "a.toml").write_text("batch-size = 2\nbatch_size = 4")
    status, _, err = run("pretrain", "--recipe", "a.toml")
    assert status == 2 and "'batch-size' and 'batch_size' are one setting" in err


@pytest.mark.parametrize(
    "task, field, warning",
    [("glue", "text", "1 {}example: the text is cut"), ("relation", "text", "1 {}example: the text is cut"),
     ("qa", "question", "1 {}question: the question is cut")],
)  # fmt: skip
def test_what_is_cut_to_fit_a_row_is_counted(run, small_model, tmp_path, task, field, warning):
    rows = [*ROWS[task][:3], ROWS[task][3] | {field: ROWS[task][3][field] + " old" * 40}]
    data, model = write_rows(tmp_path / "rows.jsonl", rows), ["--model", "run/model", "--input"]
    settings = {"model": small_model, "train": data, "dev": data, "seq_len": 16, "epochs": 1, "out": "run"}
    err = run("finetune", task, *flags(settings), *["--no-windows"] * (task == "glue"))[2]
    assert all(err.count(warning.format(kind)) == 1 for kind in ("training ", "dev ")) and "rows.jsonl: line 4" in err
    assert warning.format("") in run("predict", task, *model, data)[2]
    assert "warning" not in run("predict", task, *model, write_rows(tmp_path / "short.jsonl", rows[:3]))[2]


@pytest.mark.parametrize(
    "kind, purpose", [(BertForTokenClassification, "labelling tokens"), (BertForMultipleChoice, "multiple choice")]
)
def test_a_head_for_another_task_is_refused_and_never_trained_on(run, tokenizer, tmp_path, kind, purpose):
    config = small_config(id2label={0: "a", 1: "b"} if kind is BertForTokenClassification else {0: "value"})
    scrambled(BertForSequenceClassification(config)).save_pretrained("model")  # The same names and shapes.
    tokenizer.save_pretrained("model")
    assert TextClassifier.from_pretrained("model")("the mill")
    settings = json.loads((tmp_path / "model/config.json").read_text())
    (tmp_path / "model/config.json").write_text(json.dumps(settings | {"architectures": [kind.__name__]}))
    with pytest.raises(InputError, match=f"no classification head: its own is for {purpose}"):
        TextClassifier.from_pretrained("model")
    err = run(
        "finetune",
        "glue",
        "--model",
        "model",
        "--train",
        write_rows(tmp_path / "a.jsonl", ROWS["glue"]),
        "--out",
        "run",
    )[2]
    assert "that head is new" in err


def test_only_a_command_with_checkpoints_speaks_of_them(run, monkeypatch):
    monkeypatch.setattr("spanbert_fast.cli.main.run_prepare", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
    assert run("prepare", "a.txt", "--out", "store") == (130, "", "Interrupted.\n")


def test_a_missing_package_is_named_with_a_command_that_works_anywhere(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    status, _, err = run("report", RELEASED / "run")
    assert status == 2 and "`pip install matplotlib`" in err


def test_no_estimate_of_the_time_left_comes_from_the_wait_for_the_first_results(monkeypatch, capsys):
    """Results come in bursts of 1,000, every ten seconds."""
    now = [0.0]
    monkeypatch.setattr(progress_module.time, "monotonic", lambda: now[0])
    with Progress(4000) as progress:
        for done in range(1, 4001):
            now[0] = 10.0 * ((done + 999) // 1000)
            progress.update(done, f"{done} done")
    assert capsys.readouterr().err.splitlines() == ["1 done", "1001 done  0:00:30 left"]


def test_evaluate_shows_a_terminal_each_head_and_no_sum(run, monkeypatch):
    command = ["evaluate", "--model", RELEASED / "run/model", "--data", "store", "--seq-len", 16]
    shutil.copytree(RELEASED / "store", "store")
    _, out, err = run(*command)
    figures = json.loads(out)
    assert "`loss` is MLM + SBO" in err
    monkeypatch.setattr(sys, "stdout", terminal := type("Terminal", (io.StringIO,), {"isatty": lambda _: True})())
    run(*command)
    rows = [
        [head.upper(), f"{figures[f'{head}_loss']:.4f}", f"{figures[f'{head}_accuracy']:.1%}"]
        for head in ("mlm", "sbo")
    ]
    assert [line.split() for line in terminal.getvalue().splitlines()] == [["head", "loss", "accuracy"], *rows]


@pytest.mark.parametrize(
    "scores, chooser, others",
    [
        ({"f1": 80, "accuracy": 70, "score": 75}, {"mean of metrics": 75}, {"F1": 80, "accuracy": 70}),
        ({"accuracy_matched": 60, "accuracy_mismatched": 62, "score": 61}, {"mean of metrics": 61},
         {"accuracy matched": 60, "accuracy mismatched": 62}),
        ({"accuracy": 60, "macro_f1": 50, "score": 55}, {"mean of metrics": 55}, {"accuracy": 60, "macro F1": 50}),
        ({"f1": 80, "exact_match": 70}, {"F1": 80}, {"exact match": 70}),
    ],
)  # fmt: skip
def test_a_report_shows_each_score_in_its_own_panel(tmp_path, scores, chooser, others):
    metrics = write_rows(
        tmp_path / "metrics.jsonl", [{"step": 1} | {f"val_{name}": value for name, value in scores.items()}]
    )
    panels = draw([("run", read_curves(metrics))]).axes[1:3]
    shown = [
        {
            text.get_text(): line.get_ydata()[0]
            for text, line in zip(axes.get_legend().get_texts(), axes.lines, strict=True)
        }
        for axes in panels
    ]
    assert shown == [chooser, others] and "chooses" in panels[0].get_title("left")


def test_flags_of_prediction_and_scoring_take_effect(run, tmp_path):
    (tmp_path / "a.txt").write_text("the old Paris Hotel and the slow river turn the old stone")
    ask = ["predict", "qa", "--model", MODELS["qa"], "--input", "a.txt", "--null-threshold", "inf"]
    ask += [word for text in ("a", "the mill", "old", "a slow river") for word in ("--question", text)]
    longest = [
        max(len(json.loads(line)["answer"].split()) for line in run(*ask, "--max-answer", most)[1].splitlines())
        for most in (1, 30)
    ]
    assert longest[0] == 1 < longest[1]

    gold = write_rows(tmp_path / "gold.jsonl", [ROWS["qa"][0] | {"answers": ["北京大学"]}])
    answers = write_rows(tmp_path / "answers.jsonl", [{"id": "0", "answer": "北京"}])
    f1s = [
        json.loads(run("score", "qa", "--gold", gold, "--pred", answers, "--f1-unit", unit)[1])["f1"]
        for unit in ("words", "characters")
    ]
    assert f1s == pytest.approx([0, 200 / 3])

    for name, labels in (("gold", "aaab"), ("answers", "aaaa")):
        write_rows(tmp_path / f"{name}.jsonl", [{"relation": label} for label in labels])
    choices = ([], ["--negative-label", "a"], ["--metric", "semeval"])
    f1s = [
        json.loads(run("score", "relation", "--gold", gold, "--pred", answers, *flags)[1])["f1"] for flags in choices
    ]
    assert f1s == pytest.approx([75, 0, 300 / 7])
