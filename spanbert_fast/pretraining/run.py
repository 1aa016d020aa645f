"""A pre-training run, from its config to its final model."""

from contextlib import nullcontext
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import BertConfig

from spanbert_fast.console import counted, say
from spanbert_fast.data.config import MaskingConfig
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.data.summary import say_what_is_in
from spanbert_fast.data.tokenizer import describe, fingerprint
from spanbert_fast.errors import InputError
from spanbert_fast.model.pretraining import PreTrainingNetwork, workload_of
from spanbert_fast.ops.choice import choose
from spanbert_fast.pretraining import defaults
from spanbert_fast.pretraining.batches import TERMS, load_micro_batch
from spanbert_fast.pretraining.config import PretrainConfig
from spanbert_fast.pretraining.inputs import corpus_paths, is_from_scratch, open_corpus, open_model
from spanbert_fast.pretraining.recipe import write_recipe
from spanbert_fast.settings import flag
from spanbert_fast.training.feed import Feed, micro_batch_size
from spanbert_fast.training.kernels import agree_on_kernels
from spanbert_fast.training.loop import Job, train
from spanbert_fast.training.memory import advice_on_memory, keep_freed_memory
from spanbert_fast.training.optimizer import Optimizer, Schedule, check_available
from spanbert_fast.training.run_folder import Checkpoint, RunFolder
from spanbert_fast.training.step import Stepper
from spanbert_fast.training.world import DTYPES, World, choose_precision

# With the model, the data and the tokenizer, these decide the result, so they cannot change on resuming.
_FIXED = (
    "seq_len",
    "batch_size",
    "lr",
    "warmup_steps",
    "weight_decay",
    "clip_norm",
    "dropout",
    "seed",
    *(field.name for field in fields(MaskingConfig)),
)


def pretrain(config: PretrainConfig) -> Path:
    """Run or resume pre-training, alone or under torchrun, and return the final model's folder."""
    # What is quick to refuse comes before the corpus is read.
    corpus_paths(config.data or ())
    world = World.from_environment()
    world.use_device()
    precision = choose_precision(config.precision, world.device)
    dtype = DTYPES[precision]
    if config.cuda_graphs and world.device.type != "cuda":
        raise InputError("--cuda-graphs needs a GPU, and there is none. Leave the flag out.")
    check_available(config.optimizer, world.device)
    folder = RunFolder(defaults.run_folder(config))
    checkpoint = folder.latest_checkpoint()
    done = checkpoint.step if checkpoint else 0
    if done > config.steps:
        raise InputError(f"{folder.path} is at step {done}, past --steps {config.steps}. Give --out a new folder.")
    bert, tokenizer = open_model(config)
    length = defaults.row_length(config, bert)
    micro = micro_batch_size(config, world.size, defaults.rows_that_fit(config, bert, length, world.device, dtype))
    schedule = Schedule(defaults.learning_rate(config, bert), _warmup_steps(config, checkpoint), config.steps)
    config = replace(config, seq_len=length, lr=schedule.peak, warmup_steps=schedule.warmup_steps)
    choices = choose(config.kernels, workload_of(bert, world.device, dtype))
    network = _starting_network(config, bert, checkpoint)

    corpus = open_corpus(config, tokenizer, length)
    settings = _fixed_settings(config, corpus, tokenizer)
    if checkpoint:
        checkpoint.check_settings(settings)
        checkpoint.restore_weights(network)

    def save_model(destination: Path) -> None:
        network.save(destination)
        tokenizer.save_pretrained(destination)

    keep_freed_memory(world.device)
    with (
        folder.claimed(done) if world.is_main else nullcontext(),
        world.connected(),
        advice_on_memory(config, micro, world.size),
    ):
        _introduce(config, corpus, tokenizer, network)
        say(f"Machine    {world.describe()}, {precision}, {counted(micro, 'row')} at a time on each rank")
        network.backends = agree_on_kernels(choices, world)
        optimizer = Optimizer(network.to(world.device), config, schedule, world, dtype)
        if checkpoint:
            checkpoint.restore_optimizer(optimizer)
            state = "has already finished; more --steps would continue it" if done == config.steps else "resumes"
            say(f"The run in {folder.path} is at step {done:,} and {state}.")
        if world.is_main:
            write_recipe(folder.recipe, config)
        machine = {"precision": precision, "ranks": world.size, "micro_batch_size": micro}
        job = Job(
            stepper=Stepper(network, optimizer, world, dtype, config),
            feed=Feed(partial(load_micro_batch, corpus, bert, world.device), config.batch_size, micro, world),
            terms=TERMS,
            steps=range(done + 1, config.steps + 1),
            save_model=save_model,
            state={"settings": settings, "kernels": asdict(network.backends), **machine},
        )
        train(job, config, folder)
    return folder.model


