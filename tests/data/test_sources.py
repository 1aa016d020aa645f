"""Archives, Parquet, patterns, pipes and Python objects give the store that plain files do."""

import bz2
import gzip
import json
import lzma
import os
import subprocess
import sys
import time

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spanbert_fast import InputError, PretrainConfig, RunError, prepare, pretrain
from spanbert_fast.data import sources, store_writer
from spanbert_fast.data.config import TextConfig
from spanbert_fast.data.prepare import prepare_files
from spanbert_fast.data.store import TokenStore, is_store
from spanbert_fast.formats.folders import find_files
from spanbert_fast.io.compression import zstd
from tests.support import text
from tests.support.runs import python
from tests.support.stores import documents_of

TEXTS = text.documents(300)
LINES = "".join(json.dumps({"text": document}) + "\n" for document in TEXTS).encode()
PACKERS = {".gz": gzip, ".BZ2": bz2, ".xz": lzma, ".zst": zstd}


@pytest.fixture(scope="module")
def expected(tokenizer):
    return tokenizer(TEXTS, add_special_tokens=False)["input_ids"]


def ids(tokenizer, *texts):
    return tokenizer(list(texts), add_special_tokens=False).input_ids


@pytest.fixture
def read(tokenizer, tmp_path):
    def read(*names, **settings):
        files = find_files([tmp_path / name for name in names])
        return documents_of(prepare_files(files, tokenizer, tmp_path / "store", TextConfig(**settings)))

    return read


@pytest.mark.parametrize("suffix", PACKERS)
def test_archives_of_several_members_and_cut_ones(read, tmp_path, expected, suffix):
    path, half = tmp_path / f"a.JSONL{suffix}", LINES.index(b"\n", 9000) + 1
    path.write_bytes(
        b"".join(PACKERS[suffix].compress(b"\xef\xbb\xbf" + part) for part in (LINES[:half], LINES[half:]))
    )
    assert read(path.name) == read(".") == expected
    os.truncate(path, path.stat().st_size - 3)
    with pytest.raises(InputError, match=rf"{path.name}: line \d+: cut short or damaged after [\d,]+ bytes.*Copy it"):
        read(path.name)


def test_parquet(read, tmp_path, expected):
    table = pa.table({"id": range(302), "body": [None, "", *TEXTS]})
    pq.write_table(table, tmp_path / "a.PARQUET", row_group_size=70)
    assert read(".", text_field="body") == expected
    with pytest.raises(InputError, match=r"a.PARQUET: there is no field 'text', only \['id', 'body'\].*--text-field"):
        read(".")
    with pytest.raises(InputError, match="a.PARQUET: row 1: the field 'id' holds int"):
        read(".", text_field="id")
    os.truncate(tmp_path / "a.PARQUET", 3000)
    with pytest.raises(InputError, match="a.PARQUET: row 1: cut short"):
        read(".")


def test_a_missing_extra_is_named(read, tmp_path, monkeypatch):
    (tmp_path / "a.parquet").touch()
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"a.parquet: Parquet needs the package pyarrow .*`pip install pyarrow`"):
        read("a.parquet")


def test_patterns_name_files_outright_and_a_real_name_is_no_pattern(read, tmp_path, expected):
    for name, document in zip(["AA/wiki_00", "AB/deep/wiki_01", "[x].txt", "x.txt"], TEXTS, strict=False):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(document)
    assert read("**/wiki_*", "[x].txt") == expected[:3]


def test_a_row_past_the_limit_is_refused_without_reading_on(read, tmp_path):
    with (tmp_path / "a.jsonl").open("wb") as file:
        file.write(b'{"text": "a"}\n{"text": "')
        file.truncate(1 << 40)
    with pytest.raises(InputError, match="a.jsonl: line 2: the record is longer than the limit of 16,777,216"):
        read("a.jsonl")


def test_a_document_that_is_probably_several_gets_one_warning(read, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sources, "_LARGE_DOCUMENT_CHARACTERS", 20_000)
    (tmp_path / "a.txt").write_text("\n".join(TEXTS))
    (tmp_path / "b.txt").write_text("\n\n".join(TEXTS))
    for names, layout, warnings in [(["a.txt"], "blank-line", 1), (["b.txt"], "blank-line", 0), (["."], "file", 1)]:
        read(*names, documents=layout)
        assert capsys.readouterr().err.count("characters read as one document") == warnings


@pytest.mark.parametrize("layout", ["file", "line"])
@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("rows", '{"text": "a mill"}\n', "looks like JSON"),
        ("a.txt", '\n[\n  {\n    "text": "a mill"\n  }\n]\n', "looks like JSON"),
        ("a.txt", '["a mill", "a river"]', "looks like JSON"),
        ("a.CSV", "id,text\n1,a mill\n", "is a table"),
        ("a.html", "<p>a mill</p>", "is marked up"),
        ("a.txt", "\n<!DOCTYPE html>\n<p>a mill</p>", "is marked up"),
    ],
)
def test_what_is_not_running_text_is_refused_unless_it_is_called_so(
    read, tokenizer, tmp_path, name, content, cause, layout
):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}: this {cause}.*--format text"):
        read(name, documents=layout)
    assert read(name, format="text") == ids(tokenizer, content)


def test_prose_may_begin_with_a_bracket(read, tokenizer, tmp_path):
    (tmp_path / "a.txt").write_text("[Illustration: a mill]\n")
    assert read("a.txt") == ids(tokenizer, "[Illustration: a mill]")


