import pytest
from transformers import BertConfig

from spanbert_fast import InputError
from spanbert_fast.data.demo import demo_texts, demo_tokenizer
from spanbert_fast.data.tokenizer import fingerprint, load_tokenizer
from spanbert_fast.data.vocabulary import sample_of
from tests.support import text


@pytest.mark.parametrize("tokens, expected", [(["Paris", "Hotel"], ["Paris", "Hotel"]), ([], ["paris", "hotel"])])
def test_with_no_settings_the_vocabulary_decides_whether_case_is_kept(tmp_path, tokens, expected):
    BertConfig().save_pretrained(tmp_path)
    (tmp_path / "vocab.txt").write_text("\n".join([*text.SPECIALS, "paris", "hotel", *tokens]))
    load_tokenizer(str(tmp_path)).save_pretrained(tmp_path / "saved")
    assert load_tokenizer(str(tmp_path / "saved")).tokenize("Paris Hotel") == expected


def test_a_folder_with_no_vocabulary_is_refused(tmp_path):
    BertConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match=f"{tmp_path}: .*--tokenizer"):
        load_tokenizer(str(tmp_path))


def test_the_demo_s_vocabulary_is_the_same_every_time_and_after_saving(tmp_path):
    tokenizer = demo_tokenizer()
    tokenizer.save_pretrained(tmp_path)
    assert 3900 <= len(tokenizer) <= 4000
    assert fingerprint(tokenizer) == fingerprint(demo_tokenizer()) == fingerprint(load_tokenizer(str(tmp_path)))
    assert tokenizer.unk_token not in tokenizer.tokenize(demo_texts()[0])


@pytest.mark.parametrize("name", ["vocab.txt", "."])
@pytest.mark.parametrize("mark, newline", [("", "\n"), ("\ufeff", "\r\n")])
def test_a_bare_vocabulary_file(tmp_path, tokenizer, name, mark, newline):
    (tmp_path / "vocab.txt").write_bytes((mark + newline.join([*text.PIECES, ""])).encode())
    assert fingerprint(load_tokenizer(str(tmp_path / name))) == fingerprint(tokenizer)


def test_a_vocabulary_file_without_special_tokens_is_refused(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[SEP]\nmill\n")
    with pytest.raises(InputError, match=r"vocab.txt: no line holds \[CLS\], \[MASK\]"):
        load_tokenizer(str(tmp_path / "vocab.txt"))


def test_a_trained_vocabulary_ends_the_warning_about_unknown_tokens(run, tmp_path, tokenizer_folder):
    (tmp_path / "a.txt").write_text("Мельница стоит у реки, 5€ ±1° 水车. " * 50, encoding="utf-8")
    assert "tokens are unknown" in run("prepare", "a.txt", "--tokenizer", tokenizer_folder, "--out", "store")[2]
    for out in ("first", "second"):
        assert run("vocab", "a.txt", "--size", 70, "--out", out)[0] == 0
    tokens = (tmp_path / "first/vocab.txt").read_text(encoding="utf-8")
    assert tokens == (tmp_path / "second/vocab.txt").read_text(encoding="utf-8") and "\nМельница\n" in tokens
    assert fingerprint(load_tokenizer("first")) == fingerprint(load_tokenizer("first/vocab.txt"))
    status, _, err = run("prepare", "a.txt", "--tokenizer", "first", "--out", "store")
    assert status == 0 and "unknown" not in err
    assert run("vocab", "a.txt", "--size", 20, "--lower-case", "--out", "few")[1] == "few: 20 tokens, lower-cased\n"
    status, _, err = run("vocab", "a.txt", "--out", "first")
    assert status == 2 and "first: it is in use" in err


def test_a_large_corpus_is_sampled_evenly():
    sample = sample_of((part for number in range(100_000) for part in (f"{number:09}", None)), 9000)
    assert 500 < len(sample) <= 1000 and 45_000 < sum(map(int, sample)) / len(sample) < 55_000


def test_saved_settings_that_lower_case_a_cased_vocabulary_hold_with_a_warning(tmp_path, capsys):
    text.tokenizer([*text.PIECES, "paris"], do_lower_case=True).save_pretrained(tmp_path)
    assert load_tokenizer(str(tmp_path)).tokenize("Paris") == ["paris"]
    assert "says to lower-case" in capsys.readouterr().err
