"""What a run chooses where its command is silent. These are pure functions. docs/results.md has the evidence."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from spanbert_fast.data.held_out import SMALLEST_STORE
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.sizes import is_size
from spanbert_fast.pretraining.config import PretrainConfig
from spanbert_fast.training.config import resumed

# They are defaults, and not in adapt.toml, so that a resumed run's own settings come before them.
_ADAPTING = {
    "question_share": 0.5, "selection_weight": 0.5, "mask_rate": 0.3, "geometric_p": 0.6, "decay_share": 0.3,
    "dropout": 0.0,
}  # fmt: skip
_SHORT_LENGTH = 64

_DEMO_STEPS = 800
_HELD_SHARE, _MOST_HELD_TOKENS, _FEWEST_TOKENS_TO_HOLD_OUT = 0.05, 250_000, 5_000
_TOKENS_IN_A_BATCH, _MOST_STEPS_BEFORE_THE_BATCH_GROWS = 6000, 12_500


@dataclass(frozen=True, kw_only=True)
class KnownSettings:
    """A run's settings as far as they are known before its model and its corpus are."""

    config: PretrainConfig
    given: Mapping[str, Any]
    """What the command or the stored recipe says."""
    chosen: dict[str, Any]
    is_stored: bool


@dataclass(frozen=True, kw_only=True)
class Sizes:
    tokens: int
    sequences: int
    """These two are of one epoch."""
    hidden_size: int
    ranks: int


def fill_in(given: Mapping[str, Any], stored: Mapping[str, Any] | None) -> KnownSettings:
    """`stored` is the recipe of the run that is resumed, if any."""
    chosen: dict[str, Any] = {}
    if stored is not None:
        given = resumed(given, stored)
    elif "model" not in given and given.get("span_selection"):
        raise InputError(
            "span selection, which the recipes adapt and span-selection have, goes on from a trained encoder. Name "
            "one with --model, such as google-bert/bert-base-cased. For a new model, use --recipe fast."
        )
    elif not is_size(given.get("model", PretrainConfig.model)):
        # Each other recipe says what a sequence holds.
        if not {"nsp", "span_selection"} & given.keys():
            chosen = PretrainConfig.from_recipe("adapt").given()
        if _adapts(PretrainConfig(**chosen | dict(given))):
            chosen |= _ADAPTING
        chosen = {name: value for name, value in chosen.items() if name not in given}
    return KnownSettings(
        config=PretrainConfig(**chosen, **given), given=given, chosen=chosen, is_stored=stored is not None
    )


def corpus_defaults(config: PretrainConfig, store_tokens: Sequence[int], documents: int) -> dict[str, Any]:
    """What decides how the text is cut into sequences."""
    assert config.seq_len
    chosen = _validation(config, store_tokens)
    is_long = min(config.seq_len, sum(store_tokens) / documents) >= 2 * _SHORT_LENGTH
    if _adapts(config) and is_long and config.decay_share and config.short_seq_len is None:
        chosen["short_seq_len"] = _SHORT_LENGTH
    return chosen


def _validation(config: PretrainConfig, store_tokens: Sequence[int]) -> dict[str, Any]:
    if not config.data or config.val_data or config.val_share is not None:
        return {}
    assert config.seq_len
    if max(store_tokens) < max(_FEWEST_TOKENS_TO_HOLD_OUT, SMALLEST_STORE * config.seq_len):
        return {"val_share": 0.0}
    share = min(_HELD_SHARE, _MOST_HELD_TOKENS / sum(store_tokens))
    return {"val_share": _rounded(share, 1), "val_split": "passages"}


def schedule_defaults(config: PretrainConfig, sizes: Sizes, chooses_batch: bool) -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    epochs = _epochs(sizes.tokens, is_size(config.model))
    if chooses_batch and _adapts(config):
        chosen["batch_size"] = _batch_size(sizes, epochs, sizes.ranks * (config.micro_batch_size or 1))
    if config.steps is None:
        steps = epochs * sizes.sequences / chosen.get("batch_size", config.batch_size)
        chosen["steps"] = max(10, round(_rounded(steps, 2))) if config.data else _DEMO_STEPS
    if config.lr is None:
        chosen["lr"] = _learning_rate(config, sizes.hidden_size)
    if config.val_every is None:
        chosen["val_every"] = min(500, max(50, (config.steps or chosen["steps"]) // 10))
    return chosen


def _adapts(config: PretrainConfig) -> bool:
    return config.span_selection and config.mlm and not is_size(config.model)


def _epochs(tokens: int, is_from_scratch: bool) -> float:
    """A small corpus is repeated often, and the run grows with the square root of the corpus, down to one epoch."""
    most, tokens_for_one_epoch = (40, 1e9) if is_from_scratch else (20, 1.5e7)
    return min(most, max(1, math.sqrt(tokens_for_one_epoch / tokens)))


def _batch_size(sizes: Sizes, epochs: float, multiple: int) -> int:
    """Small batches give a short run many updates. A long run takes larger ones, which keep GPUs busy."""
    tokens = max(_TOKENS_IN_A_BATCH, epochs * sizes.tokens / _MOST_STEPS_BEFORE_THE_BATCH_GROWS)
    sequences = min(2048, sizes.sequences, tokens * sizes.sequences / sizes.tokens)
    return math.ceil((8 * round(sequences / 8) or sequences) / multiple) * multiple


def _learning_rate(config: PretrainConfig, hidden_size: int) -> float:
    # Span selection is a new skill, which a trained model too learns best at a new model's rate.
    if not is_size(config.model) and not config.span_selection:
        return 5e-5
    if _adapts(config) and hidden_size > 768:
        return 5e-5
    if hidden_size <= 128:
        return 1e-3
    return 5e-4 if hidden_size <= 256 else 1e-4


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")
