"""What a pre-training run says of its corpus, model and schedule before it starts."""

from typing import Any

import numpy as np

from spanbert_fast.data.summary import log_what_is_in
from spanbert_fast.data.tokenizer import describe
from spanbert_fast.io.messages import counted, log, warn
from spanbert_fast.io.settings import flag
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.model.sizes import is_size
from spanbert_fast.pretraining.corpora import is_scored_on_training_text
from spanbert_fast.pretraining.plan import Plan, Start

_FLAGS_ON_A_LINE = 5


def introduce(plan: Plan, start: Start, network: PreTrainingNetwork) -> None:
    config, spec, tokenizer, steps = plan.config, start.spec, start.tokenizer, plan.schedule.steps
    corpus, short = plan.corpus, plan.short_corpus
    stable, parts = plan.schedule.last_stable_step, corpus.sequence_length // short.sequence_length
    early = min(stable, steps)
    stages = [(short, early * config.batch_size * parts), (corpus, (steps - early) * config.batch_size)]
    log(f"Tokenizer  {tokenizer.name_or_path}: {describe(tokenizer)}")
    epochs_by_store = np.sum([count * stage.shares / stage.store_blocks for stage, count in stages], axis=0)
    for store, share, epochs in zip(corpus.stores, corpus.shares, epochs_by_store, strict=True):
        log_what_is_in(store, tokenizer)
        if len(corpus.stores) > 1:
            log(f"           {share:.1%} of the sequences: {epochs:,.1f} epochs")
    contents = [f"{config.mask_rate:.0%} masked as {config.masking}"] if config.mlm else []
    if config.span_selection:
        contents.append("a question" + (f" in {config.question_share:.0%}" if config.question_share < 1 else ""))
    log(
        f"Corpus     {counted(corpus.blocks, 'sequence')} of up to {config.seq_len}, with {' and '.join(contents)}, "
        f"for {' + '.join(network.TERMS).upper()}"
    )
    if config.mlm:
        log(f"           unigram entropy {corpus.unigram_entropy():.2f} nats: the loss that word counts alone give")
    if doubts := corpus.doubts() or (None if short is corpus else short.doubts()):
        warn(doubts)
    if spec.token_types > 1 and not (is_size(config.model) or config.nsp or config.span_selection):
        log(
            "           On single blocks, a trained model can unlearn how to compare two segments, such as a question "
            "and a passage. The recipe adapt prevents most of that."
        )
    for part in plan.validation[:1]:
        assert config.val_every
        source = "of --val-data" if config.val_data else "held out"
        if is_scored_on_training_text(config):
            source += ", which is --data too, and so gives training scores"
        log(
            f"Validation {min(config.val_rows, part.blocks):,} of the {counted(part.blocks, 'sequence')} {source}, "
            f"every {counted(config.val_every, 'step')}; the best model is kept"
        )
    if "val_share" in plan.chosen and not plan.validation:
        log("Validation none: the corpus is too small to hold a part out, so the last model is kept")
    weights = sum(parameter.numel() for parameter in network.parameters())
    log(
        f"Model      {config.model}: {spec.layers} layers, hidden size {spec.hidden_size}, {weights / 1e6:.1f}M weights"
    )
    log(
        f"Schedule   {counted(steps, 'step')} of {counted(config.batch_size, 'sequence')} "
        f"({sum(count / stage.blocks for stage, count in stages):,.1f} epochs), rising to lr {config.lr:g} over "
        f"{config.warmup_steps:,}"
    )
    if config.decay_share and stable < steps:
        log(f"           and falling after step {stable:,}")
    if short is not corpus:
        log(f"           until step {stable:,}, each sequence gives way to {parts} of up to {short.sequence_length}")
    if plan.chosen:
        recipe = ": the recipe adapt, with" if "span_selection" in plan.chosen else ""
        log(f"Chosen     for this model and corpus{recipe or ':'}")
        flags = list(map(_as_flag, plan.chosen.items()))
        for first in range(0, len(flags), _FLAGS_ON_A_LINE):
            log(f"           {' '.join(flags[first : first + _FLAGS_ON_A_LINE])}")


def _as_flag(setting: tuple[str, Any]) -> str:
    name, value = setting
    return flag(name) if value is True else f"{flag(name)} {value}"
