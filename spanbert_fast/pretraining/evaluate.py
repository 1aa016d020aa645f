"""Scoring a saved model as validation does."""

from typing import Any

import torch

from spanbert_fast.console import Progress, counted, say
from spanbert_fast.errors import InputError
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.ops.choice import backends_of
from spanbert_fast.ops.faults import advice_on_faults
from spanbert_fast.pretraining import defaults
from spanbert_fast.pretraining.config import PretrainConfig
from spanbert_fast.pretraining.inputs import corpus_paths, is_from_scratch, open_model, open_validation
from spanbert_fast.pretraining.validation import validate
from spanbert_fast.training.connection import connected
from spanbert_fast.training.hardware import DTYPES, choose_precision
from spanbert_fast.training.passes import autocast
from spanbert_fast.training.world import World


def evaluate(config: PretrainConfig) -> dict[str, Any]:
    """Scores the model on the config's validation data. A head that the model lacks gets no figures."""
    corpus_paths(config.val_data or config.data or ())
    if is_from_scratch(config):
        raise InputError(f"--model {config.model} is a size, with no weights to score. Give a folder or a hub name.")
    world = World.from_environment(config.device)
    world.use_device()
    dtype = DTYPES[choose_precision(config.precision, world.device, config.kernels)]
    bert, tokenizer = open_model(config, trains=False)
    network = PreTrainingNetwork(bert, nsp=config.nsp).eval()
    absent = network.load_trained(str(config.model))
    if {"MLM", "SBO"} <= set(absent):
        raise InputError(f"{config.model}: it has no trained MLM or SBO head, so there is nothing to score.")
    if {"NSP", "pooling"} & set(absent):
        raise InputError(f"{config.model}: it has no trained head for next-sentence prediction. Leave --nsp out.")
    for head in absent:
        say(f"{config.model} has no trained {head} head, so it is not scored.")
    network.backends = backends_of(network.choose_kernels(config.kernels, world.device, dtype))
    corpus = open_validation(config, tokenizer, defaults.seq_len(config, bert))
    assert corpus
    rows = min(config.val_rows, corpus.blocks)
    say(f"Scoring {rows:,} of {counted(corpus.blocks, 'row')}")
    network.to(world.device).weight_copies(dtype)
    with (
        connected(world, config.rank_timeout),
        advice_on_faults(world.device, "scoring"),
        Progress(rows) as progress,
        torch.no_grad(),
        autocast(world.device, dtype),
    ):
        figures = validate(network, corpus, config.val_rows, world, lambda: False, progress)
    assert figures
    for part in (figures, *figures["by_span_length"].values()):
        part |= {f"{head.lower()}_{kind}": None for head in absent for kind in ("loss", "accuracy")}
        if part["loss"] is not None:
            part["loss"] = sum(part.get(f"{term}_loss") or 0.0 for term in network.TERMS)
    return figures
