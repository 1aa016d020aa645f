import json
import os
import re

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer, BertForMaskedLM, BertModel

from spanbert_fast import InputError, SpanBertForPreTraining
from spanbert_fast.model.card import write_card
from spanbert_fast.model.opening import load_model
from tests.support import text
from tests.support.models import scrambled, small_config
from tests.support.needs import from_hub
from tests.support.runs import metrics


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
    "key, value", [("model_type", "theirs"), ("position_embedding_type", "alibi"), ("spanbert_fast_format_version", 99)]
)
def test_a_model_that_we_would_compute_wrongly_is_refused(tmp_path, key, value):
    SpanBertForPreTraining(small_config()).save_pretrained(tmp_path)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: value}))
    with pytest.raises(InputError, match=f"is {value!r}"):
        SpanBertForPreTraining.from_pretrained(tmp_path)


@pytest.mark.slow
def test_a_published_bert_gives_transformers_states():
    name = "google-bert/bert-base-cased"
    texts = ["The mill stood by the river.", "Rain."]
    inputs = from_hub(AutoTokenizer.from_pretrained, name)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        found = from_hub(SpanBertForPreTraining.from_pretrained, name)(**inputs).last_hidden_state
        expected = AutoModel.from_pretrained(name)(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def released_state(bert, positions=15):
    """The authors' file with heads, built to its described layout."""
    state = {key.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta"): value
             for key, value in bert.state_dict().items() if not key.endswith("decoder.bias")}  # fmt: skip
    hidden_size, vocab_size = bert.config.hidden_size, bert.config.vocab_size
    shapes = {"position_embeddings.weight": (positions, 200), "bias": (vocab_size,)}
    for number, inputs in ((1, 2 * hidden_size + 200), (2, hidden_size)):
        shapes |= {
            f"mlp_layer_norm.linear{number}.weight": (hidden_size, inputs),
            f"mlp_layer_norm.linear{number}.bias": (hidden_size,),
        }
        shapes |= {f"mlp_layer_norm.layer_norm{number}.{name}": (hidden_size,) for name in ("gamma", "beta")}
    sbo = {name: 0.3 * torch.randn(shape) for name, shape in shapes.items()}
    sbo["decoder.weight"] = bert.get_input_embeddings().weight.detach()
    state |= {f"cls.pair_target_predictions.{name}": value for name, value in sbo.items()}
    return {f"decoder.{key}": value for key, value in state.items()}, sbo


@pytest.mark.parametrize("name, positions", [(".", 15), ("model.pt", 20)])
def test_the_authors_file_with_heads_gives_the_paper_s_sbo_logits(tmp_path, run, tokenizer, name, positions):
    bert = scrambled(BertForMaskedLM(small_config(hidden_size=128))).eval()
    state, sbo = released_state(bert, positions)
    torch.save(state, tmp_path / "model.pt")
    (tmp_path / "vocab.txt").write_text("\n".join(text.PIECES))
    ids = torch.tensor([[text.CLS, text.WORD_IDS[0], *[text.MASK] * 24, text.WORD_IDS[3], text.SEP]])
    labels = torch.where(ids == text.MASK, text.WORD_IDS[2], -100)
    with torch.no_grad():
        theirs = bert(ids, labels=labels, output_hidden_states=True)
        table = sbo["position_embeddings.weight"][torch.arange(24).clamp(max=positions - 1)]
        hidden = torch.cat([theirs.hidden_states[-1][0, [1, 26]].flatten().expand(24, -1), table], dim=1)
        for number in "12":
            linear, norm = (f"mlp_layer_norm.{kind}{number}" for kind in ("linear", "layer_norm"))
            hidden = F.gelu(F.linear(hidden, sbo[f"{linear}.weight"], sbo[f"{linear}.bias"]))
            hidden = F.layer_norm(hidden, [128], sbo[f"{norm}.gamma"], sbo[f"{norm}.beta"], 1e-12)
        logits = F.linear(hidden, sbo["decoder.weight"], sbo["bias"])
        ours = SpanBertForPreTraining.from_pretrained(tmp_path / name)(ids, labels=labels)
    expected = [theirs.loss.item(), F.cross_entropy(logits, labels[0, 2:26]).item()]
    assert [ours.mlm_loss.item(), ours.sbo_loss.item()] == pytest.approx(expected, rel=1e-4)

    status, out, _ = run("fill", f"the {'[MASK] ' * 24} mill", "--model", tmp_path / name, "--top", 1)
    header, *rows = (line.split() for line in out.splitlines())
    best = [
        tokenizer.convert_ids_to_tokens((scores[:, 5:].argmax(1) + 5).tolist())
        for scores in (theirs.logits[0, 2:26], logits)
    ]
    assert (status, header) == (0, ["Mask", "MLM", "SBO"]) and [
        [row[column] for row in rows] for column in (1, 3)
    ] == best


@pytest.mark.parametrize("prefix", ["", "bert.", "decoder.bert."])
@pytest.mark.parametrize("norm", [("weight", "bias"), ("gamma", "beta")])
def test_any_spelling_of_the_keys_in_a_pickled_file_with_a_bare_config(tmp_path, prefix, norm):
    bert, ids = scrambled(BertModel(small_config())), torch.arange(20)[None]
    names = {"LayerNorm.weight": f"LayerNorm.{norm[0]}", "LayerNorm.bias": f"LayerNorm.{norm[1]}"}
    state = {prefix + re.sub("LayerNorm.*", lambda found: names[found[0]], k): v for k, v in bert.state_dict().items()}
    torch.save(state, tmp_path / "pytorch_model.bin")
    (tmp_path / "config.json").write_text(
        json.dumps({k: v for k, v in bert.config.to_dict().items() if k != "model_type"})
    )
    found = SpanBertForPreTraining.from_pretrained(tmp_path)(ids).last_hidden_state
    torch.testing.assert_close(found, bert(ids).last_hidden_state, atol=2e-5, rtol=1e-4)


def test_shards_in_half_precision_and_a_decoder_of_its_own(tmp_path, capsys):
    bert, ids = scrambled(BertForMaskedLM(small_config(tie_word_embeddings=False))).half(), torch.arange(20)[None]
    bert.save_pretrained(tmp_path, max_shard_size="10KB")
    found = SpanBertForPreTraining.from_pretrained(tmp_path)(ids).last_hidden_state
    torch.testing.assert_close(found, bert.float().bert(ids).last_hidden_state, atol=2e-5, rtol=1e-4)
    assert len(list(tmp_path.glob("*.safetensors"))) > 1 and "has no MLM head" in capsys.readouterr().err


def test_a_model_with_no_vocabulary_and_cased_bert_s_size_gets_that_tokenizer(tmp_path):
    small_config(vocab_size=28996).save_pretrained(tmp_path)
    tokenizer = from_hub(lambda _: load_model(tmp_path, None).tokenizer, "google-bert/bert-base-cased")
    assert tokenizer.tokenize("Paris Hotel") == ["Paris", "Hotel"]


def test_opening_a_model_runs_no_code(tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    small_config().save_pretrained(tmp_path)
    torch.save({"weight": Planted()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="pytorch_model.bin: .*could run code"):
        SpanBertForPreTraining.from_pretrained(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "changes, message",
    [({"num_hidden_layers": 1}, "more layers than its config"), ({"vocab_size": 9}, "has the shape")],
)
def test_weights_that_do_not_fit_their_config_are_refused(tmp_path, changes, message):
    BertModel(small_config()).save_pretrained(tmp_path)
    small_config(**changes).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=message):
        SpanBertForPreTraining.from_pretrained(tmp_path)


def test_quantised_weights_and_a_damaged_tokenizer_are_refused(tmp_path):
    bert = BertModel(small_config(vocab_size=28996))
    bert.config.save_pretrained(tmp_path)
    save_file({key: value.to(torch.int8) for key, value in bert.state_dict().items()}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="is quantised"):
        SpanBertForPreTraining.from_pretrained(tmp_path)
    (tmp_path / "tokenizer.json").write_text("{")
    with pytest.raises(InputError, match="cannot load a tokenizer"):
        load_model(tmp_path, None)


def test_a_model_that_the_hub_does_not_give_is_one_line(run, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    status, _, err = run("fill", "a [MASK]", "--model", "nobody/no-such-model")
    assert status == 2 and re.fullmatch(r"error: nobody/no-such-model: cannot load a model from the hub.*\n", err)


def test_fill_never_shows_an_untrained_head(run, tokenizer, small_model, train):
    scrambled(BertForMaskedLM(small_config())).save_pretrained("bert")
    SpanBertForPreTraining.from_pretrained("bert").save_pretrained("saved")  # Its SBO head is there, and untrained.
    for folder in ("bert", "saved"):
        tokenizer.save_pretrained(folder)
        status, out, err = run("fill", "the [MASK] mill", "--model", folder)
        assert (status, out.split("\n")[0].split()) == (0, ["Mask", "MLM"]) and "no trained SBO head" in err
    assert "no trained MLM or SBO head" in run("fill", "the [MASK] mill", "--model", small_model)[2]
    assert "the text has no [MASK]" in run("fill", "the mill", "--model", "bert")[2]
    train("runs/mine", steps=1)
    status, out, err = run("fill", "the [MASK] mill")
    assert (status, out.split("\n")[0].split()) == (0, ["Mask", "MLM", "SBO"]) and "Using runs/mine/model" in err


@pytest.mark.slow
def test_the_card_has_the_recipe_and_the_scores_and_follows_a_continued_run(train):
    for steps in (6, 8):
        folder = train(steps=steps, val_share=0.2)
        card = (folder / "model/README.md").read_text()
        assert (folder / "resolved-recipe.toml").read_text().partition("steps =")[
            2
        ] in card and "# data: 3,966 tokens" in card
        assert f"| `val_sbo_loss` | {metrics(folder)[-1]['val_sbo_loss']:.4g} |" in card


def test_the_card_gives_no_loss_for_a_head_that_was_not_trained(train):
    card = (train(steps=1, sbo=False) / "model/README.md").read_text()
    assert "| `mlm_loss` |" in card and "sbo_loss" not in card


def test_a_recipe_stays_inside_its_code_block(tmp_path):
    write_card(tmp_path, "", "", "", 'data = "```\n<b>"', {})
    assert '````toml\ndata = "```\n<b>"\n````' in (tmp_path / "README.md").read_text()
