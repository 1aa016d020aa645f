"""Pre-train a SpanBERT; with no flags, on a built-in demo."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spanbert_fast.cli.flags import WithRecipe, parse_with_recipe
from spanbert_fast.io.files import RUN_RECIPE
from spanbert_fast.io.messages import is_main_process
from spanbert_fast.model.sizes import is_size
from spanbert_fast.pretraining.config import PretrainConfig


@dataclass(kw_only=True, frozen=True)
class Flags(WithRecipe):
    __doc__ = PretrainConfig.__doc__

    recipe: str | None = None
    """A TOML file, or a name: adapt, span-selection, fast, spanbert-base or a baseline. Flags override it. Left out:
    adapt for a trained --model, and the paper's objective for a size."""


def main(arguments: Sequence[str]) -> None:
    config, _ = parse_with_recipe(PretrainConfig, Flags, "pretrain", arguments)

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
