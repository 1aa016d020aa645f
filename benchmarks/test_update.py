"""Our AdamW against PyTorch's fused one: alone, and in a step of fine-tuning on short sentences."""

from itertools import count
from unittest.mock import patch

import numpy as np
import pytest
import torch

from benchmarks.ours import model_config, our_stepper
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.model.sequence import EncodedText
from spanbert_fast.tasks.classification.decoding import Output
from spanbert_fast.tasks.classification.head import ClassifierNetwork
from spanbert_fast.tasks.training import SequenceSamples
from spanbert_fast.training import adamw
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.world import World

ON_GPU = torch.cuda.is_available()


def test_update(race, device, dtype, small):
    """With the gradient's norm, and the weights' 16-bit copies."""
    size = "base" if ON_GPU else "mini"

    def update(optimizer):
        network = PreTrainingNetwork(spec_of(model_config(size, small))).to(device)
        stepper = our_stepper(network, TrainingConfig(optimizer=optimizer), World(0, 1, device), dtype)
        gradients = {weight: torch.randn_like(weight) for weight in network.parameters()}

        def run():
            for weight, gradient in gradients.items():
                weight.grad = gradient
            stepper.update()

        return run

    race(f"update: {size}", None, update("auto"), {"PyTorch": update("torch")}, rounds=5, calls=4, is_op=True)


@pytest.mark.parametrize("step", [1, 2000])
def test_fine_tuning_on_short_sentences(race, device, dtype, small, step):
    """MiniLM's shape, on 8 sentences of about 25 tokens that follow Zipf's law. None is seen twice."""
    sizes = {"num_hidden_layers": 6, "hidden_size": 384, "num_attention_heads": 12, "intermediate_size": 1536}
    config = model_config("tiny", small)
    config.update({} if small else sizes | {"vocab_size": 30522})
    spec, random = spec_of(config), np.random.default_rng(0)
    shares = 1 / np.arange(1, spec.vocab_size + 1)
    lengths = random.lognormal(np.log(23), 0.4, 8 * (step + 100)).astype(int).clip(5, 128)
    ids = random.choice(spec.vocab_size, lengths.sum(), p=shares / shares.sum()).astype(np.int32)
    sequences = [EncodedText(part, len(part)) for part in np.split(ids, lengths.cumsum()[:-1])]
    samples = SequenceSamples(sequences, random.integers(2, size=len(sequences)).tolist(), spec)

    def steps(optimizer):
        network, numbers = ClassifierNetwork(spec, Output(["0", "1"])).to(device), count(step)
        stepper = our_stepper(network, TrainingConfig(optimizer=optimizer), World(0, 1, device), dtype)
        state = stepper.optimizer.state()
        mean, square = (state[f"{name}.encoder.embeddings.pieces.weight"] for name in adamw.MOMENTS)
        for moment, values in zip((mean, square), moments_after(sequences[: 8 * (step - 1)], len(mean)), strict=True):
            moment.copy_(values[:, None].expand_as(moment))
        return lambda: stepper(
            number := next(numbers), [samples.micro_batch(range(8 * number, 8 * number + 8), device)]
        )

    with patch.object(adamw, "_STEPS_BETWEEN_FLUSHES", 10**9):  # The peer is PyTorch's AdamW as it comes.
        peers = {"with PyTorch's AdamW": steps("torch")}
        race(f"fine-tuning: 6 layers, step {step:,}", 8 * lengths.mean(), steps("auto"), peers, rounds=9, calls=5)


def moments_after(sequences, vocab_size):
    """For each row of the embeddings, in fp32, had each use of it brought a gradient of 1e-4."""
    mean, square = torch.zeros(2, vocab_size)
    for first in range(0, len(sequences), 8):
        gradient = torch.zeros(vocab_size)
        gradient[np.concatenate([sequence.ids for sequence in sequences[first : first + 8]])] = 1e-4
        mean.lerp_(gradient, 0.1)
        square.lerp_(gradient**2, 0.001)
    return mean, square
