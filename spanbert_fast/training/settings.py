"""A run's settings as a checkpoint records them, and in words.

The keys and values are stored, so they must not change. Most keys are fields of a config. The words are free.
"""

from collections.abc import Mapping
from typing import Any

from spanbert_fast.io.settings import flag

_NAMES = {
    "task_name": "the task",
    "model_checksum": "the checksum of --model's weights",
    "corrects_examples": "whether faulty examples are corrected",
    "digest_version": "the way in which examples are compared",
    "question_version": "the version of the questions' generator",
    "last_step": "the last step",
    "ranks": "the number of ranks",
    "newest_checkpoint": "the newest checkpoint in --out",
}


def name_of(key: str) -> str:
    return _NAMES.get(key) or flag(key)


def in_words(value: Any) -> str:
    match value:
        case None:
            return "left out"
        case {"examples": int(count), "digest": digest}:
            return f"{count:,} examples ({digest})"
        case {"tokens": int(count), "digest": digest}:
            return f"{count:,} tokens ({digest})"
        case {"size": int(size), "lower_case": lower_case, "fingerprint": fingerprint}:
            return f"{size:,} tokens, {'lower-cased' if lower_case else 'case kept'} ({fingerprint})"
        case [dict(), *_]:
            return " + ".join(map(in_words, value))
    return str(value)


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, str]:
    """Among the settings that both have."""
    return {
        key: f"{name_of(key)} was {in_words(before[key])} and is now {in_words(value)}"
        for key, value in now.items()
        if before.get(key, value) != value
    }
