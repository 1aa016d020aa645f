"""A pre-training run, from its config to its final model."""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spanbert_fast.console import counted, say
from spanbert_fast.data.config import MaskingConfig
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.paths import refuse_input_in
from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.data.summary import say_what_is_in
from spanbert_fast.data.tokenizer import describe, identify
from spanbert_fast.model.exchange import save_weights
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.pretraining import defaults
from spanbert_fast.pretraining.batches import load_micro_batch
from spanbert_fast.pretraining.config import PretrainConfig
from spanbert_fast.pretraining.inputs import corpus_paths, is_from_scratch, open_corpora, open_model, warn_of_overlap
from spanbert_fast.pretraining.validation import validate
from spanbert_fast.settings import flag
from spanbert_fast.training.feed import micro_batch_size
from spanbert_fast.training.job import Job
from spanbert_fast.training.memory import rows_that_fit
from spanbert_fast.training.run import Run, started
from spanbert_fast.training.verdict import Yardstick

_FIXED = ("seq_len", "val_share", "sbo", "nsp", *(field.name for field in fields(MaskingConfig)))


def pretrain(config: PretrainConfig) -> Path:
    """Run or resume pre-training, alone or under torchrun, and return the final model's folder."""
    # What is quick to refuse comes before the corpus is read.
    data, val_data = corpus_paths(config.data or ()), corpus_paths(config.val_data or ())
    warn_of_overlap(data, val_data)
    refuse_input_in(folder := defaults.run_folder(config), [*data, *val_data])
    with started(config, folder) as run:
        return run.train(_job(config, run))


def _job(config: PretrainConfig, run: Run) -> Job:
    world, resumed = run.world, run.checkpoint.folder if run.checkpoint else None
    if run.checkpoint:  # One from before these were settings does not record them.
        run.checkpoint.settings.update({"--sbo": True, "--nsp": False} | run.checkpoint.settings)
    bert, tokenizer = open_model(config, resumed, trains=True)
    length = defaults.seq_len(config, bert)
    fitting = rows_that_fit(config, bert, length, world.device, run.dtype, 2 * config.mask_rate * bert.vocab_size)
    micro = micro_batch_size(config, world.size, fitting)
    schedule = run.schedule(config, defaults.learning_rate(config, bert), config.steps)
    config = replace(config, seq_len=length, lr=schedule.peak, warmup_steps=schedule.warmup_steps)
    torch.manual_seed(config.seed)  # On the CPU, so that every rank and every kind of device starts alike.
    network = PreTrainingNetwork(bert, config.sbo, config.nsp)
    choices = network.choose_kernels(config.kernels, world.device, run.dtype)
    network.encoder.recomputes = config.checkpoint_activations
    if resumed or not is_from_scratch(config):
        network.load(str(resumed or config.model))

    corpus, held_out = open_corpora(config, tokenizer, length)
    _introduce(config, corpus, held_out, tokenizer, network)

    def save_model(weights: Mapping[str, Tensor], destination: Path, _: dict[str, Any]) -> None:
        save_weights(weights, bert, destination, network.architecture)
        tokenizer.save_pretrained(destination)

    return Job(
        config=config,
        network=network,
        choices=choices,
        schedule=schedule,
        micro_batch_size=micro,
        load=partial(load_micro_batch, corpus, bert, world.device),
        validate=partial(validate, network, held_out, config.val_rows, world) if held_out else None,
        validate_every=config.val_every,
        yardstick=Yardstick(
            figure="mlm_loss",  # Not the sum of the losses, which a new head would join.
            data=f"{config.val_rows} rows of {_identity(held_out) if held_out else 'nothing'}",
            is_loss=True,
            starts_trained="mlm_head" not in network.untrained_heads,
        ),
        save_model=save_model,
        card=_card(config),
        settings={"--model": run.model_identity(config.model)} | _fixed_settings(config, corpus, tokenizer),
        constants={"unigram_entropy": round(corpus.unigram_entropy(), 4)} | ({} if config.sbo else {"sbo_loss": 0.0}),
    )


def _card(config: PretrainConfig) -> tuple[str, str, str]:
    objectives = [f"masked {config.masking}", *["next-sentence prediction"] * config.nsp]
    objectives += ["the span boundary objective (SBO), whose head is in `span_boundary.safetensors`"] * config.sbo
    summary = (
        f"Pre-trained with spanbert-fast, on {' and '.join(objectives)}. Transformers opens the encoder and the MLM "
        "head. Losses are in nats, and are those of the last batch unless their names start with `val_`."
    )
    return summary, "fill-mask", "AutoModelForMaskedLM"


def _identity(corpus: Corpus) -> str:
    return " + ".join(f"{store.manifest.tokens:,} tokens ({store.manifest.digest[:12]})" for store in corpus.stores)


def _fixed_settings(config: PretrainConfig, corpus: Corpus, tokenizer: HfTokenizer) -> dict[str, Any]:
    """Data and tokenizer count by content, so that they may move."""
    return {
        "--data": _identity(corpus),
        "--data-weights": config.data_weights and corpus.shares.round(9).tolist(),
        "--tokenizer": identify(tokenizer),
        **{flag(field): getattr(config, field) for field in _FIXED},
    }


def _introduce(
    config: PretrainConfig, corpus: Corpus, held_out: Corpus | None, tokenizer: HfTokenizer, network: PreTrainingNetwork
) -> None:
    bert, parameters = network.config, sum(parameter.numel() for parameter in network.parameters())
    rows = config.steps * config.batch_size
    say(f"Tokenizer  {tokenizer.name_or_path}: {describe(tokenizer)}")
    for store, share, blocks in zip(corpus.stores, corpus.shares, corpus.store_blocks, strict=True):
        say_what_is_in(store, tokenizer)
        if len(corpus.stores) > 1:
            say(f"           {share:.1%} of the rows: {share * rows / blocks:,.1f} epochs")
    say(
        f"Corpus     {counted(corpus.blocks, 'row')} of up to {config.seq_len}, with {config.mask_rate:.0%} masked as "
        f"{config.masking}, for {' + '.join(network.TERMS).upper()}\n"
        f"           unigram entropy {corpus.unigram_entropy():.2f} nats: the loss that word counts alone give"
    )
    if doubts := corpus.doubts():
        say(f"warning: {doubts}")
    if held_out:
        say(
            f"Validation {min(config.val_rows, held_out.blocks):,} of the {counted(held_out.blocks, 'row')} of "
            f"{counted(held_out.documents, 'document')}, every {counted(config.val_every, 'step')}"
        )
    shape = f"{bert.num_hidden_layers} layers of width {bert.hidden_size}"
    say(f"Model      {config.model}: {shape}, {parameters / 1e6:.1f}M weights")
    say(
        f"Schedule   {counted(config.steps, 'step')} of {counted(config.batch_size, 'row')} "
        f"({rows / corpus.blocks:,.1f} epochs), rising to lr {config.lr:g} over {config.warmup_steps:,}"
    )
