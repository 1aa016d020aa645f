"""The commands around pre-training: `pretrain`, `evaluate`, `fill` and `report`."""

import json
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import tyro
from rich.console import Console
from rich.table import Table

from spanbert_fast.cli.flags import Given
from spanbert_fast.io.files import RUN_RECIPE
from spanbert_fast.io.messages import aligned, counted, is_main_process, log
from spanbert_fast.io.settings import Settings, values_of
from spanbert_fast.model.sizes import is_size
from spanbert_fast.pretraining.config import EvaluateConfig, PretrainConfig
from spanbert_fast.training.config import with_recipe


@dataclass(kw_only=True, frozen=True)
class PretrainFlags:
    __doc__ = PretrainConfig.__doc__

    recipe: str | None = None
    """A TOML file, or a name: adapt, span-selection, fast, spanbert-base or a baseline. Flags override it. Left out:
    adapt for a trained --model, and the paper's objective for a size."""


def run_pretrain(given: Given) -> None:
    config = with_recipe(PretrainConfig, given, "pretrain")

    from spanbert_fast.pretraining.run import pretrain

    model = str(pretrain(config))
    if is_main_process():
        config = PretrainConfig.from_recipe(Path(model).parent / RUN_RECIPE)  # With what the run chose or had stored.
        print(f"The model is in {model}")
        print(f"  Open it in Transformers:  AutoModel.from_pretrained({model!r})")
        print(f"  Fine-tune it:             spanbert-fast finetune qa --model {shlex.quote(model)} --train FILE")
        if not is_size(config.model):
            both = shlex.join([str(config.model), model])
            print(f"  See whether it helped:    spanbert-fast compare qa --models {both} --train FILE")
        if config.data:
            recipe = [] if config.mlm else ["--recipe", "span-selection"]
            flags = shlex.join([*recipe, "--model", model])
            print(f"  Train it on more text:    spanbert-fast pretrain {flags} --data PATH")
        else:
            print("  Train on your own text:   spanbert-fast pretrain --data PATH --model mini")


def run_evaluate(given: Given) -> None:
    config = EvaluateConfig(**given)

    from spanbert_fast.pretraining.evaluate import evaluate

    metrics = evaluate(**values_of(config))
    heads = [head for head in ("mlm", "sbo", "nsp", "selection") if metrics.get(f"{head}_loss") is not None]
    if is_main_process() and sys.stdout.isatty():
        rows = [
            [head.upper(), f"{metrics[f'{head}_loss']:.4f}", f"{metrics[f'{head}_accuracy']:.1%}"] for head in heads
        ]
        print(aligned([["head", "loss", "accuracy"], *rows]))
        if metrics["targets"]:
            log(f"On {counted(metrics['targets'], 'masked token')}. A pipe or a file gets JSON, by span length too.")
    elif is_main_process():
        if "mlm" in heads:
            log(f"`loss` is {' + '.join(heads).upper()}, so compare models with other heads by `mlm_loss`.")
        print(json.dumps(metrics))


@dataclass(kw_only=True, frozen=True)
class FillFlags(Settings):
    """Show the MLM and SBO heads' best tokens for each [MASK] in a text."""

    text: tyro.conf.Positional[str]
    """The text, in quotes, with one [MASK] for each token."""
    model: str | None = None
    """A folder or hub name; by default the newest pre-trained model under runs/, or else BERT."""
    tokenizer: str | None = None
    """For a model that comes without one."""
    top: int = 3
    """How many tokens to show for each mask."""


def run_fill(given: Given) -> None:
    flags = FillFlags(**given)

    from spanbert_fast.pretraining.fill import default_model, fill

    model = flags.model or default_model()
    if not flags.model:
        log(f"Using {model}; --model names another.")
    heads = fill(flags.text, model, tokenizer=flags.tokenizer, top=flags.top)
    table = Table("Mask", *heads, box=None, padding=(0, 3, 0, 0))
    for number, guesses in enumerate(zip(*heads.values(), strict=True), start=1):
        cells = ("  ".join(f"{token} {chance:.0%}" for token, chance in best.items()) for best in guesses)
        table.add_row(str(number), *cells)
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 10_000).print(table)


@dataclass(kw_only=True, frozen=True)
class ReportFlags(Settings):
    """Draw the losses, validation, learning rate, loss scale and speed of runs."""

    runs: tyro.conf.Positional[tuple[str, ...]]
    """Runs' folders, or their metrics.jsonl files. A run may still be going."""
    out: str = "report.png"
    """The picture: a .png, .svg or .pdf file."""


def run_report(given: Given) -> None:
    flags = ReportFlags(**given)

    from spanbert_fast.workflows.report import report

    report(*flags.runs, out=flags.out)
    print(flags.out)
