"""`finetune --unlabelled`."""

import gc
import json
import shutil
import signal
import tracemalloc
from pathlib import Path

import pytest
from filelock import FileLock

import spanbert_fast as sf
from spanbert_fast.documents.document import Document
from spanbert_fast.documents.passages import KnownTexts, PassageCutter
from spanbert_fast.formats.questions import Question
from spanbert_fast.tasks.qa.teaching import QuestionMaker
from spanbert_fast.workflows import result_cache, teaching
from tests.support import runs, text
from tests.support.cards import run_card
from tests.support.documents import labelled, spans
from tests.support.families import saved_model
from tests.support.tasks import rows_of
from tests.support.text import write_rows

QUICK = {"lr": 5e-3, "dropout": 0.0, "precision": "fp32", "val_every": 1000, "epochs": 8, "unlabelled_epochs": 8}
LABELS = ("entities", "relations", "label", "relation", "clusters", "answers")


def rows(kind, count, seed):
    return labelled(count, 1, seed=seed) if kind in ("entities", "documents") else rows_of(kind, count, seed)


def unlabelled(kind, count, seed=2):
    left_out = set(LABELS) - ({"entities"} if kind == "documents" else set())
    return [{name: value for name, value in row.items() if name not in left_out} for row in rows(kind, count, seed)]


def stages(folder):
    return {row["stage"]: row for row in json.loads(Path(folder, "stages.json").read_text())}


def model_labelled(folder):
    return list(map(json.loads, Path(folder, "model-labelled.jsonl").read_text().splitlines()))


@pytest.fixture
def teach(run, small_model):
    """Runs the command on 48 labelled examples, 20 for dev and 100 raw ones."""

    def teach(kind, *flags, **changes):
        for name, data in {"train": rows(kind, 48, 0), "dev": rows(kind, 20, 1), "raw": unlabelled(kind, 100)}.items():
            write_rows(Path(f"{name}.jsonl"), data)
        settings = {"model": small_model, "train": "train.jsonl", "dev": "dev.jsonl", "unlabelled": "raw.jsonl"}
        settings = {name: value for name, value in (settings | {"out": "run"} | QUICK | changes).items() if value}
        return run("finetune", "relation" if kind == "documents" else kind, *runs.flags(settings), *flags)

    return teach


@pytest.mark.parametrize("kind", ["entities", "documents", "relation", "classify", "qa", "coref"])
def test_a_model_teaches_itself_each_task_and_its_labels_can_be_trained_on(teach, run, small_model, kind):
    task = "relation" if kind == "documents" else kind
    status, out, err = teach(kind, **({"epochs": 2, "unlabelled_epochs": 1} if kind == "coref" else {"epochs": 20}))
    found = stages("run")
    assert status == 0 and list(found) == ["labels alone", "teacher", "model-labelled", "student"], err
    assert found["model-labelled"]["score"] > 60, "it has seen only the teacher's labels"
    [final] = [row for row in found.values() if row["is_final"]]
    assert json.loads(out)[final["metric"]] == final["score"] == max(row["score"] for row in found.values())
    assert all(row["megabytes"] > 0 and row["texts_per_second"] > 0 for row in found.values())
    assert "texts/s" in err and run_card(Path("run/model")) and not list(Path("run").glob(".copy-*"))
    if kind in ("entities", "documents"):
        saved = [
            json.loads(Path("run", stage, "model/dev-scores.json").read_text()) for stage in ("labels-alone", "student")
        ]
        assert [scores["threshold"] for scores in saved] == [0.3, 0.5]
    again = ["finetune", task, "--model", small_model, "--train", "run/model-labelled.jsonl", "--epochs", 0.1]
    assert run(*again, "--out", "again")[0] == 0


