"""Resolving a config: every default that depends on the model, the machine or a checkpoint is decided here, once."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spanbert_fast.data import demo
from spanbert_fast.data.config import DEFAULT_TOKENIZER
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.eviction import evict
from spanbert_fast.data.store import TokenStore, looks_like_store
from spanbert_fast.data.summary import require_known_text
from spanbert_fast.data.tokenizer import load_tokenizer, vocabulary_size
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.settings import flag
from spanbert_fast.model.configs import spec_of_size
from spanbert_fast.model.opening import load_model
from spanbert_fast.model.saved import SavedModel
from spanbert_fast.model.sizes import is_size
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.pretraining.config import PretrainConfig
from spanbert_fast.pretraining.corpora import (
    corpus_paths,
    refuse_ignored_flags,
    shown,
    training_corpora,
    training_stores,
    validation_corpora,
)
from spanbert_fast.pretraining.defaults import KnownSettings, Sizes, corpus_defaults, schedule_defaults
from spanbert_fast.training.feed import micro_batch_size
from spanbert_fast.training.memory import sequences_that_fit
from spanbert_fast.training.optimizer import Schedule
from spanbert_fast.training.run import Run
from spanbert_fast.training.run_folder import default_folder


@dataclass(frozen=True, kw_only=True)
class Start:
    spec: EncoderSpec
    tokenizer: HfTokenizer
    saved: SavedModel | None
    """The checkpoint or the model whose weights it starts from, if it is not from scratch."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    config: PretrainConfig
    """With every default resolved."""
    chosen: dict[str, Any]
    """The settings that the run chose for itself."""
    corpus: Corpus
    short_corpus: Corpus
    """The one that the run begins with, which may be the same."""
    validation: list[Corpus]
    schedule: Schedule
    micro_batch_size: int
    """Not in the config, whose recipe may go on to another machine."""


def run_folder(config: PretrainConfig) -> Path:
    if config.out is not None:
        return Path(config.out)
    corpus = Path(str(config.data[0])).resolve().stem if config.data else "demo"
    return default_folder(corpus, model=config.model)


def load_start(config: PretrainConfig, run: Run) -> Start:
    if run.checkpoint or not is_size(config.model):  # A run that resumes does not need the model that it started from.
        name = run.checkpoint.folder.absolute() if run.checkpoint else config.model
        model = load_model(
            name,
            config.tokenizer,
            revision=None if run.checkpoint else config.revision,
            training_dropout=config.dropout,
        )
        return Start(spec=model.spec, tokenizer=model.tokenizer, saved=model.saved)
    tokenizer = _tokenizer_for_new_model(config)
    spec = spec_of_size(str(config.model), vocabulary_size(tokenizer), tokenizer).with_dropout(config.dropout)
    tokenizer.model_max_length = spec.max_length
    return Start(spec=spec, tokenizer=tokenizer, saved=None)


def make_plan(settings: KnownSettings, start: Start, run: Run) -> Plan:
    config, spec, tokenizer, ranks = settings.config, start.spec, start.tokenizer, run.world.size
    length = sequence_length(config, spec, settings.given.get("seq_len"))
    config = replace(config, seq_len=length, revision=(start.saved and start.saved.revision) or config.revision)
    is_new = not run.checkpoint
    if is_new:  # What is quick to refuse comes before the corpus is read.
        _refuse_ignored_flags(config)
    if "batch_size" in settings.given:
        micro_batch_size(config, ranks, 1)

    text = training_stores(config, tokenizer)
    chosen: dict[str, Any] = settings.chosen | ({"seq_len": length} if "seq_len" in settings.chosen else {})
    if not settings.is_stored:
        manifests = [store.manifest for store in text.stores]
        suited = corpus_defaults(config, [m.tokens for m in manifests], sum(m.documents for m in manifests))
        chosen |= {name: value for name, value in suited.items() if name not in settings.given}
        config = replace(config, **chosen)
    corpus, short_corpus = training_corpora(config, tokenizer, text)
    if is_new:
        for store in text.stores:
            require_known_text(store, tokenizer, shown(config.data))
        for stage in dict.fromkeys([corpus, short_corpus]):
            stage.require_lessons()
    sizes = Sizes(tokens=corpus.tokens, sequences=corpus.blocks, hidden_size=spec.hidden_size, ranks=ranks)
    chosen |= schedule_defaults(config, sizes, chooses_batch="batch_size" not in settings.given)
    config = replace(config, **chosen)

    assert config.steps and config.lr is not None
    schedule = replace(run.schedule(config, config.lr, config.steps), decay_share=config.decay_share)
    logits_for_a_token = 2 * config.mask_rate * spec.vocab_size * config.mlm
    fitting = sequences_that_fit(config, spec, length, run.world.device, run.dtype, logits_for_a_token)
    validation = validation_corpora(config, tokenizer, text)
    evict()
    return Plan(
        config=replace(config, warmup_steps=schedule.warmup_steps),
        chosen=chosen,
        corpus=corpus,
        short_corpus=short_corpus,
        validation=validation,
        schedule=schedule,
        micro_batch_size=micro_batch_size(config, ranks, fitting),
    )


def sequence_length(config: PretrainConfig, spec: EncoderSpec, asked: int | None) -> int:
    """Refuses sequences that the model cannot take. A length that was not `asked` for is cut to fit."""
    if config.nsp and spec.token_types == 1:
        raise InputError(f"--nsp needs two token types, and the model {config.model} has one. Use another model.")
    return spec.sequence_length(asked, config.seq_len or (512 if config.data else 128), config.model)


def _refuse_ignored_flags(config: PretrainConfig) -> None:
    refuse_ignored_flags(config)
    if config.revision and is_size(config.model):
        raise InputError(f"--revision is for a model on the hub, and --model {config.model} is a size. Leave it out.")
    if config.val_data and config.val_share:
        raise InputError("--val-data and --val-share are two ways to choose the validation text. Give one.")
    if config.short_seq_len and not config.decay_share:
        raise InputError(
            "--short-seq-len holds until the learning rate falls, and the full length is learnt as it does. Give a "
            "--decay-share above 0, such as 0.3."
        )
    if config.short_seq_len and config.seq_len and 2 * config.short_seq_len > config.seq_len:
        raise InputError(
            f"--short-seq-len {config.short_seq_len} must fit twice in a sequence of {config.seq_len}. Give at most "
            f"{config.seq_len // 2}, or --short-seq-len 0 for no short sequences."
        )
    needs = {"question_share": "span_selection", "selection_weight": "span_selection", "sbo_weight": "sbo"}
    for name, objective in needs.items():
        if getattr(config, name) != 1 and not getattr(config, objective):
            raise InputError(f"{flag(name)} has no effect without {flag(objective)}. Add that, or leave it out.")


def _tokenizer_for_new_model(config: PretrainConfig) -> HfTokenizer:
    if config.tokenizer is not None:
        return load_tokenizer(str(config.tokenizer))
    if not config.data:
        return demo.demo_tokenizer()
    store = next(filter(looks_like_store, corpus_paths(config.data)), None)
    return TokenStore(store).load_tokenizer() if store else load_tokenizer(DEFAULT_TOKENIZER)
