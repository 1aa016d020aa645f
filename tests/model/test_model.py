"""The model against Transformers' encoder and a float64 transcription of the paper's formulas."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from transformers import BertForMaskedLM, BertModel

from spanbert_fast import SpanBertForPreTraining
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.model.batch import from_arrays
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.heads import SboHead
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.ops.backend import Backends, fused
from spanbert_fast.ops.sbo_head import Spans
from tests.support import text
from tests.support.models import scrambled, small_config
from tests.support.stores import store_of

SPANS = [(0, 1, 2), (0, 4, 4), (0, 10, 48), (2, 1, 1)]  # Beside [CLS], sharing a boundary, 39 long, beside [SEP].


@pytest.fixture(params=["torch", "triton", "cpp"])
def backend(request):
    if request.param == "triton":
        request.getfixturevalue("triton")
    return request.param


@pytest.fixture
def device(backend, device):
    return torch.device("cpu") if backend == "cpp" else device


@pytest.fixture
def backends(backend, device):
    chosen = Backends() if backend == "torch" else fused(backend)
    is_old_gpu = device.type == "cuda" and torch.cuda.get_device_capability() < (8, 0)
    return replace(chosen, attention="torch") if is_old_gpu else chosen


@pytest.fixture
def model():
    return scrambled(SpanBertForPreTraining(small_config()))


@pytest.fixture
def inputs():
    generator = torch.Generator().manual_seed(0)
    ids, originals = torch.randint(5, len(text.PIECES), (2, 3, 50), generator=generator)
    labels = torch.full_like(ids, -100)
    for sequence, first, last in SPANS:
        labels[sequence, first : last + 1] = originals[sequence, first : last + 1]
    mask = (torch.arange(50) < torch.tensor([50, 17, 3])[:, None]).long()
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": originals % 2, "labels": labels}


def on(device, inputs, without=None):
    return {name: tensor.to(device) for name, tensor in inputs.items() if name != without}


@pytest.mark.slow
def test_the_encoder_matches_transformers(model, inputs, backends, device, tmp_path):
    inputs["attention_mask"][1] = inputs["attention_mask"][1].flip(0)  # Padding on the left too.
    model.save_pretrained(tmp_path)
    expected = BertModel.from_pretrained(tmp_path)(**on("cpu", inputs, without="labels")).last_hidden_state
    model._network.backends = backends
    found = model.to(device)(**on(device, inputs, without="labels")).last_hidden_state
    torch.testing.assert_close(found.cpu(), expected * inputs["attention_mask"][..., None], atol=2e-5, rtol=1e-4)


def paper_losses(bert, sbo, inputs):
    """Both losses, one target at a time, with Transformers' encoder and MLM head."""

    def stage(x, linear, norm):
        x = sbo[f"sbo_head.{linear}.weight"] @ x + sbo[f"sbo_head.{linear}.bias"]
        x = x * (1 + torch.erf(x / 2**0.5)) / 2
        x = (x - x.mean()) / (x.var(correction=0) + 1e-12).sqrt()
        return x * sbo[f"sbo_head.{norm}.weight"] + sbo[f"sbo_head.{norm}.bias"]

    output = bert(**inputs, output_hidden_states=True)
    x, losses = output.hidden_states[-1], []
    for sequence, s, e in SPANS:
        for i in range(s, e + 1):
            joined = torch.cat(
                [x[sequence, s - 1], x[sequence, e + 1], sbo["sbo_head.positions.weight"][min(i - s, 31)]]
            )
            y = stage(stage(joined, "first", "first_norm"), "second", "second_norm")
            logits = bert.get_input_embeddings().weight @ y + sbo["sbo_head.bias"]
            losses.append(-logits.log_softmax(0)[inputs["labels"][sequence, i]])
    return output.loss, torch.stack(losses).mean()


@pytest.mark.slow
def test_losses_and_every_gradient_match_the_formulas_in_float64(model, inputs, backends, device, tmp_path):
    model.save_pretrained(tmp_path)
    bert = BertForMaskedLM.from_pretrained(tmp_path, dtype=torch.float64)
    sbo = {name: w.double().requires_grad_() for name, w in load_file(tmp_path / "span_boundary.safetensors").items()}
    mlm_loss, sbo_loss = paper_losses(bert, sbo, inputs)
    (mlm_loss + sbo_loss).backward()

    model._network.backends = backends
    output = model.to(device)(**on(device, inputs))
    output.loss.backward()
    assert [output.mlm_loss.item(), output.sbo_loss.item()] == pytest.approx([mlm_loss.item(), sbo_loss.item()], 1e-5)
    # Saving the gradients as if they were weights gives them Transformers' names.
    for parameter in model.parameters():
        parameter.data = parameter.grad
    model.save_pretrained(tmp_path / "gradients")
    found = {name: g for file in (tmp_path / "gradients").glob("*.safetensors") for name, g in load_file(file).items()}
    expected = {name: weight.grad.float() for name, weight in [*bert.named_parameters(), *sbo.items()]}
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-3)