def test_a_teacher_with_another_tokenizer_is_carried_by_characters_and_needs_no_labels(run, entity_model, tmp_path):
    letters = sorted(set("".join(text.PIECES[5:])) - {"#"})
    by_letter = text.tokenizer([*text.SPECIALS, *letters, *(f"##{letter}" for letter in letters)])
    saved_model("roberta", "", tmp_path / "student", by_letter, vocab_size=len(by_letter))
    truth = labelled(150, 1, seed=3)
    Path("raw.txt").write_text("".join(row["text"] for row in truth))
    flags = ["--teacher", entity_model, "--unlabeled", "raw.txt", "--out", "run", "--lr", 5e-3, "--epochs", 20]
    status, _, err = run("finetune", "entities", "--model", "student", "--precision", "fp32", *flags)
    assert status == 0 and list(stages("run")) == ["teacher", "student"] and "agreement" in err, err
    own = sf.predict("entities", entity_model, [{"text": row["text"].strip()} for row in truth], precision="fp32")
    assert list(map(spans, model_labelled("run"))) == list(map(spans, own))
    unseen = labelled(20, 1, seed=4)
    assert sf.score("entities", unseen, sf.predict("entities", "run/model", unseen))["f1"] > 80
    card = Path("run/model/README.md").read_text()
    assert f"model-labelled text. Its teacher was `{entity_model.parent.name}`" in card
    assert str(tmp_path.parent) not in card and "raw.txt" not in card


def test_a_plain_teacher_is_fine_tuned_and_a_useless_one_costs_nothing(teach, tokenizer, tmp_path, monkeypatch):
    saved_model("modernbert", "", tmp_path / "plain", tokenizer)
    finetune = teaching._Stages._finetune

    def idle(self, name, stage, **changes):
        return finetune(self, name, stage, **changes | ({} if name == "labels-alone" else {"lr": 0.0}))

    monkeypatch.setattr(teaching._Stages, "_finetune", idle)
    assert teach("classify", teacher="plain", epochs=20)[0] == 0
    found = stages("run")
    assert found["labels alone"]["is_final"] and found["labels alone"]["score"] > found["student"]["score"]
    assert "modernbert" in Path("run/teacher/model/config.json").read_text()
    assert (
        Path("run/model/model.safetensors").read_bytes()
        == Path("run/labels-alone/model/model.safetensors").read_bytes()
    )
    assert "model-labelled" not in Path("run/model/README.md").read_text()


@pytest.mark.parametrize("names, is_ready", [(["MILL", "River"], True), (["POSITIVE", "NEGATIVE"], False)])
def test_a_teacher_is_used_as_it_is_only_if_it_has_the_labels(teach, mill_or_river, names, is_ready):
    shutil.copytree(mill_or_river, "hub", ignore=shutil.ignore_patterns("checksums.json"))
    config = {k: v for k, v in json.loads(Path("hub/config.json").read_text()).items() if "spanbert" not in k}
    Path("hub/config.json").write_text(json.dumps(config | {"id2label": dict(enumerate(names)), "label2id": None}))
    status, _, err = teach("classify", teacher="hub", epochs=1, unlabelled_epochs=1)
    assert status == 0 and Path("run/teacher").exists() == ("so it is fine-tuned first" in err) != is_ready
    assert {record["label"] for record in model_labelled("run")} <= {"mill", "river"}
    assert not is_ready or stages("run")["teacher"]["score"] == 100


def test_the_types_that_the_labels_lack_are_not_learned(run, small_model, entity_model):
    train = [
        row | {"entities": [e for e in row["entities"] if e["label"] == "MILL"], "relations": []}
        for row in rows("entities", 40, 0)
    ]
    sf.finetune(
        "entities",
        model=small_model,
        teacher=entity_model,
        train=train,
        unlabelled=unlabelled("entities", 20),
        out="run",
        epochs=1,
        unlabelled_epochs=1,
    )
    assert {entity["label"] for record in model_labelled("run") for entity in record["entities"]} == {"MILL"}


def test_dev_texts_are_left_out_and_a_text_file_has_a_text_on_each_line(teach, mill_or_river):
    dev, others = ([row["text"] for row in rows("classify", 20, seed)] for seed in (1, 2))
    Path("raw.txt").write_bytes("\r\n".join([*(f" {line.upper()}" for line in dev), *others]).encode("utf-8-sig"))
    settings = {"teacher": mill_or_river, "epochs": 1, "unlabelled_epochs": 1, "max_dev_examples": 5}
    status, _, err = teach("classify", unlabelled="raw.txt", **settings)
    assert status == 0 and "20 examples, besides 20 that are left out" in err
    assert [record["text"] for record in model_labelled("run")] == others


