"""Score a saved model's MLM and SBO heads on fixed masks."""

import json
import sys
from collections.abc import Sequence

from spanbert_fast.cli.flags import parse
from spanbert_fast.io.messages import aligned, counted, is_main_process, say
from spanbert_fast.io.settings import values_of
from spanbert_fast.pretraining.config import EvaluateConfig


def main(arguments: Sequence[str]) -> None:
    config = parse(EvaluateConfig, "evaluate", arguments)

    from spanbert_fast.pretraining.evaluate import evaluate

    metrics = evaluate(**values_of(config))
    heads = [head for head in ("mlm", "sbo", "nsp", "selection") if metrics.get(f"{head}_loss") is not None]
    if is_main_process() and sys.stdout.isatty():
        rows = [
            [head.upper(), f"{metrics[f'{head}_loss']:.4f}", f"{metrics[f'{head}_accuracy']:.1%}"] for head in heads
        ]
        print(aligned([["head", "loss", "accuracy"], *rows]))
        if metrics["targets"]:
            say(f"On {counted(metrics['targets'], 'masked token')}. A pipe or a file gets JSON, by span length too.")
    elif is_main_process():
        if "mlm" in heads:
            say(f"`loss` is {' + '.join(heads).upper()}, so compare models with other heads by `mlm_loss`.")
        print(json.dumps(metrics))
