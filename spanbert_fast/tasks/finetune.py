"""The one fine-tuning path, on the loop that pre-training uses."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from spanbert_fast.data.order import shuffled
from spanbert_fast.data.tokenizer import describe, identify
from spanbert_fast.formats.folders import refuse_input_in
from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import DEV_SCORES, read_json
from spanbert_fast.io.messages import counted, log, suppressed
from spanbert_fast.io.settings import flag, values_of
from spanbert_fast.io.sources import Records, paths_among, sources_of
from spanbert_fast.model.opening import LoadedModel, load_model
from spanbert_fast.model.sizes import is_size
from spanbert_fast.model.weight_files import weights_checksum
from spanbert_fast.tasks.config import FinetuneConfig
from spanbert_fast.tasks.defaults import Chosen, EncoderSize, choose
from spanbert_fast.tasks.digests import DIGEST_VERSION, digest, refuse_if_realigned
from spanbert_fast.tasks.model_labelled import ModelLabelled, StreamedSamples
from spanbert_fast.tasks.partial_labels import Kept
from spanbert_fast.tasks.splits import (
    Splits,
    labels_in,
    read_examples,
    require_readable,
    statistics_of,
    with_dev,
    without_overlap,
)
from spanbert_fast.tasks.task import Task
from spanbert_fast.tasks.training import Samples, Training
from spanbert_fast.training.config import resumed
from spanbert_fast.training.feed import micro_batch_size
from spanbert_fast.training.job import Job
from spanbert_fast.training.memory import sequences_that_fit
from spanbert_fast.training.migration import RECORDED_LATER
from spanbert_fast.training.optimizer import Schedule
from spanbert_fast.training.run import Run, started
from spanbert_fast.training.run_folder import RunFolder, default_folder
from spanbert_fast.training.step import MicroBatch
from spanbert_fast.training.verdict import Baseline
from spanbert_fast.training.world import World

_MOST_VALIDATIONS, _MOST_TIME_ON_DEV = 10, 0.25  # The second is a share of the time in training.
_CASES_IN_AN_EXAMPLE = 20  # The labels of one document are not independent, so it counts for at most so many.
# What a run did whose stored recipe is older than these settings.
_BEFORE_THEY_WERE_SETTINGS = {
    "stop_early": False,
    "windows": False,
    "keep_labels": False,
    "absent_labels": "negative",
    "train_windows": 0,
}


class Stage(NamedTuple):
    """The data of a run that is one of several."""

    splits: Splits
    model_labelled: ModelLabelled | None = None
    """It is trained on in place of `splits.train`, which still decides the labels and the rules."""
    teacher: str = ""
    """The card's words about it, if the model learns or has just learned from one."""


def run_finetuning(task: Task, config: FinetuneConfig) -> Path:
    """Run or resume, alone or under torchrun, and return the final model's folder."""
    folder = Path(config.out or run_folder(task, config))
    kind, config = task.training_for(_with_stored_recipe(config, folder))
    run_folder(task, config)
    refuse_input_in(folder, paths_among(sources_of([*(config.train or ()), *(config.dev or ())])))
    return _run(task, kind, config, folder, None)


def run_stage(task: Task, kind: type[Training[Any]], config: FinetuneConfig, folder: Path, stage: Stage) -> Path:
    return _run(task, kind, _with_stored_recipe(config, folder), folder, stage)


def _run(task: Task, kind: type[Training[Any]], config: FinetuneConfig, folder: Path, stage: Stage | None) -> Path:
    with started(config, folder) as run:
        report, checkpoint = DataReport(keeps_all=True), run.checkpoint.folder.absolute() if run.checkpoint else None
        try:
            plan = plan_of(kind, config, report, checkpoint, run.world.size, stage)
            log(f"Tokenizer  {plan.model.tokenizer.name_or_path}: {describe(plan.model.tokenizer)}")
            kept = _kept_labels(kind, plan, run)
            if not stage:  # In a run of several stages, the raw text teaches them too.
                kept.check()
            training, samples = _encoded(kind, plan, kept, report)
        except InputError as error:
            if not checkpoint:
                raise
            raise InputError(
                f"{error} If the run in {folder} began so, start a new one with --model {checkpoint}."
            ) from None
        finally:
            report.show()
        if run.checkpoint:
            refuse_if_realigned(run.checkpoint, report.findings)
        else:
            if run.world.is_main:
                report.write(folder)
                kept.write(folder)
            report.refuse_loss(config.max_left_out)
        return run.train(_job(task, training, samples, plan, run))


class Plan(NamedTuple):
    config: Any
    """With every default resolved."""
    chosen: dict[str, Chosen]
    model: LoadedModel
    splits: Splits
    model_labelled: ModelLabelled | None = None
    teacher: str = ""