@pytest.mark.parametrize("documents, count", [(None, 3), ("line", 9)])
def test_each_of_several_small_files_is_one_text(teach, mill_or_river, documents, count):
    Path("mail").mkdir()
    for number, row in enumerate(rows("classify", 3, 2)):
        Path(f"mail/{number}.txt").write_text(f"Hotel Paris\n{row['text']}\nslow\n")
    settings = {"teacher": mill_or_river, "epochs": 1, "unlabelled_epochs": 1, "documents": documents}
    assert teach("classify", unlabelled="mail", **settings)[0] == 0 and len(model_labelled("run")) == count


@pytest.mark.parametrize("label, wanted", [(len, "a number"), (lambda label: [label], "several labels")])
def test_a_teacher_with_another_kind_of_result_is_fine_tuned_first(teach, mill_or_river, label, wanted):
    write_rows(Path("own.jsonl"), [row | {"label": label(row["label"])} for row in rows("classify", 20, 0)])
    settings = {"train": "own.jsonl", "dev": None, "teacher": mill_or_river, "epochs": 1, "unlabelled_epochs": 1}
    status, _, err = teach("classify", **settings, number_column="label" if label is len else None)
    assert status == 0 and f"one label, and not {wanted}, so it is fine-tuned first" in err


def test_a_model_of_documents_is_no_teacher_of_pairs(teach, relation_model):
    status, _, err = teach("relation", train=None, teacher=relation_model)
    assert status == 2 and "does not do this task yet" in err


def test_a_refused_flag_can_be_corrected_and_a_second_run_touches_nothing(teach, monkeypatch):
    assert teach("classify", seq_len=100_000)[0] == 2
    monkeypatch.setattr("spanbert_fast.training.run_folder._LOCK_WAIT_S", 0)
    with FileLock("run/.lock"):
        (partial := Path("run/.partial-1-model-labelled.jsonl")).touch()
        status, _, err = teach("classify")
    assert status == 2 and "another run is using it" in err and partial.exists()
    assert teach("classify", epochs=1, unlabelled_epochs=1)[0] == 0
    assert "lr = 0.001\n" in Path("run/student/resolved-recipe.toml").read_text(), "a fifth of --lr"


def test_with_no_dev_the_same_examples_are_held_out_of_every_stage(teach):
    status, out, err = teach("classify", dev=None, epochs=1, unlabelled_epochs=1, unlabelled="train.jsonl")
    assert status == 0 and "training_scores" not in out and "38 examples, besides 10" in err
    states = [json.loads(path.read_text()) for path in Path("run").glob("*/checkpoints/*/training-state.json")]
    assert len(states) == 3 and len({json.dumps(state["settings"]["dev"]) for state in states}) == 1


def test_a_run_that_is_stopped_in_every_stage_gives_the_same_model(teach, run, monkeypatch):
    monkeypatch.setattr(result_cache, "PART_SIZE", 1000)
    settings = {"epochs": 2, "unlabelled_epochs": 2, "dropout": 0.1, "save_every": 2}
    teach("entities", out="whole", **settings)
    parts, steps, write = [], [], result_cache.ResultCache.write

    def interrupt_first_part(self, part, finished):
        write(self, part, finished)
        parts.append(part.name)
        if len(parts) == 1:
            raise KeyboardInterrupt

    def interrupt_some_steps(step):
        steps.append(step)
        if len(steps) % 5 == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(result_cache.ResultCache, "write", interrupt_first_part)
    runs.before_step(monkeypatch, interrupt_some_steps)
    statuses = [teach("entities", **settings)[0]]
    while statuses[-1] and len(statuses) < 30:
        statuses.append(run("finetune", "entities", "--out", "run")[0])
    assert set(statuses) == {130, 0} and len(statuses) > 4 and len(parts) == len(set(parts)) > 1
    for name in ("model/model.safetensors", "student/model/model.safetensors", "model-labelled.jsonl"):
        assert Path("run", name).read_bytes() == Path("whole", name).read_bytes()
    done = len(steps)
    assert "has already finished" in teach("entities", **settings)[2] and len(steps) == done


