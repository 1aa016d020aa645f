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
from itertools import product
from pathlib import Path

import tyro


@dataclass(kw_only=True, frozen=True)
class Comparison:
    """Compare pre-training recipes by what fine-tuning makes of them."""

    data: tuple[str, ...]
    """The corpus."""
    model: str
    """A size, or a model to continue from."""
    tokens: float
    """Each recipe's budget, counted in full rows."""
    finetune: str
    """The task and flags of `finetune`, in quotes, such as 'qa --train train.json --dev dev.json'."""
    pretrain: str = ""
    """Further flags of `pretrain`, in quotes, as --pretrain='--lr 1e-4'."""
    recipes: tuple[str, ...] = ("bert", "bert-1seq", "spans-1seq", "spanbert")
    """Names or files. The name none is --model as it is."""
    seeds: tuple[int, ...] = (0, 1)
    """Of fine-tuning."""
    batch_size: int = 32
    """Of pre-training."""
    seq_len: int = 512
    """Likewise."""
    jobs: int = 1
    """Commands to run side by side, which share the cores."""
    out: Path = Path("runs/comparison")
    """Each run gets a folder in it."""


def main(comparison: Comparison) -> None:
    if len({Path(recipe).stem for recipe in comparison.recipes}) < len(comparison.recipes):
        sys.exit("error: two of --recipes have one name, and so one folder. Rename one.")
    threads = {"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // comparison.jobs))}

    def call(*arguments: object) -> str:
        command = [sys.executable, "-m", "spanbert_fast", *map(str, arguments)]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=threads | os.environ)
        if done.returncode or not done.stdout:  # A run that was stopped prints no result.
            sys.exit(f"Did not finish: {shlex.join(command[3:])}\nThe same comparison again goes on from there.")
        return done.stdout

    def pretrain(recipe: str) -> str | Path:
        if recipe == "none":
            return comparison.model
        size, length, folder = comparison.batch_size, comparison.seq_len, comparison.out / Path(recipe).stem
        budget = [
            "--batch-size",
            size,
            "--seq-len",
            length,
            "--steps",
            max(1, round(comparison.tokens / size / length)),
        ]
        subject = ["--recipe", recipe, "--model", comparison.model, "--data", *comparison.data, "--out", folder]
        call("pretrain", *shlex.split(comparison.pretrain), *subject, *budget)
        return folder / "model"

    def finetune(recipe: str, seed: int) -> dict[str, object]:
        subject = [
            "--model",
            models[recipe],
            "--seed",
            seed,
            "--out",
            comparison.out / f"{Path(recipe).stem}-seed-{seed}",
        ]
        return json.loads(call("finetune", *shlex.split(comparison.finetune), *subject))

    with ThreadPoolExecutor(comparison.jobs) as pool:
        models = dict(zip(comparison.recipes, pool.map(pretrain, comparison.recipes), strict=True))
        runs = list(product(comparison.recipes, comparison.seeds))
        scores = dict(zip(runs, pool.map(lambda run: finetune(*run), runs), strict=True))
    print(table({recipe: [scores[recipe, seed] for seed in comparison.seeds] for recipe in comparison.recipes}))


def table(scores: dict[str, list[dict[str, object]]]) -> str:
    """Each figure's mean over the seeds, and their standard deviation."""
    names = [name for name, value in next(iter(scores.values()))[0].items() if isinstance(value, float)]
    rows = [["Recipe", *names], ["---"] * (1 + len(names))]
    for recipe, runs in scores.items():
        columns = ([float(str(run[name])) for run in runs] for name in names)
        cells = (
            f"{statistics.mean(own):.1f}" + (f" ± {statistics.stdev(own):.1f}" if runs[1:] else "") for own in columns
        )
        rows.append([f"`{recipe}`", *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    main(tyro.cli(Comparison))
