"""A pre-training run, from its config to its final model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spanbert_fast.data import questions
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.tokenizer import identify
from spanbert_fast.formats.folders import refuse_input_in
from spanbert_fast.io.messages import log
from spanbert_fast.model.batch import from_arrays, wants_few_shapes
from spanbert_fast.model.flops import training_flops
from spanbert_fast.model.opening import load_model
from spanbert_fast.model.pretraining import SELECTING, PreTrainingNetwork
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.pretraining.config import PretrainConfig
from spanbert_fast.pretraining.corpora import corpus_paths, is_scored_on_training_text
from spanbert_fast.pretraining.defaults import KnownSettings, fill_in
from spanbert_fast.pretraining.introduction import introduce
from spanbert_fast.pretraining.plan import load_start, make_plan, run_folder
from spanbert_fast.pretraining.validation import validate
from spanbert_fast.training.config import with_recipe
from spanbert_fast.training.job import Job
from spanbert_fast.training.run import Run, started
from spanbert_fast.training.run_folder import RunFolder
from spanbert_fast.training.step import MicroBatch
from spanbert_fast.training.verdict import Baseline

# Each is a key of a checkpoint's settings.
_FIXED = (
    "seq_len", "val_share", "sbo", "nsp", "masking", "mask_rate", "geometric_p", "longest_span", "mask_share",
    "random_share", "mlm", "span_selection", "decay_share", "count_bias", "short_seq_len", "val_split",
    "question_share", "selection_weight", "sbo_weight",
)  # fmt: skip
_OFF_AT_ZERO = ("val_share", "short_seq_len")
_TOKEN_MULTIPLE = 128  # A tile of cuBLAS's.

# For the model card.
_FILLING = 'from spanbert_fast import fill\nprint(fill("The [MASK] [MASK] stands by the river.", folder))'
_ANSWERING = """from spanbert_fast import QuestionAnswerer
print(QuestionAnswerer.from_pretrained(folder)("Who owns the mill?", "The miller owns the mill."))"""


def pretrain(config: PretrainConfig | None = None, **settings: Any) -> Path:
    """Run or resume pre-training, alone or under torchrun, and return the final model's folder.

    Give a config, or the command's flags as keywords. With both, the keywords override the config.
    """
    if config is None or settings:
        config = with_recipe(PretrainConfig, (config.given() if config else {}) | settings, "pretrain")
    folder = run_folder(config)
    stored = RunFolder(folder).stored_recipe(config)
    if stored is not None:
        log(f"What the command leaves unsaid is taken from {RunFolder(folder).recipe}.")
    filled = fill_in(config.given(), stored)
    config = filled.config
    # What is quick to refuse comes before the corpus is read.
    data, val_data = corpus_paths(config.data), corpus_paths(config.val_data)
    refuse_input_in(folder, [*data, *val_data])
    with started(config, folder) as run:
        if stored is not None:
            run.complete_settings({name: stored.get(name, getattr(PretrainConfig, name)) for name in _FIXED})
        run.complete_settings({"question_version": 1 if run.recorded("span_selection") else None})
        if config.steps:
            run.go_back_before_decay(config.steps)
        return run.train(_job(filled, run))


def load_micro_batch(
    corpus: Corpus, spec: EncoderSpec, device: torch.device, first_sample: int, size: int, is_graphed: bool = False
) -> MicroBatch:
    multiples = corpus.multiples(size) if wants_few_shapes(device) else None
    if multiples and not is_graphed and device.type == "cuda":  # No shape costs a recording or a compilation.
        multiples = multiples._replace(tokens=min(multiples.tokens, _TOKEN_MULTIPLE))
    arrays = corpus.batch(first_sample, size, multiples)
    inputs = from_arrays(arrays, device, multiples and (multiples.tokens, multiples.queries))
    targets, tokens = int(arrays["span_offsets"][-1]), int(arrays["sequence_offsets"][-1])
    counts = [targets] * (corpus.is_masked + corpus.selects_boundaries)
    if corpus.has_pairs:
        counts.append(size)
    if corpus.has_questions:
        counts.append(int((arrays["answers"] >= 0).sum()) // 2)
    return MicroBatch(inputs, tuple(counts), tokens, training_flops(spec, arrays, corpus.selects_boundaries))


def _job(settings: KnownSettings, run: Run) -> Job:
    config, world = settings.config, run.world
    start = load_start(config, run)
    torch.manual_seed(config.seed)  # On the CPU, so that every rank and every kind of device starts alike.
    network = PreTrainingNetwork(start.spec, config.sbo, config.nsp, mlm=config.mlm, selects=config.span_selection)
    choices = network.choose_kernels(config.kernels, world.device, run.dtype)
    network.term_weights = {"sbo": config.sbo_weight, "selection": config.selection_weight}
    network.encoder.recomputes = config.checkpoint_activations
    if start.saved:
        # In some families, the last layers of all heads have one name.
        has_other_head = config.span_selection and start.saved.other_head(SELECTING)
        network.load_for_training(start.saved, ["qa_outputs"] if has_other_head else [])

    if start.saved and not config.dropout:  # The saved config keeps its dropout, for fine-tuning in Transformers.
        before = start.saved.spec
        network.saved_spec = replace(start.spec, dropout=before.dropout, attention_dropout=before.attention_dropout)

    plan = make_plan(settings, start, run)
    config, corpus, short, held_out = plan.config, plan.corpus, plan.short_corpus, plan.validation
    if config.count_bias and not run.checkpoint:
        network.start_biases_at(torch.from_numpy(corpus.log_frequencies()))
    introduce(plan, start, network)

    def load(first_sample: int, size: int) -> MicroBatch:
        # The change comes with the decay, so that a run which is given more steps has done what a longer one would.
        source = short if first_sample < plan.schedule.last_stable_step * config.batch_size else corpus
        parts = corpus.sequence_length // source.sequence_length
        return load_micro_batch(
            source, start.spec, world.device, first_sample * parts, size * parts, config.cuda_graphs
        )

    def save_model(weights: Mapping[str, Tensor], destination: Path, _: dict[str, Any]) -> None:
        network.save(weights, destination)
        start.tokenizer.save_pretrained(destination)

    def save_start(destination: Path) -> None:
        trained = network.without_untrained_heads()
        trained.save(trained.state_dict(), destination)
        start.tokenizer.save_pretrained(destination)

    def validate_saved(folder: Path) -> dict[str, Any] | None:
        saved = PreTrainingNetwork(start.spec, config.sbo, config.nsp, mlm=config.mlm, selects=config.span_selection)
        saved.load_for_prediction(load_model(folder, None).saved)
        saved.backends = network.backends
        saved.to(world.device).eval().weight_copies(run.dtype)
        return validate(saved, held_out, config.val_rows, world, lambda: None)

    assert config.val_every
    metric = f"{network.TERMS[0]}_loss"  # Not the sum of the losses, which a new head would join.
    return Job(
        config=config,
        network=network,
        choices=choices,
        schedule=plan.schedule,
        micro_batch_size=plan.micro_batch_size,
        load=load,
        validate=partial(validate, network, held_out, config.val_rows, world) if held_out else None,
        validate_saved=validate_saved if held_out else None,
        validate_every=config.val_every,
        best_by=metric if held_out else None,
        publishes_at_end=True,
        baseline=Baseline(
            metric=metric,
            scored_on={"sequences": config.val_rows, "data": _identity(held_out[0]) if held_out else []},
            is_loss=True,
            is_training_data=is_scored_on_training_text(config),
            scores_start=start.saved is not None,
            shown=tuple(f"{term}_{kind}" for term in network.TERMS for kind in ("loss", "accuracy")),
        ),
        save_model=save_model,
        save_start=save_start,
        card=_card(config),
        card_code=_FILLING if config.mlm or config.sbo else _ANSWERING if config.span_selection else "",
        settings={  # Data and tokenizer count by content, so that they may move.
            "model": run.model_identity(config.model),
            "data": _identity(corpus),
            "data_weights": config.data_weights and corpus.shares.round(9).tolist(),
            "tokenizer": identify(start.tokenizer),
            "question_version": questions.VERSION if config.span_selection else None,
            **{name: getattr(config, name) for name in _FIXED},
            **{name: None for name in _OFF_AT_ZERO if not getattr(config, name)},
        },
        constants={
            "unigram_entropy": round(corpus.unigram_entropy(), 4),
            **{f"{term}_loss": 0.0 for term in ("mlm", "sbo") if term not in network.TERMS},
        },
    )


def _identity(corpus: Corpus) -> list[dict[str, Any]]:
    return [{"tokens": store.manifest.tokens, "digest": store.manifest.digest[:12]} for store in corpus.stores]


def _card(config: PretrainConfig) -> tuple[str, str, str]:
    objectives = {
        f"masked {config.masking}": config.mlm,
        "next-sentence prediction": config.nsp,
        "span selection, whose head `AutoModelForQuestionAnswering` opens,": config.span_selection,
        "the span boundary objective (SBO), whose head is in `span_boundary.safetensors`": config.sbo,
    }
    trained = " and ".join(objective for objective, is_on in objectives.items() if is_on).rstrip(",")
    opened = " Transformers opens the encoder and the MLM head." if config.mlm else ""
    summary = (
        f"Pre-trained with spanbert-fast, on {trained}.{opened} Losses are in nats, and are those of the last batch "
        "unless their names start with `val_`."
    )
    if config.mlm:
        return summary, "fill-mask", "AutoModelForMaskedLM"
    return summary, "question-answering", "AutoModelForQuestionAnswering"
