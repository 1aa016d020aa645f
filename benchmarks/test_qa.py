"""Fine-tuning and prediction for QA, against Transformers with length-sorted batches."""

from functools import partial

import numpy as np
import pytest
import torch
from transformers import BertForQuestionAnswering

from benchmarks import corpora
from benchmarks.finetuning import contenders, padded_sequences
from benchmarks.ours import model_config
from benchmarks.peers import in_each
from spanbert_fast import QuestionAnswerer
from spanbert_fast.data.demo import demo_texts
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.formats.questions import GivenAnswer, Question
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.sequence import token_types
from spanbert_fast.tasks.qa.decoding import decode
from spanbert_fast.tasks.qa.encoding import WindowConfig, WindowCutter
from spanbert_fast.tasks.qa.head import QaNetwork
from spanbert_fast.tasks.qa.samples import QaSamples
from spanbert_fast.tasks.qa.targets import windows_and_targets


@pytest.fixture
def bert_config(device, small):
    return model_config("base" if device.type == "cuda" else "mini", small, attn_implementation="sdpa")


@pytest.fixture
def cutter():
    return WindowCutter(TextEncoder(corpora.tokenizer()), 384, WindowConfig())


def questions_of(number):
    """Real English, in passages whose lengths are spread as SQuAD's are: about 170 tokens a window."""
    words, random = " ".join(demo_texts()).split(), np.random.default_rng(0)
    questions = []
    for length in random.lognormal(np.log(95), 0.4, number).astype(int):
        first = random.integers(len(words) - 1000)
        passage, answer = " ".join(words[first + 9 : first + 9 + length]), words[first + 9]
        questions.append(
            Question("", " ".join(words[first : first + 9]), passage, (answer,), (GivenAnswer(answer, 0),))
        )
    return questions


def padded(windows, device):
    return padded_sequences([w.ids for w in windows], [token_types(w) for w in windows], device)


def test_finetuning(race, bert_config, cutter, device, dtype, peer_dtypes, compiled, small):
    size, steps = (32, 8) if device.type == "cuda" else (16, 3)
    if small:
        size, steps = 2, 2
    samples = QaSamples(*windows_and_targets(questions_of(200 * size), cutter), spec_of(bert_config), cutter, 0)

    def peer_batch(indices):
        starts, ends = samples.targets[indices].to(device).T
        return padded([samples.sequences[index] for index in indices], device) | {
            "start_positions": starts,
            "end_positions": ends,
        }

    network, peer, lengths = (
        QaNetwork(spec_of(bert_config)).to(device),
        BertForQuestionAnswering(bert_config),
        list(map(len, samples.sequences)),
    )
    case = f"QA: fine-tuning, {'base' if device.type == 'cuda' else 'mini'}, batch {size}"
    tokens, ours, peers = contenders(network, samples, lengths, peer, peer_batch, size, steps, dtype, compiled)
    race(case, tokens, ours, in_each(peer_dtypes, peers), rounds=5)


@pytest.mark.predicts
def test_prediction(race, bert_config, cutter, device, precision, peer_dtypes, compiled, small, tmp_path):
    """From texts to answers. The peer has our windows and decoding, and the better of two batch sizes."""
    count = 2048 if device.type == "cuda" else 128
    questions = questions_of(4 if small else count)
    peer = BertForQuestionAnswering(bert_config).to(device).eval()
    peer.save_pretrained(tmp_path)
    corpora.tokenizer().save_pretrained(tmp_path)
    answerer = QuestionAnswerer.from_pretrained(tmp_path, seq_len=384, precision=precision)

    @torch.inference_mode()
    def theirs(model, size, dtype):
        windows, logits = cutter(questions), {}
        by_length = sorted((window for its_windows in windows for window in its_windows), key=len)
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            for first in range(0, len(by_length), size):
                batch = by_length[first : first + size]
                output = model(**padded(batch, device))
                both = torch.stack([output.start_logits, output.end_logits], 2).float().cpu().numpy()
                logits |= {id(window): scores[: len(window)] for window, scores in zip(batch, both, strict=True)}
        return [
            decode(q.passage, its_windows, [logits[id(w)] for w in its_windows], 30)
            for q, its_windows in zip(questions, windows, strict=True)
        ]

    ours = partial(answerer, [question.text for question in questions], [question.passage for question in questions])
    models = {"eager": peer, "compiled": compiled(peer, dynamic=True)}
    sizes = (64, 256) if device.type == "cuda" else (4, 8)
    peers = {f"{name}, batch {size}": partial(theirs, model, size) for name, model in models.items() for size in sizes}
    tokens = sum(len(window) for its_windows in cutter(questions) for window in its_windows)
    race(
        f"QA: prediction, {'base' if device.type == 'cuda' else 'mini'}",
        tokens,
        ours,
        in_each(peer_dtypes, peers),
        rounds=5,
    )
