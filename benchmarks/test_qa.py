"""Fine-tuning and prediction for QA, against Transformers with length-sorted batches."""

from functools import partial
from itertools import count

import numpy as np
import pytest
import torch
from transformers import BertForQuestionAnswering

from benchmarks import corpora
from benchmarks.ours import model_config
from spanbert_fast import QuestionAnswerer
from spanbert_fast.data.demo import demo_texts
from spanbert_fast.tasks.qa.config import WindowConfig
from spanbert_fast.tasks.qa.decoding import decode
from spanbert_fast.tasks.qa.network import QaNetwork
from spanbert_fast.tasks.qa.reading import Mark, Question
from spanbert_fast.tasks.qa.samples import QaSamples
from spanbert_fast.tasks.qa.windows import WindowCutter
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.optimizer import Optimizer, Schedule
from spanbert_fast.training.passes import autocast
from spanbert_fast.training.step import Stepper
from spanbert_fast.training.world import DTYPES, World, choose_precision


@pytest.fixture
def bert(device, small):
    return model_config("base" if device.type == "cuda" else "mini", small, attn_implementation="sdpa")


@pytest.fixture
def cutter():
    return WindowCutter(corpora.tokenizer(), 384, WindowConfig())


def questions_of(number):
    """Real English, in passages whose lengths are spread as SQuAD's are: about 170 pieces a row."""
    words, random = " ".join(demo_texts()).split(), np.random.default_rng(0)
    questions = []
    for length in random.lognormal(np.log(95), 0.4, number).astype(int):
        first = random.integers(len(words) - 1000)
        passage, answer = " ".join(words[first + 9 : first + 9 + length]), words[first + 9]
        questions.append(Question("", " ".join(words[first : first + 9]), passage, (answer,), (Mark(answer, 0),)))
    return questions


def padded(windows, device):
    def tensor(rows):
        return torch.nn.utils.rnn.pad_sequence([torch.from_numpy(row).long() for row in rows], True).to(device)

    ids, types = tensor([w.ids() for w in windows]), tensor([w.types() for w in windows])
    return {"input_ids": ids, "token_type_ids": types, "attention_mask": tensor([np.ones(len(w)) for w in windows])}


def test_finetuning(race, bert, cutter, device, dtype, small):
    """Each call trains on the same rows: ours shuffled, and the peer's sorted and ready on the device."""
    size, steps = (2, 2) if small else (32, 8) if device.type == "cuda" else (16, 3)
    samples, world = QaSamples(questions_of(200 * size), cutter, bert), World(0, 1, device)
    by_length = np.argsort([len(window) for window in samples.windows])
    firsts = ((np.arange(steps) + 0.5) / steps * len(samples)).astype(int)
    sorted_batches = np.array([by_length[first : first + size] for first in firsts])
    shuffled = np.random.default_rng(0).permutation(sorted_batches.ravel()).reshape(steps, size)

    network, config, numbers = QaNetwork(bert).to(device), TrainingConfig(), count(1)
    stepper = Stepper(network, Optimizer(network, config, Schedule(2e-5, 1, 10**6), world, dtype), world, dtype, config)

    def ours():
        for rows in shuffled:
            stepper(next(numbers), [samples.micro_batch(rows, device)])

    peer, batches = BertForQuestionAnswering(bert).to(device).train(), []
    adamw, scaler = (
        torch.optim.AdamW(peer.parameters(), 2e-5, fused=True),
        torch.GradScaler(enabled=dtype == torch.float16),
    )
    for rows in sorted_batches:
        starts, ends = torch.tensor([samples.targets[row] for row in rows], device=device).T
        batches.append(
            padded([samples.windows[row] for row in rows], device) | {"start_positions": starts, "end_positions": ends}
        )

    def theirs():
        for batch in batches:
            with autocast(device, dtype):
                loss = peer(**batch).loss
            scaler.scale(loss).backward()
            scaler.unscale_(adamw)
            torch.nn.utils.clip_grad_norm_(peer.parameters(), 1.0)
            scaler.step(adamw)
            scaler.update()
            adamw.zero_grad()

    tokens = sum(len(samples.windows[row]) for row in shuffled.flat)
    race(
        f"QA: fine-tuning, {'base' if device.type == 'cuda' else 'mini'}, batch {size}",
        tokens,
        ours,
        {"Transformers, sorted": theirs},
        rounds=3,
    )


def test_prediction(race, bert, cutter, device, small, tmp_path):
    """From texts to answers. The peer has our windows and decoding, and the better of two batch sizes."""
    questions = questions_of(4 if small else 2048 if device.type == "cuda" else 128)
    peer = BertForQuestionAnswering(bert).to(device).eval()
    peer.save_pretrained(tmp_path)
    corpora.tokenizer().save_pretrained(tmp_path)
    answerer = QuestionAnswerer.from_pretrained(tmp_path, seq_len=384)

    @torch.inference_mode()
    def theirs(size):
        windows, logits = cutter(questions), {}
        by_length = sorted((window for own in windows for window in own), key=len)
        with torch.autocast(device.type, DTYPES[choose_precision("auto", device)], enabled=device.type == "cuda"):
            for first in range(0, len(by_length), size):
                output = peer(**padded(batch := by_length[first : first + size], device))
                both = torch.stack([output.start_logits, output.end_logits], 2).float().cpu().numpy()
                logits |= {id(window): own[: len(window)] for window, own in zip(batch, both, strict=True)}
        return [
            decode(q.passage, own, [logits[id(w)] for w in own], 30) for q, own in zip(questions, windows, strict=True)
        ]

    ours = partial(answerer, [question.text for question in questions], [question.passage for question in questions])
    peers = {
        f"Transformers, sorted, batch {size}": partial(theirs, size)
        for size in ((64, 256) if device.type == "cuda" else (4, 8))
    }
    tokens = sum(len(window) for own in cutter(questions) for window in own)
    race(f"QA: prediction, {'base' if device.type == 'cuda' else 'mini'}", tokens, ours, peers, rounds=3)