def plan_of(
    kind: type[Training[Any]],
    config: FinetuneConfig,
    report: DataReport,
    checkpoint: Path | None,
    ranks: int,
    stage: Stage | None = None,
) -> Plan:
    """Read the data, unless a `stage` brings it, and choose what the config leaves open."""
    train, dev = stage.splits[:2] if stage else read_examples(kind, config, report)
    revision = None if checkpoint else config.revision
    model = load_model(
        checkpoint or str(config.model), config.tokenizer, revision=revision, training_dropout=config.dropout
    )
    spec, encoder = model.spec, model.text_encoder()
    spec.sequence_length(config.seq_len, spec.max_length, config.model)  # Refuses one that is too long.
    start = kind.settings_of(model.saved)
    if getattr(config, "language", "") is None and start.get("language", "en") != "en":  # It bears on the reading.
        report.clear()
        return plan_of(kind, replace(config, **{"language": start["language"]}), report, checkpoint, ranks, stage)
    folder = checkpoint.parent.parent if checkpoint else None
    splits = stage.splits if stage else without_overlap(kind, train, dev, config, model.saved, report, folder)
    if not checkpoint:
        require_readable(splits.train, encoder, config.model)
    given = {name: value for name, value in values_of(config).items() if value is not None}
    size = EncoderSize(spec.hidden_size, spec.layers, spec.max_length)
    statistics = statistics_of(kind, splits.train, encoder)
    if stage and stage.model_labelled:
        statistics = replace(statistics, model_labelled=len(stage.model_labelled))
    elif stage and stage.teacher:
        statistics = replace(statistics, follow_a_teacher=True)
    chosen = choose(kind.KEY, given, statistics, size, start, ranks)
    values = {name: choice.value for name, choice in chosen.items()}
    config = replace(config, revision=model.saved.revision or config.revision, **values)
    return Plan(config, chosen, model, *(stage or [with_dev(kind, splits, config)]))


def _kept_labels(kind: type[Training[Any]], plan: Plan, run: Run) -> Kept:
    if run.checkpoint:
        return Kept.read(run.folder.path)
    if not kind.PARTIAL:
        return Kept()
    found = Kept.found(kind.PARTIAL, plan.splits.train, plan.config, plan.model.saved, run.world.device)
    return run.world.gather(found, run.patient_group)[0]  # Another kind of GPU might find slightly different ones.


def _encoded(kind: type[Training[Any]], plan: Plan, kept: Kept, report: DataReport) -> tuple[Training[Any], Samples]:
    train = kept.added_to(plan.splits.train, kind.PARTIAL) if kind.PARTIAL else plan.splits.train
    if plan.model_labelled:
        with suppressed():  # What it would say is of examples that are not trained on here.
            training = kind(plan.config, plan.model, train, DataReport())
            return training, StreamedSamples(plan.model_labelled, training, training.samples())
    training = kind(plan.config, plan.model, train, report)
    samples = training.samples()
    report.close_stage("the training data", kind.counts(training.examples), includes_lost=True)
    training.check_dev(plan.splits.dev)
    return training, samples


def _with_stored_recipe(config: FinetuneConfig, folder: Path) -> FinetuneConfig:
    try:
        stored = RunFolder(folder).stored_recipe(config)
    except InputError:  # It is another task's, which the checkpoint will show.
        return config
    if stored is None:
        return config
    earlier = {name: value for name, value in _BEFORE_THEY_WERE_SETTINGS.items() if hasattr(config, name)}
    return type(config)(**resumed(config.given(), earlier | stored))


def run_folder(task: Task, config: FinetuneConfig, *prefix: str) -> Path:
    if config.model is None or not (data_names := config.train or config.unlabelled):
        raise InputError("name a pre-trained model with --model, and the training data with --train.")
    if is_size(config.model) and not Path(config.model).exists():
        raise InputError(f"--model {config.model} is a size, with no weights. Give a pre-trained folder or a hub name.")
    names = []
    if not isinstance(data_names[0], Records):
        data = Path(data_names[0]).absolute()
        names = [data.parent.name, data.stem] if data.stem.lower() == "train" else [data.stem]
    return Path(config.out or default_folder(*prefix, task.name, *names, model=config.model))


def dev_scores(model: Path) -> dict[str, Any]:
    hint = "The run has finished, but its best model was moved or changed. Put it back, or use another --out."
    return read_json(model / DEV_SCORES, hint)


