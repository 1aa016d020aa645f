"""Damage to a store, a checkpoint or a model is named before it is trained on."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from transformers import BertForMaskedLM

from spanbert_fast import InputError, QuestionAnswerer, prepare
from spanbert_fast.data import checksums, store
from spanbert_fast.data.config import MaskingConfig
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.store import TokenStore
from spanbert_fast.io.settings import flag
from tests.support import text
from tests.support.models import small_config
from tests.support.runs import RELEASED, before_step, checkpoints, flags, weights
from tests.support.tasks import ROWS
from tests.support.text import write_rows


def overwrite(path, at, content):
    with Path(path).open("r+b") as file:
        file.seek(at if at >= 0 else Path(path).stat().st_size + at)
        file.write(content)


def flip(path, at):
    overwrite(path, at, bytes([Path(path).read_bytes()[at] ^ 1]))


@pytest.fixture
def folder(tokenizer, tmp_path):
    rows = [{"text": document, "phrases": [[0, len(document.split()[0])]]} for document in text.documents(1500)]
    return prepare(rows, tmp_path / "store", tokenizer=tokenizer)


def read_all(folder, tokenizer):
    corpus = Corpus([TokenStore(folder)], tokenizer, 64, 0, masking=MaskingConfig(masking="phrases"), has_pairs=True)
    return corpus.batch(0, 3 * corpus.blocks)


def test_a_run_does_not_resume_on_a_store_that_was_zeroed(train, folder):
    run = train(data=folder, steps=2)
    overwrite(folder / "tokens.bin", 4096, bytes((folder / "tokens.bin").stat().st_size - 4096))
    with pytest.raises(InputError, match=r"tokens.bin: damaged: the 4,096 bytes from byte [\d,]+ differ.*Restore"):
        train(data=folder, steps=4)
    assert checkpoints(run) == [2]


@pytest.mark.slow
@pytest.mark.parametrize("has_checksums", [True, False], ids=["new", "released"])
@pytest.mark.parametrize("name", [*store.DIGESTED, store.COUNTS])
def test_one_wrong_bit_in_any_file_is_found(folder, tokenizer, name, has_checksums):
    read_all(folder, tokenizer)  # The index of blocks is then not built again.
    if not has_checksums:
        next(folder.glob("blocks/checksums*")).unlink()
    flip(folder / name, 80 if name == store.COUNTS else 4104)
    with pytest.raises(InputError, match="damaged"):
        read_all(folder, tokenizer)


def test_a_start_checks_only_what_it_reads(folder, tokenizer, monkeypatch):
    Corpus([TokenStore(folder)], tokenizer, 64, 0)
    checked, crc32 = [], checksums.zlib.crc32
    monkeypatch.setattr(checksums.zlib, "crc32", lambda data: (checked.append(len(data)), crc32(data))[1])
    Corpus([TokenStore(folder)], tokenizer, 64, 0).batch(0, 1)
    assert 0 < sum(checked) <= 5 * 4096 < (folder / "tokens.bin").stat().st_size / 8


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_released_store_is_checked_whole_once(tokenizer, tmp_path, monkeypatch, capsys, is_writable):
    monkeypatch.setenv("SPANBERT_FAST_CACHE", str(tmp_path / "cache"))
    folder = shutil.copytree(RELEASED / "store", tmp_path / "store")
    if not is_writable:
        (folder / "blocks").touch()  # Root may write to any folder, but not into a file.
    for _ in range(2):
        opened = TokenStore(folder)
        assert len(Corpus([opened], opened.load_tokenizer(), 16, 0).batch(0, 2)["labels"])
    assert capsys.readouterr().err.count("checked whole") == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model.safetensors", "span_boundary.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("is_released", [False, True])
def test_a_finished_run_names_a_truncated_file_and_its_remedy_works(train, name, is_released):
    run = train()
    whole, path = weights(run), run / "model" / name
    whole = {key: value.clone() for key, value in whole.items()}
    if is_released:
        (run / "model/checksums.json").unlink()
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match=f"{name} is missing or damaged.*Delete .*model, and the same command"):
        train()
    shutil.rmtree(run / "model")
    assert all(value.equal(whole[key]) for key, value in weights(train()).items())


@pytest.fixture
def finetune(run, small_model, tmp_path):
    settings = {
        "model": small_model,
        "train": write_rows(tmp_path / "a.jsonl", ROWS["qa"]),
        "batch_size": 2,
        "out": "run",
    }
    return lambda **changes: run("finetune", "qa", *flags(settings | changes))


def test_weights_that_changed_at_the_same_length_are_named_wherever_they_are_opened(finetune, capsys):
    assert finetune()[0] == 0
    overwrite("run/model/model.safetensors", -400, bytes(400))
    status, _, err = finetune()
    assert status == 2 and "model.safetensors has changed since it was written. Restore it" in err
    with pytest.raises(InputError, match="may be damaged"):
        QuestionAnswerer.from_pretrained("run/model")
    assert "may be damaged" in finetune(model="run/model", out="next")[2]
    Path("run/model/checksums.json").unlink()
    assert "already finished" in finetune()[2]


def edit_state(run, change):
    for path in Path(run).glob("checkpoints/*/training-state.json"):
        state = json.loads(path.read_text())
        change(state)
        path.write_text(json.dumps(state))


def test_every_shard_of_the_starting_model_counts_and_a_released_run_resumes(finetune, tokenizer, monkeypatch):
    BertForMaskedLM(small_config()).save_pretrained("sharded", max_shard_size="20KB")
    tokenizer.save_pretrained("sharded")
    with monkeypatch.context() as patch:
        before_step(patch, lambda step: step == 2 and signal.raise_signal(signal.SIGTERM))
        assert "Stopped" in finetune(model="sharded")[2]
    flip(shard := max(Path("sharded").glob("*.safetensors")), -4)
    status, _, err = finetune(model="sharded")
    assert status == 2 and "the checksum of --model's weights was" in err
    flip(shard, -4)
    key = "model_checksum"
    edit_state("run", lambda state: state["settings"].update({key: state["settings"][key][:8]}))
    assert "resumes after step 2" in finetune(model="sharded")[2]


@pytest.mark.parametrize("name", ["lr", "warmup_steps", "data"])
def test_a_setting_that_a_checkpoint_lacks_is_not_taken_to_be_equal(train, name):
    edit_state(train(steps=2, warmup_steps=1), lambda state: state["settings"].pop(name))
    with pytest.raises(InputError, match=f"does not record {flag(name)}"):
        train(steps=4, warmup_steps=1)


def test_a_checkpoint_without_checksums_is_damaged(train):
    edit_state(train(steps=2), lambda state: state["crc32"].pop("optimizer.safetensors"))
    with pytest.raises(InputError, match="no checkpoint here is whole"):
        train(steps=4)
