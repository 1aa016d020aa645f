import json

import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer, BertForMaskedLM, BertModel

from spanbert_fast import InputError, SpanBertForPreTraining
from tests.support.models import scrambled, small_config
from tests.support.needs import from_hub


def test_a_saved_model_opens_in_transformers_and_comes_back_whole(tmp_path, capsys):
    model = scrambled(SpanBertForPreTraining(small_config()))
    (tmp_path / "notes.txt").touch()
    model.save_pretrained(tmp_path)
    _, report = AutoModelForMaskedLM.from_pretrained(tmp_path, output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    torch.testing.assert_close(SpanBertForPreTraining.from_pretrained(tmp_path).state_dict(), model.state_dict())
    assert "untrained" not in capsys.readouterr().err and (tmp_path / "notes.txt").exists()


@pytest.mark.parametrize("architecture, new_heads", [(BertModel, ["MLM", "SBO"]), (BertForMaskedLM, ["SBO"])])
def test_a_plain_bert_opens_and_its_absent_heads_are_named(tmp_path, capsys, architecture, new_heads):
    bert, ids = scrambled(architecture(small_config())), torch.arange(20)[None]
    bert.save_pretrained(tmp_path)
    found = SpanBertForPreTraining.from_pretrained(tmp_path)(ids).last_hidden_state
    torch.testing.assert_close(found, bert.base_model(ids).last_hidden_state, atol=2e-5, rtol=1e-4)
    messages = capsys.readouterr().err
    assert [head for head in ("MLM", "SBO") if f"has no {head} head" in messages] == new_heads


def test_a_file_in_which_nothing_matches_is_refused(tmp_path):
    small_config().save_pretrained(tmp_path)
    save_file({"other.weight": torch.zeros(3)}, tmp_path / "model.safetensors", metadata={"format": "pt"})
    with pytest.raises(InputError, match="encoder weights are missing"):
        SpanBertForPreTraining.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    "key, value", [("model_type", "roberta"), ("hidden_act", "relu"), ("spanbert_fast_format_version", 99)]
)
def test_a_model_that_we_would_compute_wrongly_is_refused(tmp_path, key, value):
    SpanBertForPreTraining(small_config()).save_pretrained(tmp_path)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: value}))
    with pytest.raises(InputError, match=f"is {value!r}"):
        SpanBertForPreTraining.from_pretrained(tmp_path)


def test_a_published_bert_gives_transformers_states():
    name = "google-bert/bert-base-cased"
    texts = ["The mill stood by the river.", "Rain."]
    inputs = from_hub(AutoTokenizer.from_pretrained, name)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        found = from_hub(SpanBertForPreTraining.from_pretrained, name)(**inputs).last_hidden_state
        expected = AutoModel.from_pretrained(name)(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
