import pytest
from transformers import BertConfig

from spanbert_fast import InputError
from spanbert_fast.data.demo import demo_texts, demo_tokenizer
from spanbert_fast.data.tokenizer import fingerprint, load_tokenizer
from tests.support import text


@pytest.mark.parametrize("pieces, expected", [(["Paris", "Hotel"], ["Paris", "Hotel"]), ([], ["paris", "hotel"])])
def test_with_no_settings_the_vocabulary_decides_whether_case_is_kept(tmp_path, pieces, expected):
    BertConfig().save_pretrained(tmp_path)
    (tmp_path / "vocab.txt").write_text("\n".join([*text.SPECIALS, "paris", "hotel", *pieces]))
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
