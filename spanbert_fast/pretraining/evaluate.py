"""Scoring a saved model as validation does."""

import os
from dataclasses import replace
from typing import Any

import torch

from spanbert_fast.data.eviction import evict
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import counted, log
from spanbert_fast.io.progress import Progress
from spanbert_fast.io.settings import from_keywords, values_of
from spanbert_fast.model.opening import load_model
from spanbert_fast.model.pretraining import SELECTING, PreTrainingNetwork
from spanbert_fast.model.sizes import is_size
from spanbert_fast.ops.choice import backends_of
from spanbert_fast.pretraining.config import EvaluateConfig, PretrainConfig
from spanbert_fast.pretraining.corpora import refuse_ignored_flags, validation_corpora
from spanbert_fast.pretraining.plan import sequence_length
from spanbert_fast.pretraining.validation import sequences_to_score, validate
from spanbert_fast.runtime.faults import advice_on_faults
from spanbert_fast.runtime.precision import DTYPES, autocast, choose_precision
from spanbert_fast.training.connection import connected
from spanbert_fast.training.world import World


def evaluate(model: str | os.PathLike[str], data: Any, **settings: Any) -> dict[str, Any]:
    """The loss and accuracy of a model's MLM and SBO heads on fixed masks, in all and by span length.

    `data` is paths, a list of dicts or a dataset, and the settings are the command's flags. A head that the model
    lacks gets None.
    """
    asked = from_keywords(EvaluateConfig, {"model": model, "data": data, **settings}, "evaluate")
    config = PretrainConfig(**values_of(asked), val_data=None if asked.val_share else asked.data)
    refuse_ignored_flags(config)
    if is_size(config.model):
        raise InputError(f"--model {config.model} is a size, with no weights to score. Give a folder or a hub name.")
    world = World.from_environment(config.device)
    world.use_device()
    dtype = DTYPES[choose_precision(config.precision, world.device, config.kernels)]
    opened = load_model(config.model, config.tokenizer)
    config = replace(config, seq_len=sequence_length(config, opened.spec, config.seq_len))
    network = PreTrainingNetwork(opened.spec, nsp=config.nsp, selects=config.span_selection).eval()
    absent = network.load_for_prediction(opened.saved)
    if "span selection" in absent or (config.span_selection and opened.saved.other_head(SELECTING)):
        raise InputError(f"{config.model}: it has no trained head for span selection. Leave --span-selection out.")
    if {"MLM", "SBO"} <= set(absent):
        if not config.span_selection:
            raise InputError(
                f"{config.model}: it has no trained MLM or SBO head, so there is nothing to score. If it was trained "
                "on span selection, add --span-selection."
            )
        config = replace(config, mlm=False, sbo=False)
        network = PreTrainingNetwork(opened.spec, sbo=False, mlm=False, selects=True).eval()
        network.load_for_prediction(opened.saved)
    if {"NSP", "pooling"} & set(absent):
        raise InputError(f"{config.model}: it has no trained head for next-sentence prediction. Leave --nsp out.")
    for head in absent:
        log(f"{config.model} has no trained {head} head, so it is not scored.")
    network.backends = backends_of(network.choose_kernels(config.kernels, world.device, dtype))
    corpora = validation_corpora(config, opened.tokenizer)
    evict()
    count = sum(sequences_to_score(corpora, config.val_rows))
    log(f"Scoring {count:,} of {counted(sum(corpus.blocks for corpus in corpora), 'sequence')}")
    network.to(world.device).weight_copies(dtype)
    with (
        connected(world, config.rank_timeout),
        advice_on_faults(world.device, "scoring"),
        Progress(count) as progress,
        torch.no_grad(),
        autocast(world.device, dtype),
    ):
        metrics = validate(network, corpora, config.val_rows, world, lambda: False, progress)
    assert metrics
    for part in (metrics, *metrics["by_span_length"].values()):
        part |= {f"{head.lower()}_{kind}": None for head in absent for kind in ("loss", "accuracy")}
        if part["loss"] is not None:
            part["loss"] = sum(part.get(f"{term}_loss") or 0.0 for term in network.TERMS)
    return metrics