def test_a_model_that_teaches_itself_entities_first_reads_the_text_and_resumes_there(small_model, run, monkeypatch):
    monkeypatch.setattr(teaching, "_LEAST_TEXT_TO_PRETRAIN", 1000)
    settings = {"model": small_model, "train": rows("entities", 48, 0), "unlabelled": unlabelled("entities", 100)}
    settings |= {"epochs": 1, "unlabelled_epochs": 1, "out": "run"}

    def stop_in_pretraining(step):
        if step == 3 and Path("run/pretraining").exists():
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(sf.RunStopped):
        runs.before_step(patch, stop_in_pretraining)
        sf.finetune("entities", **settings)
    assert Path("run/pretraining/checkpoints/step-00000003").exists() and not Path("run/teacher").exists()
    sf.finetune("entities", **settings)
    for stage in ("teacher", "model-labelled"):
        assert "run/pretraining/model" in Path("run", stage, "resolved-recipe.toml").read_text()
    assert "pretraining" not in Path("run/labels-alone/resolved-recipe.toml").read_text()


def test_a_run_refuses_other_text_or_settings_and_keeps_what_it_has(teach, mill_or_river):
    settings = {"epochs": 1, "unlabelled_epochs": 1}
    assert teach("classify", "--stop-after-minutes", 1e-6, **settings)[0] == 75
    write_rows(Path("more.jsonl"), unlabelled("classify", 101))
    for change, message in [
        ({"unlabelled": "more.jsonl"}, "--unlabelled was 100 examples"),
        ({"teacher": mill_or_river}, "--teacher was left out"),
        ({"lr": 1e-3}, "--lr was 0.005"),
    ]:
        status, _, err = teach("classify", **settings | change)
        assert status == 2 and message in err
    assert teach("classify", "--log-every", 3, **settings)[0] == 0 and len(model_labelled("run")) == 100


@pytest.mark.parametrize(
    "kind, changes, message",
    [
        ("classify", {"unlabelled": None}, "--unlabelled-epochs is for raw text"),
        ("classify", {"train": None}, "does not do this task yet. Give labelled examples with --train"),
        ("classify", {"unlabelled": "dev.jsonl"}, "no text to learn from that is not in the dev data"),
        ("classify", {"unlabelled": "bad.jsonl"}, "bad.jsonl: line 2"),
        ("entities", {"unlabelled": "absent.txt"}, "absent.txt: there is no such file"),
        ("entities", {"teacher": "./absent"}, "absent"),
        ("documents", {"unlabelled": "plain.txt"}, "plain.txt: no entities are marked"),
        ("qa", {"out": "taken"}, "is not from a run with --unlabelled"),
    ],
)
def test_a_mistake_is_named_before_any_training(teach, kind, changes, message):
    Path("bad.jsonl").write_text('{"text": "a mill"}\n{"text": ')
    Path("plain.txt").write_text("the old mill")
    Path("taken/model").mkdir(parents=True)
    status, _, err = teach(kind, **changes)
    assert status == 2 and message in err and "Stage" not in err and not list(Path().glob("run/[!.]*")), err


def test_search_and_compare_take_no_raw_text(small_model):
    with pytest.raises(sf.InputError, match="--unlabelled is for `finetune`"):
        sf.search("classify", model=small_model, train=rows("classify", 8, 0), unlabelled=unlabelled("classify", 8))


@pytest.mark.slow
def test_two_ranks_share_the_labelling_and_follow_one(teach, small_model, mill_or_river, tmp_path):
    write_rows(Path("many.jsonl"), unlabelled("classify", 3000))
    settings = QUICK | {
        "epochs": 1,
        "unlabelled_epochs": 0.1,
        "unlabelled": "many.jsonl",
        "teacher": mill_or_river,
        "log_every": 1,
    }
    assert teach("classify", "--dropout", 0, **settings)[0] == 0
    settings |= {"model": small_model, "train": "train.jsonl", "dev": "dev.jsonl", "out": "two"}
    done = runs.torchrun(2, "spanbert_fast", "finetune", "classify", *runs.flags(settings), script="-m", cwd=tmp_path)
    assert done.returncode == 0 and "Rank 1 of 2 has done its" in done.stderr and "its 0 " not in done.stderr, (
        done.stderr
    )
    assert model_labelled("two") == model_labelled("run") and done.stderr.count("texts/s") == 1
    one, two = (runs.curve(Path(name, "model-labelled"), ["loss"]) for name in ("run", "two"))
    assert two == pytest.approx(one, rel=1e-3)


