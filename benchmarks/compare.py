"""Pre-train several recipes on one corpus with one token budget, fine-tune each over several seeds, and compare.

It only calls the commands, which resume, so the same command again goes on where it stopped. See docs/results.md.
"""

import json
import os
import shlex
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product, starmap
from pathlib import Path

import tyro

from spanbert_fast.cli.flags import WithRecipe, parse_with_recipe
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.sources import sources_of
from spanbert_fast.pretraining.config import PretrainConfig
from spanbert_fast.workflows.tasks import TASKS

_SET_HERE = {"pretrain": "recipe model data out batch-size seq-len steps", "finetune": "model seed out"}


@dataclass(kw_only=True, frozen=True)
class Comparison:
    """Compare pre-training recipes by what fine-tuning makes of them."""

    data: tuple[str, ...]
    """The corpus."""
    model: str
    """A size, or a model to continue from."""
    tokens: float
    """Each recipe's budget, such as 16e6. Every sequence counts as full."""
    finetune: str
    """The task and flags of `finetune`, in quotes, such as 'qa --train train.json --dev dev.json'."""
    pretrain: str = ""
    """Further flags of `pretrain`, in quotes, as --pretrain='--lr 1e-4'."""
    recipes: tuple[str, ...] = ("bert", "bert-1seq", "spans-1seq", "spanbert")
    """Names or files. The name none is --model as it is."""
    seeds: tuple[int, ...] = (0, 1)
    """Of fine-tuning. Each recipe is pre-trained once, so the spreads leave that seed's effect out."""
    batch_size: int = 32
    """Of pre-training."""
    seq_len: int = 512
    """Likewise."""
    jobs: int = 1
    """Commands to run side by side, which share the cores."""
    out: Path = Path("runs/comparison")
    """Each run gets a folder in it."""

    def pretraining(self, recipe: str) -> list[str]:
        steps = max(1, round(self.tokens / self.batch_size / self.seq_len))
        subject = ["--recipe", recipe, "--model", self.model, "--data", *self.data, "--out", self._folder(recipe)]
        budget = ["--batch-size", self.batch_size, "--seq-len", self.seq_len, "--steps", steps]
        return [*shlex.split(self.pretrain), *map(str, subject + budget)]

    def finetuning(self, recipe: str, seed: int) -> list[str]:
        model = self.model if recipe == "none" else self._folder(recipe) / "model"
        subject = ["--model", model, "--seed", seed, "--out", f"{self._folder(recipe)}-seed-{seed}"]
        return [*shlex.split(self.finetune), *map(str, subject)]

    def check(self) -> None:
        """A mistake should show now, and not after hours of pre-training."""
        if min(self.tokens, self.batch_size, self.seq_len, self.jobs, len(self.seeds), len(self.recipes)) < 1:
            raise InputError("--tokens, --batch-size, --seq-len, --jobs, --seeds and --recipes each need at least one.")
        if len(set(map(self._folder, self.recipes))) < len(self.recipes) or len(set(self.seeds)) < len(self.seeds):
            raise InputError("two of --recipes or of --seeds have one name, and so one folder. Change one.")
        for command, names in _SET_HERE.items():
            given = {word.partition("=")[0].replace("_", "-") for word in shlex.split(getattr(self, command))}
            if clash := given & {f"--{name}" for name in names.split()}:
                raise InputError(f"--{command} holds {min(clash)}, which the comparison sets itself. Leave it out.")
        for recipe in set(self.recipes) - {"none"}:
            parse_with_recipe(PretrainConfig, WithRecipe, "pretrain", self.pretraining(recipe))
        task, *flags = self.finetuning("none", 0)
        if task not in TASKS:
            raise InputError(f"--finetune must start with its task: one of {', '.join(TASKS)}.")
        config, _ = parse_with_recipe(TASKS[task].finetune_config, WithRecipe, f"finetune {task}", flags)
        if not config.train:
            raise InputError("--finetune names no training data. Add --train to it.")
        sources_of([*config.train, *(config.dev or ())])

    def _folder(self, recipe: str) -> Path:
        return self.out / Path(recipe).stem


def main(comparison: Comparison) -> None:
    try:
        comparison.check()
    except (InputError, ValueError) as error:
        sys.exit(f"error: {error}")
    threads = {"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // comparison.jobs))}

    def call(name: str, arguments: list[str]) -> str:
        command = [sys.executable, "-m", "spanbert_fast", name, *arguments]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=threads | os.environ)
        if done.returncode or not done.stdout:  # A run that was stopped prints no result.
            mend = "Mend what it names; then the" if done.returncode else "The"
            sys.exit(f"Did not finish: {shlex.join(command[3:])}\n{mend} same comparison goes on from there.")
        return done.stdout

    trained = [comparison.pretraining(recipe) for recipe in comparison.recipes if recipe != "none"]
    runs = list(product(comparison.recipes, comparison.seeds))
    with ThreadPoolExecutor(comparison.jobs) as pool:
        list(pool.map(partial(call, "pretrain"), trained))
        printed = pool.map(partial(call, "finetune"), starmap(comparison.finetuning, runs))
        scores = dict(zip(runs, map(json.loads, printed), strict=True))
    print(table({recipe: [scores[recipe, seed] for seed in comparison.seeds] for recipe in comparison.recipes}))


def table(scores: dict[str, list[dict[str, object]]]) -> str:
    """Each metric's mean over the seeds, and their standard deviation."""
    names = [name for name, value in next(iter(scores.values()))[0].items() if isinstance(value, float)]
    rows = [["Recipe", *names], ["---"] * (1 + len(names))]
    for recipe, runs in scores.items():
        columns = ([float(str(run[name])) for run in runs] for name in names)
        cells = (
            f"{statistics.mean(values):.1f}" + (f" ± {statistics.stdev(values):.1f}" if len(runs) > 1 else "")
            for values in columns
        )
        rows.append([f"`{recipe}`", *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    main(tyro.cli(Comparison))
