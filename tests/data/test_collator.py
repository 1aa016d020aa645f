import re

import pytest
import torch
from torch.utils.data import DataLoader
from transformers import BertForMaskedLM

from spanbert_fast import SpanBertForPreTraining, SpanMaskingCollator
from tests.support import text
from tests.support.models import small_config
from tests.support.runs import ROOT
from tests.support.text import PAD, WORD_IDS


@pytest.mark.slow
def test_the_documented_example_trains_under_trainer(small_model, tokenizer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    [example] = [block.replace("max_length=512", "max_length=64") for block in blocks if "Trainer(" in block]
    network = SpanBertForPreTraining.from_pretrained(small_model).train()
    names = {"texts": text.documents(200), "tokenizer": tokenizer, "network": network}
    exec(example.replace("workers=2", "workers=2, learning_rate=5e-3, logging_steps=10"), names)
    losses = [entry["loss"] for entry in names["trainer"].state.log_history if "loss" in entry]
    assert losses[-1] < losses[0] - 0.3 and names["trainer"].args.dataloader_num_workers == 2
    assert names["trainer"].evaluate(names["data"])["eval_loss"] < losses[0]
    before, after = (SpanBertForPreTraining.from_pretrained(name).state_dict() for name in (small_model, "my-model"))
    assert not any(torch.equal(before[name], after[name]) for name in before if "sbo_head" in name)


def test_plain_bert_gets_span_masking_and_the_same_mlm_loss(tokenizer, small_model):
    examples = [tokenizer(document, truncation=True, max_length=50) for document in text.documents(12)]
    batch = SpanMaskingCollator(tokenizer, pad_to_multiple_of=8)(examples)
    ids = tokenizer.pad(examples, pad_to_multiple_of=8, return_tensors="pt")
    chosen = batch["labels"] != -100
    assert torch.equal(torch.where(chosen, batch["labels"], batch["input_ids"]), ids["input_ids"])
    assert torch.equal(batch["attention_mask"], ids["attention_mask"]) and (chosen[:, 1:] & chosen[:, :-1]).any()
    ours = SpanBertForPreTraining.from_pretrained(small_model)(**batch).mlm_loss.item()
    assert BertForMaskedLM.from_pretrained(small_model)(**batch).loss.item() == pytest.approx(ours, abs=1e-4)


def test_sequences_with_no_special_tokens_or_with_their_own_padding_keep_their_boundaries(tokenizer):
    padded = {"input_ids": [WORD_IDS[0]] * 20, "attention_mask": [0] * 5 + [1] * 10 + [0] * 5}
    batch = SpanMaskingCollator(tokenizer, mask_rate=0.4)([torch.tensor(WORD_IDS), padded, [PAD]] * 100)
    chosen = batch["labels"] != -100
    assert set(chosen[0::3].nonzero()[:, 1].tolist()) == set(range(1, 13))
    assert set(chosen[1::3].nonzero()[:, 1].tolist()) == set(range(6, 14))
    assert SpanBertForPreTraining(small_config())(**batch).loss.isfinite()


def test_masks_differ_by_worker_batch_and_epoch_and_follow_the_seed(tokenizer):
    loader = DataLoader([tokenizer("mill " * 400)] * 8, 2, num_workers=2, collate_fn=SpanMaskingCollator(tokenizer))

    def two_epochs():
        torch.manual_seed(0)
        return [tuple(sequence) for _ in range(2) for batch in loader for sequence in batch["labels"].tolist()]

    masks = two_epochs()
    assert len(set(masks)) == 16 and masks == two_epochs()
