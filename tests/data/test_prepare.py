"""From files as people save them to a token store."""

import gzip
import json
import os

import numpy as np
import pytest

from spanbert_fast import InputError
from spanbert_fast.data import cache, passages, prepare
from spanbert_fast.data.config import TextConfig
from spanbert_fast.data.store import TokenStore
from spanbert_fast.data.tokenizer import load_tokenizer
from spanbert_fast.formats.folders import find_files
from tests.support import text
from tests.support.needs import from_hub, real_data
from tests.support.stores import documents_of, store_of

PARAGRAPHS = "the old mill\nturns slowly .\n \n\nParis Hotel\n"
ROWS = '{"text": "the mills"}\n\n{"text": ""}\n{"text": null}\n{"id": 1, "text": "a\\nriver"}\n'


@pytest.fixture
def prepared(tokenizer, tmp_path):
    def run(name, content, **settings):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return prepare.prepare_files(find_files([path]), tokenizer, tmp_path / "store", TextConfig(**settings))

    return run


def ids_of(tokenizer, texts):
    return tokenizer(texts, add_special_tokens=False)["input_ids"]


@pytest.mark.parametrize(
    "layout, expected",
    [
        ("file", [PARAGRAPHS]),
        ("blank-line", ["the old mill turns slowly .", "Paris Hotel"]),
        ("line", ["the old mill", "turns slowly .", "Paris Hotel"]),
    ],
)
@pytest.mark.parametrize("mark, newline", [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_document_layouts(prepared, tokenizer, layout, expected, mark, newline):
    store = prepared("a.txt", mark + PARAGRAPHS.replace("\n", newline), documents=layout)
    assert documents_of(store) == ids_of(tokenizer, expected)


@pytest.mark.parametrize(
    "name, content", [("a.jsonl", ROWS), ("A.JSONL", "\ufeff" + ROWS.replace("\n", "\r\n").strip())]
)
def test_json_lines(prepared, tokenizer, name, content):
    assert documents_of(prepared(name, content)) == ids_of(tokenizer, ["the mills", "a river"])


@pytest.mark.parametrize("layout", ["file", "line", "blank-line"])
def test_a_text_of_many_passages_and_batches_gives_the_tokenizer_s_own_ids(prepared, tokenizer, monkeypatch, layout):
    monkeypatch.setattr(passages, "_BATCH_BYTES", 30_000)
    content = " ".join(text.documents(500))
    store = prepared("a.txt", content, documents=layout)
    [ids] = ids_of(tokenizer, [content])
    assert documents_of(store) == [ids]
    assert store.token_counts.tolist() == np.bincount(ids, minlength=len(tokenizer)).tolist()
    starts = np.unpackbits(store.word_starts, count=len(ids), bitorder="little")
    assert starts.tolist() == [not token.startswith("##") for token in tokenizer.convert_ids_to_tokens(ids)]


def test_a_special_token_in_a_text_stays_text(prepared, tokenizer):
    assert tokenizer.convert_ids_to_tokens(prepared("a.txt", "a [MASK]").tokens.tolist()) == ["a", "[", "MASK", "]"]


def test_other_encodings_and_fields_on_request(prepared, tokenizer):
    expected = ids_of(tokenizer, ["the mill"])
    assert documents_of(prepared("a.txt", "the mill".encode("utf-16"), encoding="utf-16")) == expected
    assert documents_of(prepared("a.txt", b"the \xffmill", encoding_errors="ignore")) == expected
    assert documents_of(prepared("a.jsonl", '{"body": "the mill"}', text_field="body")) == expected


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.txt", b"\xef\xbb\xbfmill\n\xe9", r"a.txt: line 2: byte 8 \(0xe9\) is not valid utf-8.*--encoding"),
        ("a.txt", b"mill\n" * 9000 + b"caf\xe9 a", r"a.txt: line 9001: byte 45003 \(0xe9\)"),
        ("a.txt", "mill".encode("utf-16"), "a.txt: line 1: byte 0 .*--encoding"),
        ("a.txt", "", "a.txt: the corpus is empty"),
        ("a.txt", " \n\ufeff\n", "a.txt: the corpus is empty"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": "a}\n', "a.jsonl: line 3, column 10: not valid JSON"),
        ("a.jsonl", '["a"]', "line 1: the row is not an object"),
        ("a.jsonl", "[" * 100_000, "record 1: .*too deep"),
        ("a.jsonl", '{"body": "a"}', r"line 1: there is no field 'text', only \['body'\].*--text-field"),
        ("a.jsonl", '{"text": 3}', "line 1: the field 'text' holds int"),
        ("a.jsonl", '{"text": "\\ud83d"}', "line 1: .*surrogate.*--encoding-errors"),
        ("a.tar.gz", b"\x1f\x8b", "a.tar.gz: .tar files are not read"),
        ("a.txt.gz", "", "a.txt.gz: it is empty, so it was cut short"),
        ("a.txt", b"a\rb\r\xe9 \r", "a.txt: line 3: byte 4"),
        ("a.txt.gz", "the mill", "a.txt.gz: line 1: cut short or damaged"),
        (
            "a.txt.gz",
            gzip.compress(b"mill\n" * 9000 + b"caf\xe9 a", mtime=0),
            r"a.txt.gz: line 9001: byte 45003.*--encoding",
        ),
        ("a.parquet", "the mill", "a.parquet: row 1: cut short, damaged or not Parquet.*its extension"),
        ("a.jsonl", '{"text": "a", "phrases": [[0, 2]]}', r"line 1: phrase 1 is \[0, 2\], and the text has 1 char"),
        ("a.jsonl", '{"text": "a", "phrases": [[0, 1], "a"]}', "line 1: phrase 2 .* is 'a'.*--phrase-field"),
        ("a.jsonl", '{"text": "a", "phrases": 3}', "line 1: the field 'phrases' holds int"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_is_refused_by_place_and_harms_no_earlier_store(prepared, tmp_path, name, content, message):
    earlier = documents_of(prepared("good.txt", "the mill"))
    with pytest.raises(InputError, match=message):
        prepared(name, content)
    assert documents_of(TokenStore(tmp_path / "store")) == earlier
    assert {path.name for path in tmp_path.iterdir()} == {"good.txt", name, "store"}


def test_a_folder_with_other_files_is_never_replaced(prepared, tmp_path):
    prepared("a.txt", "the mill")
    (tmp_path / "store" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="notes.txt, which is no part of a store"):
        prepared("a.txt", "a river")
    assert (tmp_path / "store" / "notes.txt").read_text() == "mine"


def test_folders_are_read_in_order_and_what_is_passed_over_is_named(tmp_path, capsys):
    for name in ("b.TXT", "a/z.jsonl", "a/photo.png", ".hidden.txt", "store/token-store.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "c.txt").symlink_to("c.txt")
    assert find_files([tmp_path, tmp_path / "b.TXT"]) == [tmp_path / "a/z.jsonl", tmp_path / "b.TXT"]
    assert f"Passed over 2 files: {tmp_path}/a/photo.png, {tmp_path}/c.txt." in (err := capsys.readouterr().err)
    assert f"Passed over 1 folder: {tmp_path}/store." in err


def test_a_cut_or_newer_store_is_refused(prepared, tmp_path):
    folder = prepared("a.txt", "the old mill").folder
    os.truncate(folder / "tokens.bin", 4)
    with pytest.raises(InputError, match="tokens.bin: has 4 bytes, and its manifest says 6"):
        TokenStore(folder)
    (folder / "token-store.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="format version is 99"):
        TokenStore(folder)


def test_raw_files_are_prepared_again_only_when_they_or_the_tokenizer_change(tokenizer, tmp_path, capsys):
    path = tmp_path / "a.txt"

    def prepares(tokenizer=tokenizer, **settings):
        store = cache.store_of_files([tmp_path], tokenizer, TextConfig(**settings))
        assert list(store.folder.parent.iterdir()) == [store.folder]  # A stale store is not left behind.
        assert documents_of(store)[0] == ids_of(tokenizer, path.read_text())
        return "Tokenising" in capsys.readouterr().err

    path.write_text("Paris mill")
    assert [prepares(), prepares(), prepares(text.tokenizer())] == [True, False, False]
    assert [prepares(text.tokenizer(do_lower_case=True)), prepares(documents="line")] == [True, True]
    before = path.stat()
    path.write_text("Hotel mill")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [prepares(), prepares()] == [True, False]
    (tmp_path / "b.txt").write_text("a river")
    assert prepares()


def test_real_text_gives_the_tokenizer_s_own_ids(tmp_path):
    files, tokenizer = (
        find_files([real_data("text/sotu")])[::8],
        from_hub(load_tokenizer, "google-bert/bert-base-cased"),
    )
    store = prepare.prepare_files(files, tokenizer, tmp_path, TextConfig())
    assert documents_of(store) == ids_of(tokenizer, [path.read_text(encoding="utf-8") for path in files])


def test_a_real_file_that_is_not_utf_8_is_named(tokenizer, tmp_path):
    with pytest.raises(InputError, match=r"2005-Bush.txt: line 3: byte \d+"):
        prepare.prepare_files(find_files([real_data("demo/inaugural")]), tokenizer, tmp_path, TextConfig())


def test_lines_with_no_space_are_not_searched_again_and_again(monkeypatch):
    searched, cut = [], passages._cut
    monkeypatch.setattr(passages, "_cut", lambda text: searched.append(len(text)) or cut(text))
    texts = [text for batch in passages.batches_of(["\nmill"] * 40_000 + [None]) for text in batch.texts]
    assert "".join(texts) == "\nmill" * 40_000 and sum(searched) < 10 * 200_000


def test_a_store_that_a_killed_writer_set_aside_outlives_a_failed_successor(tokenizer, tmp_path):
    store_of(["the old mill"], tokenizer, tmp_path / "store")
    (tmp_path / "store").rename(tmp_path / ".partial-old-store")
    with pytest.raises(InputError, match="empty"):
        store_of([" "], tokenizer, tmp_path / "store")
    assert TokenStore(tmp_path / "store").manifest.tokens == 3
