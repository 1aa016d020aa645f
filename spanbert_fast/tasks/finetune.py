"""The one fine-tuning path, on the loop that pre-training uses."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spanbert_fast.console import counted, say
from spanbert_fast.data.order import shuffled
from spanbert_fast.data.paths import expand, refuse_input_in
from spanbert_fast.data.tokenizer import describe, identify
from spanbert_fast.errors import InputError
from spanbert_fast.files import DEV_SCORES, read_json
from spanbert_fast.model.exchange import save_weights
from spanbert_fast.model.network import Network
from spanbert_fast.model.pretrained import TASK_KEY, weights_checksum
from spanbert_fast.model.sizes import SIZES
from spanbert_fast.settings import flag
from spanbert_fast.tasks.config import FinetuneConfig
from spanbert_fast.tasks.corrections import corrections, corrections_are_on
from spanbert_fast.tasks.splits import digest, read_splits
from spanbert_fast.tasks.task import Task
from spanbert_fast.training.feed import micro_batch_size
from spanbert_fast.training.job import Job
from spanbert_fast.training.memory import rows_that_fit
from spanbert_fast.training.run import Run, started
from spanbert_fast.training.run_folder import default_folder
from spanbert_fast.training.starting_model import open_trained, set_dropout
from spanbert_fast.training.verdict import Yardstick
from spanbert_fast.training.world import World

_WEIGHTS, _CORRECTS = "the checksum of --model's weights", "corrects_examples"


def finetune(kind: type[Task[Any, Any]], config: FinetuneConfig) -> Path:
    """Run or resume, alone or under torchrun, and return the folder of the model that was best on dev."""
    folder, config = run_folder(kind, config), kind.complete(config)
    refuse_input_in(folder, [path for name in (*(config.train or ()), *(config.dev or ())) for path in expand(name)])
    with started(config, folder) as run:
        with corrections(run.checkpoint.settings.setdefault(_CORRECTS, False) if run.checkpoint else True):
            job = _job(kind, config, *read_splits(kind, config), run)
        return run.train(job)


def run_folder(kind: type[Task[Any, Any]], config: FinetuneConfig, *prefix: str) -> Path:
    if config.model is None or config.train is None:
        raise InputError("name a pre-trained model with --model, and the training data with --train.")
    if config.model in SIZES and not Path(config.model).exists():
        raise InputError(f"--model {config.model} is a size, with no weights. Give a pre-trained folder or a hub name.")
    data = Path(config.train[0]).absolute()
    names = [data.parent.name, data.stem] if data.stem.lower() == "train" else [data.stem]
    return Path(config.out or default_folder(*prefix, kind.NAME, *names, model=config.model))


def dev_scores(model: Path) -> dict[str, Any]:
    remedy = "The run has finished, but its best model was moved or changed. Put it back, or use another --out."
    return read_json(model / DEV_SCORES, remedy)


def _job(kind: type[Task[Any, Any]], config: FinetuneConfig, train: list[Any], dev: list[Any], run: Run) -> Job:
    assert config.model
    world, start = run.world, run.checkpoint.folder.absolute() if run.checkpoint else config.model
    bert, tokenizer = open_trained(start, config.tokenizer, trains=True)
    set_dropout(bert, config.dropout)
    task = kind(config, bert, tokenizer)
    config, length = task.config, task.config.seq_len
    assert config.model and config.epochs and config.lr is not None
    micro = micro_batch_size(config, world.size, rows_that_fit(config, bert, length, world.device, run.dtype))
    say(f"Tokenizer  {tokenizer.name_or_path}: {describe(tokenizer)}")
    samples = task.encode(train)
    task.check_dev(dev)
    steps = math.ceil(config.epochs * len(samples) / config.batch_size)
    schedule = run.schedule(config, config.lr, steps)
    torch.manual_seed(config.seed)
    network = task.network(str(start))
    network.encoder.recomputes = config.checkpoint_activations
    say(
        f"Data       {counted(len(train), kind.EXAMPLE)}, as {counted(len(samples), 'sample')} in rows of up to "
        f"{length}; {len(dev):,} for dev{'' if config.dev else ', held out of --train'}\n"
        f"Schedule   {counted(steps, 'step')} of {counted(config.batch_size, 'sample')} "
        f"({counted(config.epochs, 'epoch')}), rising to lr {config.lr:g} over {schedule.warmup_steps:,}"
    )

    def save_model(weights: Mapping[str, Tensor], folder: Path, dev_figures: dict[str, Any]) -> None:
        settings = network.saved_settings() | {TASK_KEY: {"name": kind.NAME, **task.model_settings(dev_figures)}}
        save_weights(weights, bert, folder, network.architecture, settings)
        tokenizer.save_pretrained(folder)

    return Job(
        config=replace(task.config, warmup_steps=schedule.warmup_steps),
        network=network,
        choices=network.choose_kernels(config.kernels, world.device, run.dtype),
        schedule=schedule,
        groups=task.groups(schedule),
        micro_batch_size=micro,
        load=lambda first, rows: samples.micro_batch(
            shuffled(len(samples), config.seed, first, rows), world.device, first
        ),
        validate=partial(_score_on_dev, task, network, dev, world),
        validate_every=config.val_every or math.ceil(len(samples) / config.batch_size),
        best_by=kind.BEST_BY,
        yardstick=Yardstick(figure=kind.BEST_BY, starts_trained=not network.untrained_heads, chance=task.chance(dev)),
        save_model=save_model,
        card=kind.CARD,
        settings={
            "the task": kind.NAME,
            "--model": run.model_identity(config.model),
            _WEIGHTS: _weights_identity(str(config.model), run),
            _CORRECTS: corrections_are_on(),
            "--train": digest(train),
            "--dev": digest(dev),
            "--tokenizer": identify(tokenizer),
            **{flag(name): getattr(task.config, name) for name in ("seq_len", *kind.FIXED)},
        },
    )


def _weights_identity(model: str, run: Run) -> str | None:
    """A pre-training run that is given more steps replaces its model under the same name."""
    now, earlier = weights_checksum(model), run.checkpoint.settings.get(_WEIGHTS) if run.checkpoint else None
    # Of a model in shards, the first release recorded only the index's checksum.
    return earlier if now is None or now.partition("+")[0] == earlier else now


def _score_on_dev(
    task: Task[Any, Any], network: Network, dev: Sequence[Any], world: World, gives_up: Callable[[], object]
) -> dict[str, Any] | None:
    own = dev[len(dev) * world.rank // world.size : len(dev) * (world.rank + 1) // world.size]
    parts = world.gather(list(takewhile(lambda _: not gives_up(), task.predict(network, own))))
    predictions = [prediction for part in parts for prediction in part]
    return task.score(dev, predictions) if len(predictions) == len(dev) else None