def test_sbo_reads_both_boundaries_and_the_offset_and_nothing_inside_the_span(backends, device):
    head = scrambled(SboHead(spec_of(small_config()))).to(device)
    fields = ([2], [6], [0, 3], [0, 0, 0], [0, 1, 2])  # One span, over states 3 to 5.
    spans = Spans(*(torch.tensor(values, dtype=torch.int32, device=device) for values in fields))
    states = torch.randn(9, 32, device=device)

    def changed_targets(tensor, row):
        before, old = head(states, spans, backends), tensor[row].clone()
        tensor.data[row] += 1
        after = head(states, spans, backends)
        tensor.data[row] = old
        return (after != before).any(1).nonzero().flatten().tolist()

    assert [changed_targets(states, row) for row in range(9)] == [[], [], [0, 1, 2], [], [], [], [0, 1, 2], [], []]
    assert [changed_targets(head.positions.weight, row) for row in range(4)] == [[0], [1], [2], []]
    swapped = states[[0, 1, 6, 3, 4, 5, 2, 7, 8]]
    assert not torch.allclose(head(swapped, spans, backends), head(states, spans, backends))


def test_a_short_sequence_gives_the_same_alone_and_beside_a_long_one(model, inputs):
    together = model(inputs["input_ids"], inputs["attention_mask"]).last_hidden_state
    torch.testing.assert_close(model(inputs["input_ids"][1:2, :17]).last_hidden_state[0], together[1, :17])


def test_no_target_gives_zero_loss_and_still_a_gradient_for_every_weight(model, inputs, backends, device):
    model._network.backends = backends
    inputs["labels"][:] = -100
    inputs["attention_mask"][2] = 0
    loss = model.to(device)(**on(device, inputs)).loss
    loss.backward()
    assert loss == 0 and all((parameter.grad == 0).all() for parameter in model.parameters())


@pytest.mark.slow
def test_filler_weighs_nothing(tokenizer, backends, device, tmp_path):
    corpus = Corpus([store_of(text.documents(10), tokenizer, tmp_path)], tokenizer, 30, seed=0)
    network = scrambled(PreTrainingNetwork(spec_of(small_config()))).to(device)
    network.backends = backends
    results = []
    for multiples in (None, corpus.multiples(3)):
        batch = from_arrays(corpus.batch(0, 3, multiples), device, multiples and multiples[:2])
        assert [packed.tokens > packed.offsets[-1] for packed in (batch.tokens.sequences, batch.queries.sequences)] == [
            bool(multiples)
        ] * 2
        losses = network(batch)
        results.append([losses, *torch.autograd.grad(losses.sum(), list(network.parameters()))])
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["hidden_dropout_prob", "attention_probs_dropout_prob"])
def test_dropout_acts_in_training_only(inputs, backends, device, setting):
    model = scrambled(SpanBertForPreTraining(small_config(**{setting: 0.1}))).to(device)
    model._network.backends = backends
    inputs = on(device, {name: tensor[2:] for name, tensor in inputs.items()})
    assert model(**inputs).loss != model(**inputs).loss
    assert model.eval()(**inputs).loss == model(**inputs).loss


def test_initial_weights_are_bert_s():
    for name, weight in PreTrainingNetwork(spec_of(small_config(hidden_size=256))).named_parameters():
        if weight.ndim == 2:
            assert weight.std().item() == pytest.approx(0.02, rel=0.2), name
        else:
            assert (weight == name.endswith("norm.weight")).all(), name


@pytest.mark.parametrize(
    "name, index, value, message",
    [
        ("labels", (1, 0), 7, "sequence 1: a labelled span has no token before or after it"),
        ("labels", (1, 16), 7, "sequence 1: a labelled span has no token before or after it"),
        ("labels", (0, 1), 999, "the id 999 is outside the vocabulary"),
        ("token_type_ids", (0, 1), 2, "token_type_ids must be from 0 to 1"),
        ("input_ids", (0, 1), -1, "the id -1 is outside the vocabulary"),
    ],
)
def test_bad_tensors_are_named(model, inputs, name, index, value, message):
    inputs[name][index] = value
    with pytest.raises(ValueError, match=message):
        model(**inputs)


@pytest.mark.parametrize("layers", [0, 2])
def test_under_torch_compile_the_gradients_stay_the_same(layers):
    model = scrambled(SpanBertForPreTraining(small_config(num_hidden_layers=layers))).train()
    ids = torch.randint(5, 20, (2, 12), generator=torch.Generator().manual_seed(0))
    labels = ids.where((torch.arange(12) % 5 == 2), -100)
    eager, compiled = (
        torch.autograd.grad(variant(ids, labels=labels).loss, list(model.parameters()))
        for variant in (model, torch.compile(model, backend="aot_eager"))
    )
    torch.testing.assert_close(compiled, eager)