@pytest.mark.slow
def test_memory_does_not_follow_the_raw_text(small_model, mill_or_river, tmp_path, monkeypatch):
    monkeypatch.setattr(result_cache, "PART_SIZE", 5000)
    peaks = []
    for count in (50, 500, 5000):  # The first imports what is needed.
        raw = write_rows(tmp_path / f"{count}.jsonl", unlabelled("classify", count))
        settings = {"train": rows("classify", 16, 0), "epochs": 1, "unlabelled_epochs": 50 / count}
        gc.collect()
        tracemalloc.start()
        sf.finetune(
            "classify", model=small_model, teacher=mill_or_river, unlabelled=raw, out=tmp_path / str(count), **settings
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 100 * 4500, "an example in memory takes hundreds of bytes"


SENTENCES = [f"The mill number {number} turns slowly by the old river." for number in range(40)]


@pytest.mark.parametrize(
    "raw, like, count",
    [
        ("\n".join(SENTENCES), SENTENCES[:1], 40),
        ("\r\n".join(SENTENCES), SENTENCES[:1], 40),
        ("\r".join(SENTENCES), SENTENCES[:1], 40),
        (" ".join(SENTENCES), SENTENCES[:1], 5),
        ("\n".join(SENTENCES), ["\n".join(SENTENCES[:20])], 3),
        (
            "\n".join(sentence.replace(" by ", " by the town and then on\nby ") for sentence in SENTENCES),
            SENTENCES[:1],
            40,
        ),
    ],
)
def test_passages_are_like_the_labelled_texts_and_end_with_sentences(raw, like, count):
    passages = [raw[start:end] for start, end in PassageCutter.like(like, "en")(Document(text=raw))]
    assert len(passages) == count and all(passage.endswith("river.") for passage in passages)
    assert " ".join(passages).split() == raw.split()


def test_a_text_with_no_breaks_is_cut_too():
    assert list(PassageCutter.like(["a"], "en")(Document(text="水" * 1000))) == [(0, 400), (400, 800), (800, 1000)]


def test_a_dev_text_is_known_however_it_is_cut_and_a_greeting_is_none():
    known = KnownTexts([" ".join(["Dear all.", *SENTENCES[:9]]), SENTENCES[20]], "en")
    assert SENTENCES[3] in known and " ".join(SENTENCES[2:5]).replace(" ", "  ") in known
    assert " ".join(SENTENCES[15:25]) in known
    assert " ".join(["Dear all.", *SENTENCES[10:12]]) not in known


def test_an_excerpt_is_known_inside_a_longer_passage_and_a_signature_is_none():
    signature = "This message is for its addressee and nobody else."
    known = KnownTexts(
        [
            " ".join([*SENTENCES[:2], signature]),
            f"{SENTENCES[5]} {signature}",
            "It is old. It is grey. It is very slow.",
        ],
        "en",
    )
    assert " ".join([*SENTENCES[10:15], *SENTENCES[:2], *SENTENCES[15:20]]) in known
    assert " ".join([SENTENCES[1], *SENTENCES[10:15]]) in known, "the excerpt lies across two passages"
    assert " ".join([*SENTENCES[10:15], "It is old. It is grey. It is very slow."]) in known
    assert " ".join([*SENTENCES[10:15], signature]) not in known


def test_a_made_question_opens_as_a_labelled_one_and_leaves_its_kind_of_answer_out():
    maker = QuestionMaker([Question("", f"Wann wurde {thing} gebaut?", "Im Jahr 1950.", ("1950",)) for thing in "AB"])
    sentence = "Die alte Mühle am Fluss entstand 1821 aus grauem Stein."
    questions = list(maker(sentence))
    assert (
        questions and questions == list(maker(sentence)) and not list(maker("Die alte Mühle am Fluss ist aus Stein."))
    )
    for question in questions:
        assert question.startswith("Wann wurde ") and "1821" not in question
        assert set(question[:-1].split()[2:]) <= set(sentence[:-1].split())


def test_passages_with_no_questions_get_some_whose_answers_are_in_place(teach):
    Path("raw.txt").write_text("".join(f"Hotel {row['context']} slow.\n" for row in rows("qa", 30, 2)))
    assert teach("qa", unlabelled="raw.txt", unlabelled_epochs=1)[0] == 0
    records = model_labelled("run")
    assert len(records) >= 30 and all("\n" not in record["question"] for record in records)
    for record in records:
        [answer] = record["answers"]
        assert record["context"].startswith(answer["text"], answer["answer_start"])
