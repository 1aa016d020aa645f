"""Score a saved model's MLM and SBO heads on fixed masks."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from spanbert_fast.cli.flags import parse
from spanbert_fast.console import aligned, counted, is_main_process, say
from spanbert_fast.data.config import MaskingConfig, TextConfig
from spanbert_fast.pretraining.config import PretrainConfig
from spanbert_fast.settings import check_types
from spanbert_fast.training.config import Device, Kernels, Precision


@dataclass(kw_only=True, frozen=True)
class Flags(TextConfig, MaskingConfig):
    __doc__ = __doc__

    model: str
    """A model's or a checkpoint's folder, or a hub name."""
    data: tuple[str, ...]
    """Files, folders, patterns or prepared stores."""
    val_share: float | None = None
    """Score only the documents that a run with this --val-share held out of --data."""
    val_rows: int = PretrainConfig.val_rows
    """The most rows to score; they are a fixed, even sample."""
    seq_len: int | None = None
    """Tokens in a row; by default 512. Give the run's own to get the run's figures."""
    nsp: bool = False
    """Score rows of two segments, and next-sentence prediction too, as a run with --nsp does."""
    tokenizer: str | None = None
    """For a model that comes without one."""
    device: Device = "auto"
    """As in pre-training."""
    precision: Precision = "auto"
    """As in pre-training."""
    kernels: Kernels = "auto"
    """As in pre-training."""


def main(arguments: Sequence[str]) -> None:
    flags = parse(Flags, "evaluate", arguments)
    check_types(flags)
    config = PretrainConfig(**asdict(flags), val_data=None if flags.val_share else flags.data)

    from spanbert_fast.pretraining.evaluate import evaluate

    figures = evaluate(config)
    heads = [head for head in ("mlm", "sbo", "nsp") if figures.get(f"{head}_loss") is not None]
    if is_main_process() and sys.stdout.isatty():
        rows = [
            [head.upper(), f"{figures[f'{head}_loss']:.4f}", f"{figures[f'{head}_accuracy']:.1%}"] for head in heads
        ]
        print(aligned([["head", "loss", "accuracy"], *rows]))
        say(f"On {counted(figures['targets'], 'masked piece')}. A pipe or a file gets JSON, by span length too.")
    elif is_main_process():
        say(f"`loss` is {' + '.join(heads).upper()}, so compare models with other heads by `mlm_loss`.")
        print(json.dumps(figures))