def _job(task: Task, training: Training[Any], samples: Samples, plan: Plan, run: Run) -> Job:
    config, model, world, (_, dev, dev_is_train) = training.config, training.model, run.world, plan.splits
    if config.cuda_graphs and not model.spec.is_fused:
        raise InputError("--cuda-graphs cannot record Transformers' own forward pass. Leave it out.")
    fitting = sequences_that_fit(config, model.spec, max(config.seq_len, samples.longest), world.device, run.dtype)
    micro_batch = micro_batch_size(config, world.size, fitting)
    steps_in_an_epoch = len(samples) / config.batch_size
    epochs_between_scorings = max(1, config.epochs / _MOST_VALIDATIONS)
    if (least := training.dev_cost(dev) / _MOST_TIME_ON_DEV) > epochs_between_scorings:
        epochs_between_scorings = config.epochs / max(1, config.epochs // least)  # None comes just before the last.
    schedule = run.schedule(config, config.lr, math.ceil(config.epochs * len(samples) / config.batch_size))
    torch.manual_seed(config.seed)
    network = training.network()
    network.encoder.recomputes = config.checkpoint_activations
    baseline = Baseline(
        metric=training.BEST_BY,
        scores_start=not network.untrained_heads,
        cases=min(labels_in(type(training), dev), _CASES_IN_AN_EXAMPLE * len(dev)),
        is_training_data=dev_is_train,
        chance=training.chance(dev),
    )
    training.may_tune, training.is_student = baseline.can_choose, bool(plan.teacher)
    _introduce(training.NOUN, plan, len(samples), schedule, baseline)

    def load(first: int, size: int) -> MicroBatch:
        return samples.micro_batch(shuffled(len(samples), config.seed, first, size), world.device, first)

    def save_model(weights: Mapping[str, Tensor], folder: Path, dev_metrics: dict[str, Any]) -> None:
        network.save(
            weights, folder, {"name": task.name, **training.model_settings(dev_metrics), **model.input_settings}
        )
        model.tokenizer.save_pretrained(folder)

    return Job(
        config=replace(config, warmup_steps=schedule.warmup_steps),
        network=network,
        choices=network.choose_kernels(config.kernels, world.device, run.dtype),
        schedule=schedule,
        groups=training.groups(schedule),
        micro_batch_size=micro_batch,
        load=load,
        validate=partial(_score_on_dev, training, TorchRuntime(network, run.dtype), dev, world),
        validate_every=config.val_every or math.ceil(steps_in_an_epoch * epochs_between_scorings),
        best_by=training.BEST_BY,
        later_wins_ties=training.LATER_WINS_TIES,
        stops_early=bool(config.stop_early),
        baseline=baseline,
        save_model=save_model,
        card=(f"{training.CARD[0]} {plan.teacher}".strip(), *training.CARD[1:]),
        card_code=task.code(training.model_settings({})),
        settings=_fixed_settings(training, dev, plan.model_labelled, run),
    )


def _introduce(noun: str, plan: Plan, samples: int, schedule: Schedule, baseline: Baseline) -> None:
    config, (train, dev, dev_is_train) = plan.config, plan.splits
    scored = f"{len(dev):,} for dev{', held out of --train' if config.train and not config.dev else ''}"
    if dev_is_train:
        scored = "it is scored on these too, so its scores are training scores"
    elif not baseline.can_choose:
        scored += ": too few to choose a step by, so the last is kept"
    data = f"{counted(len(train), noun)}, as {counted(samples, 'sample')}"
    if plan.model_labelled:
        data = counted(samples, f"model-labelled {noun}")
    log(
        f"Data       {data} in sequences of up to {config.seq_len}; {scored}\n"
        f"Schedule   {counted(schedule.steps, 'step')} of {counted(config.batch_size, 'sample')} "
        f"({counted(config.epochs, 'epoch')}), rising to lr {config.lr:g} over {schedule.warmup_steps:,}"
    )
    if lines := [f"{flag(name)} {value:g}: {reason}" for name, (value, reason) in plan.chosen.items() if reason]:
        log("Chosen     " + "\n           ".join(lines))


def _fixed_settings(
    training: Training[Any], dev: list[Any], model_labelled: ModelLabelled | None, run: Run
) -> dict[str, Any]:
    config, version = training.config, run.recorded("digest_version", DIGEST_VERSION)
    run.complete_settings({name: getattr(config, name) for name in training.FIXED if name in RECORDED_LATER})
    return {
        "task_name": training.KEY,
        "model": run.model_identity(config.model),
        "model_checksum": _model_checksum(str(config.model), run.recorded("model_checksum")),
        "digest_version": version,
        "train": digest(training.KEY, list(map(training.content, training.examples)), version),
        "dev": digest(training.KEY, list(map(training.content, dev)), version),
        **(
            {"unlabelled": {"examples": len(model_labelled), "digest": model_labelled.digest}} if model_labelled else {}
        ),
        "tokenizer": identify(training.model.tokenizer),
        **{name: getattr(config, name) for name in ("seq_len", *training.FIXED)},
    }


def _model_checksum(model: str, recorded: str | None) -> str | None:
    """A pre-training run that is given more steps replaces its model under the same name."""
    now = weights_checksum(model)
    # Of a model in shards, the first release recorded only the index's checksum.
    return recorded if now is None or now.partition("+")[0] == recorded else now


def _score_on_dev(
    training: Training[Any],
    runtime: TorchRuntime[Any],
    dev: Sequence[Any],
    world: World,
    gives_up: Callable[[], object],
) -> dict[str, Any] | None:
    share = dev[len(dev) * world.rank // world.size : len(dev) * (world.rank + 1) // world.size]
    predicted = list(takewhile(lambda _: not gives_up(), training.predict(runtime, share)))
    predictions = list(chain.from_iterable(world.gather(predicted)))
    return training.score(dev, predictions) if len(predictions) == len(dev) else None
