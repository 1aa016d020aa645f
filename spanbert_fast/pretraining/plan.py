"""Resolving a config: every default that depends on the model, the machine or a checkpoint is decided here, once."""

from dataclasses import dataclass, replace
from pathlib import Path

from spanbert_fast.data import demo
from spanbert_fast.data.config import DEFAULT_TOKENIZER
from spanbert_fast.data.store import TokenStore, looks_like_store
from spanbert_fast.data.tokenizer import load_tokenizer, vocabulary_size
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.configs import spec_of_size
from spanbert_fast.model.opening import open_model
from spanbert_fast.model.saved import SavedModel
from spanbert_fast.model.sizes import is_size
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.pretraining.config import PretrainConfig
from spanbert_fast.pretraining.corpora import corpus_paths
from spanbert_fast.training.feed import micro_batch_size
from spanbert_fast.training.memory import sequences_that_fit
from spanbert_fast.training.optimizer import Schedule
from spanbert_fast.training.run import Run
from spanbert_fast.training.run_folder import default_folder


@dataclass(frozen=True, kw_only=True)
class Plan:
    config: PretrainConfig
    """With its sequence length, learning rate and warm-up."""
    spec: EncoderSpec
    tokenizer: HfTokenizer
    start: SavedModel | None
    """The checkpoint or the model whose weights it starts from, if it is not from scratch."""
    schedule: Schedule
    micro_batch_size: int
    """Not in the config, whose recipe may go on to another machine."""


def run_folder(config: PretrainConfig) -> Path:
    if config.out is not None:
        return Path(config.out)
    corpus = Path(str(config.data[0])).resolve().stem if config.data else "demo"
    return default_folder(corpus, model=config.model)


def make_plan(config: PretrainConfig, run: Run) -> Plan:
    is_from_scratch, start = is_size(config.model), None
    if run.checkpoint or not is_from_scratch:  # A run that resumes does not need the model that it started from.
        name = run.checkpoint.folder.absolute() if run.checkpoint else config.model
        model = open_model(name, config.tokenizer, training_dropout=config.dropout)
        spec, tokenizer, start = model.spec, model.tokenizer, model.saved
    else:
        tokenizer = _tokenizer_for_new_model(config)
        spec = spec_of_size(str(config.model), vocabulary_size(tokenizer), tokenizer)
        spec = spec.with_dropout(config.dropout)
        tokenizer.model_max_length = spec.max_length
    length = sequence_length(config, spec)
    logits_for_a_token = 2 * config.mask_rate * spec.vocab_size * config.mlm
    fitting = sequences_that_fit(config, spec, length, run.world.device, run.dtype, logits_for_a_token)
    # Span selection is a new skill, which a trained model too learns best at a new model's rate.
    usual_lr = _learning_rate_from_scratch(spec) if is_from_scratch or config.span_selection else 5e-5
    schedule = run.schedule(config, usual_lr if config.lr is None else config.lr, config.steps)
    schedule = replace(schedule, decay_share=config.decay_share)
    return Plan(
        config=replace(config, seq_len=length, lr=schedule.peak, warmup_steps=schedule.warmup_steps),
        spec=spec,
        tokenizer=tokenizer,
        start=start,
        schedule=schedule,
        micro_batch_size=micro_batch_size(config, run.world.size, fitting),
    )


def sequence_length(config: PretrainConfig, spec: EncoderSpec) -> int:
    """Refuses sequences that the model cannot take."""
    if config.nsp and spec.token_types == 1:
        raise InputError(f"--nsp needs two token types, and the model {config.model} has one. Use another model.")
    return spec.sequence_length(config.seq_len, 512 if config.data else 128, config.model)


def _learning_rate_from_scratch(spec: EncoderSpec) -> float:
    if spec.hidden_size <= 128:
        return 1e-3
    return 5e-4 if spec.hidden_size <= 256 else 1e-4


def _tokenizer_for_new_model(config: PretrainConfig) -> HfTokenizer:
    if config.tokenizer is not None:
        return load_tokenizer(str(config.tokenizer))
    if not config.data:
        return demo.demo_tokenizer()
    store = next(filter(looks_like_store, corpus_paths(config.data)), None)
    return TokenStore(store).load_tokenizer() if store else load_tokenizer(DEFAULT_TOKENIZER)
