"""A model gets the ids and token types from us that it would get from its tokenizer."""

import json
from functools import cache

import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, BertForSequenceClassification, PreTrainedTokenizerFast

from spanbert_fast import TextClassifier, finetune
from spanbert_fast.data.demo import demo_texts
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.formats.labelled_texts import Texts
from spanbert_fast.formats.pairs import pair_document
from spanbert_fast.formats.questions import GivenAnswer, Question
from spanbert_fast.model.sequence import token_types
from spanbert_fast.tasks.classification.encoding import TextsEncoder
from spanbert_fast.tasks.qa.decoding import decode
from spanbert_fast.tasks.qa.encoding import WindowConfig, WindowCutter
from spanbert_fast.tasks.qa.targets import windows_and_targets
from spanbert_fast.tasks.relation.pair_encoding import RelationEncoder, marker_names
from tests.support.models import scrambled, small_config
from tests.support.needs import from_hub
from tests.support.tasks import ROWS

SENTENCE = "The  miller's café (from 1821 on) stands in the valley, by the river."


@cache
def byte_level():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=["<s>", "<pad>", "</s>", "<mask>"], show_progress=False,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    )  # fmt: skip
    backend.train_from_iterator([demo_texts()[0][:5000], SENTENCE * 9], trainer)
    backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    roles = {"cls_token": "<s>", "sep_token": "</s>", "pad_token": "<pad>", "mask_token": "<mask>"}
    return PreTrainedTokenizerFast(tokenizer_object=backend, **roles)


@pytest.fixture(
    scope="module",
    params=["byte-level", "google-bert/bert-base-cased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base",
            "answerdotai/ModernBERT-base", "sentence-transformers/all-mpnet-base-v2"],
)  # fmt: skip
def both(request):
    """Transformers' tokenizer, and our encoder."""
    theirs = byte_level() if request.param == "byte-level" else from_hub(AutoTokenizer.from_pretrained, request.param)
    return theirs, TextEncoder(theirs)


def assert_same(sequence, expected):
    assert sequence.ids.tolist() == expected["input_ids"]
    assert token_types(sequence).tolist() == expected.get("token_type_ids", [0] * len(sequence))


@pytest.mark.parametrize("length", [9, 12, 99])
def test_texts_and_pairs(both, length):
    for texts in [(SENTENCE,), (SENTENCE, "Who?"), ("Who?", SENTENCE), (SENTENCE, SENTENCE)]:
        [sequence] = TextsEncoder(both[1], length).sequences([Texts("", texts)])
        assert_same(sequence, both[0](*texts, truncation=True, max_length=length))


@pytest.mark.parametrize("answer", ["The", "miller's café", "1821", "river"])
def test_windows_and_their_answers(both, answer):
    question = Question("1", "Who?", SENTENCE, (answer,), (GivenAnswer(answer, SENTENCE.index(answer)),))
    [window], _ = windows_and_targets([question], WindowCutter(both[1], 99, WindowConfig()))
    assert_same(window, both[0]("Who?", SENTENCE))
    windows, targets = windows_and_targets([question], WindowCutter(both[1], 22, WindowConfig(window_step=2)))
    assert_same(windows[0], both[0]("Who?", SENTENCE, truncation="only_second", max_length=22))
    logits = [
        9.0 * (torch.arange(len(w))[:, None] == torch.tensor(t)).numpy() for w, t in zip(windows, targets, strict=True)
    ]
    assert decode(SENTENCE, windows, logits, 30).spans[0].text == answer


@pytest.mark.parametrize(
    "subject, other", [("café", "valley"), ("The", "river"), ("miller's café", "1821"), ("mill", "valley")]
)
def test_markers_stand_around_their_entities_and_change_no_other_id(both, subject, other):
    theirs, encoder = both
    spans = [[SENTENCE.index(words), SENTENCE.index(words) + len(words)] for words in (subject, other)]
    relations = [pair_document("", SENTENCE, [(*span, None) for span in spans], None, "")]
    markers = {name: -number for number, name in enumerate(marker_names("markers", relations), start=1)}
    [sequence] = RelationEncoder(encoder, 99, "markers", markers).sequences(relations)
    ids = sequence.ids.tolist()
    for words, opening, closing in ((subject, -1, -2), (other, -3, -4)):
        inside = theirs.convert_ids_to_tokens(ids[ids.index(opening) + 1 : ids.index(closing)])
        assert inside in (theirs.tokenize(words), theirs.tokenize(f" {words}"))
    assert [ids[index] for index in sequence.selected] == [-1, -3]
    if subject != "mill":  # That one cuts a word, and may cut a token.
        assert [token for token in ids if token >= 0] == theirs(SENTENCE).input_ids


def test_a_model_fine_tuned_on_bert_s_layout_keeps_it_even_when_it_is_trained_further(tmp_path):
    tokenizer, labels = byte_level(), {"id2label": {0: "a", 1: "b"}, "vocab_size": len(byte_level())}
    first, second = (tokenizer(text, add_special_tokens=False).input_ids for text in ("the mill", "a river"))
    old_ids, old_types = [0, *first, 2, *second, 2], [0] * (len(first) + 2) + [1] * (len(second) + 1)
    layouts = {
        "released": ({"name": "glue"}, {"input_ids": [old_ids], "token_type_ids": [old_types]}),
        "foreign": ({}, {"input_ids": [tokenizer("the mill", "a river").input_ids]}),
    }
    for name, (settings, inputs) in layouts.items():
        theirs = scrambled(BertForSequenceClassification(small_config(**labels, spanbert_fast_task=settings))).eval()
        for part in (theirs, tokenizer):
            part.save_pretrained(tmp_path / name)
        result = TextClassifier.from_pretrained(tmp_path / name, device="cpu", precision="fp32")("the mill", "a river")
        expected = theirs(**{key: torch.tensor(value) for key, value in inputs.items()}).logits.softmax(1)[0, 0]
        assert result.probabilities["a"] == pytest.approx(expected.item(), rel=1e-4)
        model = finetune("classify", model=tmp_path / name, train=ROWS["glue"], epochs=1, out=tmp_path / f"{name}-run")
        saved = json.loads((model / "config.json").read_text())["spanbert_fast_task"]
        assert saved["input_format"] == (1 if settings else 2)
