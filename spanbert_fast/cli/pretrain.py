"""Pre-train a SpanBERT; with no flags, on a built-in demo."""

import argparse
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from spanbert_fast.cli.flags import parse
from spanbert_fast.console import is_main_process
from spanbert_fast.pretraining.config import PretrainConfig


@dataclass(kw_only=True, frozen=True)
class Flags(PretrainConfig):
    __doc__ = PretrainConfig.__doc__

    recipe: str | None = None
    """spanbert-base, spanbert-large or a TOML file of settings. Flags override it."""


def main(arguments: Sequence[str]) -> None:
    # The recipe supplies the other flags' defaults, so it is read first.
    first = argparse.ArgumentParser("spanbert-fast pretrain", add_help=False, allow_abbrev=False)
    first.add_argument("--recipe")
    recipe = first.parse_known_args(arguments)[0].recipe
    defaults = PretrainConfig() if recipe is None else PretrainConfig.from_recipe(recipe)
    settings = asdict(parse(Flags, "pretrain", arguments, Flags(**asdict(defaults))))
    del settings["recipe"]
    config = PretrainConfig(**settings)

    from spanbert_fast.pretraining.run import pretrain

    model = str(pretrain(config))
    if is_main_process():
        print(f"The model is in {model}")
        print(f"  Open it in Transformers:  AutoModel.from_pretrained({model!r})")
        if config.data:
            print(f"  Train it on more text:    spanbert-fast pretrain --model {shlex.quote(model)} --data PATH")
        else:
            print("  Train on your own text:   spanbert-fast pretrain --data PATH --model mini")
