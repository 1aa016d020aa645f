"""Each family of encoders against Transformers, and through every command."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

import spanbert_fast as sf
from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.model import batch
from spanbert_fast.model.exchange import save_weights
from spanbert_fast.model.saved import read_model
from spanbert_fast.model.sequence import EncodedText
from spanbert_fast.ops.backend import Backends
from spanbert_fast.tasks.qa.head import QaNetwork
from tests.support import text
from tests.support.families import ALL, FUSED, UNFUSED, saved_model
from tests.support.needs import from_hub
from tests.support.runs import curve, flags, torchrun, weights
from tests.support.tasks import ROWS

TEXTS = ["the old mill", " ".join(text.STEMS[:10] * 3), "Paris Hotel and a slow river turns the stone"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_close(ours, theirs, name=""):
    assert (ours - theirs).abs().max() <= 1e-4 * theirs.abs().max().clamp(min=1e-2), name


def opened(head, folder, may_lack=()):
    model, report = getattr(transformers, f"AutoModel{head}").from_pretrained(folder, output_loading_info=True)
    assert not [key for key in report["missing_keys"] if not key.startswith(may_lack)]
    assert not head or not report["unexpected_keys"]
    return model


def inputs_for(model, tokenizer, *texts):
    inputs = dict(tokenizer(*texts, padding=True, return_tensors="pt"))
    if getattr(model.config, "type_vocab_size", 0) < 2:
        del inputs["token_type_ids"]
    return inputs


@pytest.mark.parametrize("backends", [Backends(), None], ids=["torch", "auto"])
@pytest.mark.parametrize("family", FUSED)
def test_states_loss_and_every_gradient_are_those_of_transformers(tokenizer, family, backends):
    theirs = saved_model(family, "ForMaskedLM", "start", tokenizer)
    ours, inputs = (
        sf.SpanBertForPreTraining.from_pretrained("start"),
        inputs_for(theirs, tokenizer, TEXTS, ["a river", "the", "a"]),
    )
    ours._network.backends, real = backends, inputs["attention_mask"].bool()
    assert_close(ours(**inputs).last_hidden_state[real], theirs.base_model(**inputs).last_hidden_state[real])
    labels = torch.full_like(inputs["input_ids"], -100)
    labels[:, [1, 2, 6]] = inputs["input_ids"][:, [2, 1, 6]]
    our_loss, their_loss = ours(**inputs, labels=labels).mlm_loss, theirs(**inputs, labels=labels).loss
    assert_close(our_loss, their_loss)
    (our_loss + their_loss).backward()
    # Saving the gradients gives them Transformers' names.
    gradients = {name: weight.grad for name, weight in ours._network.named_parameters() if "sbo" not in name}
    Path("gradients").mkdir()
    save_weights(gradients, ours._network.spec, Path("gradients"))
    found, expected = load_file("gradients/model.safetensors"), dict(theirs.named_parameters(remove_duplicate=False))
    assert len(found) == len(list(theirs.parameters()))
    for name, gradient in found.items():
        assert_close(gradient, expected[name].grad, name)


@pytest.mark.parametrize("has_padding", [False, True])
@pytest.mark.parametrize("family", ALL)
def test_fine_tuned_models_of_transformers_predict_as_they_are(tokenizer, monkeypatch, family, has_padding):
    monkeypatch.setattr(batch, "wants_few_shapes", lambda _: has_padding)
    theirs = saved_model(family, "ForSequenceClassification", "classifier", tokenizer, num_labels=3)
    results = sf.TextClassifier.from_pretrained("classifier", device="cpu", precision="fp32")(TEXTS, "a river")
    expected = theirs(**inputs_for(theirs, tokenizer, TEXTS, ["a river"] * 3)).logits.softmax(1)
    assert_close(torch.tensor([[result.probabilities[f"LABEL_{n}"] for n in range(3)] for result in results]), expected)

    theirs, saved = saved_model(family, "ForQuestionAnswering", "answerer", tokenizer), read_model("answerer")
    network = QaNetwork(saved.spec).eval()
    assert network.load_for_prediction(saved) == []
    sequences = [EncodedText(torch.tensor(ids).int().numpy(), len(ids), None) for ids in tokenizer(TEXTS).input_ids]
    output = theirs(**inputs_for(theirs, tokenizer, TEXTS))
    for number, logits in enumerate(TorchRuntime(network, torch.float32).logits(sequences)):
        expected = torch.stack([output.start_logits[number], output.end_logits[number]], 1)
        assert_close(torch.from_numpy(logits), expected[: len(logits)])
    with pytest.raises(sf.InputError, match="has no classification head"):
        sf.TextClassifier.from_pretrained("answerer")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["roberta", "distilbert", "electra-small", "modernbert", "modern-tiny"])
def test_pre_training_goes_on_and_opens_in_transformers(tokenizer, tokenizer_folder, train, corpus_file, family):
    start = {"model": family, "tokenizer": tokenizer_folder}
    if family in FUSED:
        saved_model(family, "ForMaskedLM", "start", tokenizer)
        start = {"model": "start"}
    folder = train(steps=2, dropout=0.1, **start)
    assert train(steps=4, dropout=0.1, **start) == folder and len(curve(folder, ["sbo_loss"])) == 4
    theirs = opened("ForMaskedLM", folder / "model")
    assert theirs.config.architectures == [type(theirs).__name__]
    inputs = transformers.AutoTokenizer.from_pretrained(folder / "model")("the [MASK] mill", return_tensors="pt")
    chances = theirs(inputs.input_ids).logits[0, 2].softmax(0)
    guesses = sf.fill("the [MASK] mill", folder / "model")
    assert guesses.keys() == {"MLM", "SBO"}
    for token, chance in guesses["MLM"][0].items():
        assert chance == pytest.approx(chances[tokenizer.convert_tokens_to_ids(token)].item(), rel=1e-4)
    assert sf.evaluate(folder / "model", corpus_file, seq_len=24, val_rows=4)["sbo_loss"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("family", ["roberta", "distilbert", "electra-small", "modernbert", *UNFUSED])
def test_every_task_is_fine_tuned_and_opens_in_transformers(tokenizer, capsys, family):
    saved_model(family, "ForMaskedLM", "start", tokenizer)
    for task, rows in ROWS.items():
        settings = {"train": rows, "dev": rows, "epochs": 2, "batch_size": 2, "lr": 1e-2, "precision": "fp32"}
        model = sf.finetune(task, model="start", out=task, **settings | ({"head_width": 8} if task == "coref" else {}))
        assert capsys.readouterr().err.count("is not fused") == (family in UNFUSED)
        assert len(sf.predict(task, model, rows)) == len(rows)
        capsys.readouterr()
        opened({"qa": "ForQuestionAnswering", "glue": "ForSequenceClassification"}.get(task, ""), model, ("pooler.",))
    theirs = opened("ForSequenceClassification", "glue/model")
    results = sf.TextClassifier.from_pretrained("glue/model", device="cpu", precision="fp32", seq_len=64)(TEXTS)
    expected = theirs(**inputs_for(theirs, tokenizer, TEXTS)).logits.softmax(1)
    assert_close(torch.tensor([[result.probabilities[label] for label in "ab"] for result in results]), expected)
    # Another task's head is never taken for this one's, whatever its name.
    sf.finetune("qa", model="glue/model", train=ROWS["qa"], epochs=1, out="again")
    assert "starts untrained" in capsys.readouterr().err


@pytest.mark.slow
def test_an_unfused_encoder_on_two_ranks_follows_one(tokenizer, tmp_path):
    saved_model("mpnet", "", "start", tokenizer)  # With a pooler that nothing reads.
    data = text.write_rows(tmp_path / "rows.jsonl", ROWS["relation"])
    settings = {"model": tmp_path / "start", "train": data, "dev": data, "epochs": 2, "batch_size": 2, "lr": 1e-3,
                "dropout": 0.0, "precision": "fp32", "log_every": 1}  # fmt: skip
    done = torchrun(
        2, "spanbert_fast", "finetune", "relation", *flags(settings | {"out": tmp_path / "two"}), script="-m"
    )
    assert done.returncode == 0, done.stderr
    sf.finetune("relation", **settings, out="one")
    assert curve(tmp_path / "two", ["loss"]) == pytest.approx(curve(tmp_path / "one", ["loss"]), rel=1e-3)
    assert weights(tmp_path / "two").keys() == weights(tmp_path / "one").keys()


def test_what_cannot_be_done_is_refused_by_name(tokenizer, train):
    saved_model("mpnet", "ForMaskedLM", "mpnet", tokenizer)
    with pytest.raises(sf.InputError, match="'mpnet' model can be fine-tuned, but has no pre-training heads"):
        train(model="mpnet")
    saved_model("electra", "ForMaskedLM", "electra", tokenizer)
    with pytest.raises(sf.InputError, match="--nsp is BERT's objective"):
        train(model="electra", nsp=True)
    saved_model("roberta", "ForMaskedLM", "roberta", tokenizer)
    with pytest.raises(sf.InputError, match="--seq-len 66 is past the 65 positions"):
        train(model="roberta", seq_len=66)
    for model_type, cause in [
        ("gpt2", "not a text encoder"),
        ("t5", "not a text encoder"),
        ("vit", "not a text encoder"),
        ("theirs", "own code is never run"),
    ]:
        Path("roberta/config.json").write_text(json.dumps({"model_type": model_type}))
        with pytest.raises(sf.InputError, match=cause):
            train(model="roberta")


@pytest.mark.slow
def test_a_modern_size_takes_sequences_past_512_tokens(train, tokenizer_folder, tmp_path):
    (tmp_path / "long.txt").write_text(" ".join(text.documents(200)))
    folder = train(
        model="modern-tiny", tokenizer=tokenizer_folder, data="long.txt", seq_len=1500, batch_size=2, steps=2
    )
    assert max(curve(folder, ["mlm_loss"])) < 4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["distilbert/distilroberta-base", "answerdotai/ModernBERT-base"])
def test_a_published_encoder_gives_transformers_states(name):
    theirs, saved = from_hub(transformers.AutoModel.from_pretrained, name), read_model(name)
    network = QaNetwork(saved.spec).load_for_training(saved).eval()
    passage = "The mill at Harrow Bend was built in 1821 from grey river stone. " * 12  # Past ModernBERT's window.
    inputs = transformers.AutoTokenizer.from_pretrained(name)([passage, "Who?"], padding=True, return_tensors="pt")
    real = inputs.attention_mask.bool()
    with torch.no_grad():
        ours = network.encoder(batch.pack_tokens(inputs.input_ids, real, None), None, network.chosen_backends())
        assert_close(ours, theirs(**inputs).last_hidden_state[real])


def test_an_unfused_model_is_not_padded_past_its_positions(tokenizer, monkeypatch):
    monkeypatch.setattr(batch, "wants_few_shapes", lambda _: True)
    theirs, passage = saved_model("albert", "ForSequenceClassification", "model", tokenizer), "mill " * 64
    result = sf.TextClassifier.from_pretrained("model", device="cpu", precision="fp32")(passage)
    expected = theirs(**inputs_for(theirs, tokenizer, [passage])).logits.softmax(1)[0, 0].item()
    assert result.probabilities["LABEL_0"] == pytest.approx(expected, rel=1e-4)


def test_the_first_deberta_runs_in_bf16_with_a_tokenizer_that_cannot_mask(tokenizer, monkeypatch):
    monkeypatch.setitem(ALL, "deberta", ("deberta", ALL["mpnet"][1] | {"pooler_hidden_size": 32}))
    bare = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer.backend_tokenizer, pad_token="[PAD]")
    theirs = saved_model("deberta", "ForSequenceClassification", "model", bare)
    result = sf.TextClassifier.from_pretrained("model", device="cpu", precision="bf16")("the mill", "a river")
    expected = theirs(**bare("the mill", "a river", return_tensors="pt")).logits.softmax(1)[0, 0].item()
    assert result.probabilities["LABEL_0"] == pytest.approx(expected, rel=1e-4)


def test_modernbert_ignores_the_setting_for_bert_s_positions(tokenizer):
    saved_model("modernbert", "", "model", tokenizer, position_embedding_type="sans_pos")
    assert read_model("model").spec.is_fused