def test_jsonlines_is_json_lines_in_a_folder_too(read, tokenizer, tmp_path):
    (tmp_path / "a.jsonlines").write_text('{"text": "a mill"}\n{"text": "a river"}\n')
    assert read("a.jsonlines") == read(".") == ids(tokenizer, "a mill", "a river")


@pytest.mark.parametrize("suffix, module", [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstd)])
def test_every_stream_of_a_compressed_file_is_read_or_its_damage_is_named(read, tokenizer, tmp_path, suffix, module):
    first, second = (module.compress(line) for line in (b"a mill\n", b"a river\n"))
    path = tmp_path / f"a.txt.{suffix}"
    for padding in (0, 4, 200_000):
        path.write_bytes(first + bytes(padding) + second + bytes(padding))
        assert read(path.name, documents="line") == ids(tokenizer, "a mill", "a river")
    for damaged in (b"?" + second[1:], second[:-5], second[:2]):
        path.write_bytes(first + damaged)
        with pytest.raises(InputError, match=f"{path.name}: line .*cut short or damaged"):
            read(path.name)


@pytest.mark.slow
def test_standard_input_and_any_number_of_workers_give_the_same_bytes(tokenizer_folder, tmp_path, expected):
    command = ["-m", "spanbert_fast", "prepare", "-", "--format", "jsonl", "--tokenizer", tokenizer_folder]
    for workers in "14":
        result = python(*command, "--out", tmp_path / workers, "--workers", workers, input=LINES.decode() * 20)
        assert result.returncode == 0 and "PyTorch" not in result.stderr, result.stderr
    one, four = ({file.name: file.read_bytes() for file in (tmp_path / n).rglob("*.*")} for n in "14")
    assert one == four and documents_of(TokenStore(tmp_path / "4")) == expected * 20


def test_workers_sets_the_tokenizer_s_threads(run, corpus_file, tokenizer_folder, monkeypatch):
    monkeypatch.setenv("RAYON_NUM_THREADS", "9")
    assert run("prepare", corpus_file, "--tokenizer", tokenizer_folder, "--out", "store", "--workers", 3)[0] == 0
    assert os.environ["RAYON_NUM_THREADS"] == "3"


@pytest.mark.slow
def test_a_killed_prepare_leaves_no_store_harms_none_and_is_cleared_away(tokenizer, tokenizer_folder, tmp_path):
    out = prepare(["the mill"], tmp_path / "store", tokenizer=tokenizer)
    command = [sys.executable, "-m", "spanbert_fast", "prepare", "-", "--tokenizer", tokenizer_folder, "--out", out]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while not any(file.stat().st_size for file in tmp_path.glob(".partial-*/tokens.bin")):
            process.stdin.write(b"the old mill " * 10_000)
            time.sleep(0.01)
        prepare(["a river"], out, tokenizer=tokenizer)
        [partial] = tmp_path.glob(".partial-*")  # A live writer's folder is left alone.
        process.kill()
    assert not is_store(partial) and tokenizer.decode(TokenStore(out).tokens) == "a river"
    prepare(["a stone"], out, tokenizer=tokenizer)
    assert list(tmp_path.iterdir()) == [out]


def test_a_full_disk_is_reported(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(store_writer.store, "DIGESTED", (*store_writer.store.DIGESTED[1:], "/dev/full"))
    monkeypatch.setattr(store_writer.store, "TOKENS", "/dev/full")
    with pytest.raises(RunError, match="store: cannot be written .*No space.*Make room"):
        prepare(TEXTS, tmp_path / "store", tokenizer=tokenizer)
    assert not list(tmp_path.iterdir())


def test_any_iterable_and_a_hugging_face_dataset(tokenizer, tokenizer_folder, tmp_path, expected):
    dataset = datasets.Dataset.from_dict({"text": [*TEXTS, None, " "]})
    for documents in (iter(TEXTS), dataset, dataset["text"], dataset.to_iterable_dataset()):
        assert documents_of(TokenStore(prepare(documents, tmp_path / "store", tokenizer=tokenizer_folder))) == expected
    model = pretrain(PretrainConfig(data=tmp_path / "store", steps=1, batch_size=2, out=tmp_path / "run"))
    assert (model / "model.safetensors").exists()


@pytest.mark.parametrize(
    "documents, message",
    [("corpus.txt", "not one str"), ({"train": []}, "one split"), (pa.table({"text": ["a"]}).to_pandas(), "a column"),
 (["a", b"a"], "document 2 is of type bytes"),
     ([{"body": "a"}], "document 1: there is no field 'text'"), ([], "the corpus is empty")],
)  # fmt: skip
def test_wrong_objects_are_named(tokenizer, tmp_path, documents, message):
    with pytest.raises(InputError, match=message):
        prepare(documents, tmp_path / "store", tokenizer=tokenizer)


def test_weighted_corpora_train_and_their_weights_cannot_change(run, corpus_file, tokenizer, tmp_path):
    for name in ("part-1", "part-2"):
        prepare(TEXTS[:50], tmp_path / name, tokenizer=tokenizer)
    command = ["pretrain", "--data", "part-*", corpus_file, "--seq-len", 24, "--steps", 2, "--data-weights"]
    status, _, err = run(*command, 1, 3)
    assert status == 0 and err.count("12.5% of the sequences") == 2 and "75.0% of the sequences" in err
    assert run(*command, 2, 6)[0] == 0
    status, _, err = run(*command, 1, 1)
    assert status == 2 and "--data-weights was [0.125, 0.125, 0.75]" in err