def _starting_network(config: PretrainConfig, bert: BertConfig, checkpoint: Checkpoint | None) -> PreTrainingNetwork:
    torch.manual_seed(config.seed)  # On the CPU, so that every rank and every kind of device starts alike.
    network = PreTrainingNetwork(bert)
    network.encoder.recomputes = config.checkpoint_activations
    if not checkpoint and not is_from_scratch(config):
        network.load(str(config.model))
    return network


def _warmup_steps(config: PretrainConfig, checkpoint: Checkpoint | None) -> int:
    if config.warmup_steps is not None:
        return config.warmup_steps
    # A run that is given more steps keeps the warm-up that it had.
    return checkpoint.settings[flag("warmup_steps")] if checkpoint else config.steps // 10


def _fixed_settings(config: PretrainConfig, corpus: Corpus, tokenizer: HfTokenizer) -> dict[str, Any]:
    """Data and tokenizer count by content, so that they may move."""
    is_folder = not is_from_scratch(config) and Path(config.model).is_dir()
    stores = [f"{store.manifest.tokens:,} tokens ({store.manifest.digest[:12]})" for store in corpus.stores]
    return {
        "--model": str(Path(config.model).resolve() if is_folder else config.model),
        "--data": " + ".join(stores),
        "--tokenizer": f"{describe(tokenizer)} ({fingerprint(tokenizer)[:12]})",
        **{flag(field): getattr(config, field) for field in _FIXED},
        "--data-weights": config.data_weights and corpus.shares.round(9).tolist(),
    }


def _introduce(config: PretrainConfig, corpus: Corpus, tokenizer: HfTokenizer, network: PreTrainingNetwork) -> None:
    bert, parameters = network.config, sum(parameter.numel() for parameter in network.parameters())
    epochs = config.steps * config.batch_size / corpus.blocks
    say(f"Tokenizer  {tokenizer.name_or_path}: {describe(tokenizer)}")
    for store, share, blocks in zip(corpus.stores, corpus.shares, corpus.store_blocks, strict=True):
        say_what_is_in(store, tokenizer)
        if len(corpus.stores) > 1:
            say(f"           {share:.1%} of the rows: {share * config.steps * config.batch_size / blocks:,.1f} epochs")
    say(
        f"Corpus     {counted(corpus.blocks, 'row')} of up to {config.seq_len}, with {config.mask_rate:.0%} masked as "
        f"{config.masking}\n"
        f"           unigram entropy {corpus.unigram_entropy():.2f} nats: the loss that word counts alone give"
    )
    if doubts := corpus.doubts():
        say(f"warning: {doubts}")
    shape = f"{bert.num_hidden_layers} layers of width {bert.hidden_size}"
    say(f"Model      {config.model}: {shape}, {parameters / 1e6:.1f}M weights")
    say(
        f"Schedule   {counted(config.steps, 'step')} of {counted(config.batch_size, 'row')} ({epochs:,.1f} epochs), "
        f"rising to lr {config.lr:g} over {config.warmup_steps:,}"
    )
