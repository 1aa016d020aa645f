"""Bringing an earlier release's checkpoint state up to date, in memory. The checkpoint is not changed.

Version 1 had flags and phrases for keys, and sentences for some values. All of them are spelled out here.
"""

import re
from typing import Any

_KEYS = {
    "the task": "task_name",
    "the checksum of --model's weights": "model_checksum",
    "the last step": "last_step",
    "the number of ranks": "ranks",
}
# What a run did that began before these were recorded. The first was added within version 2.
_COREFERENCE: dict[str, Any] = {"head": "paper"}
_PRETRAINING_DEFAULTS = {"sbo": True, "nsp": False}
_FINETUNING_DEFAULTS = {"corrects_examples": False, "digest_version": 1}
_GLUE = {"task_name": "classify", "threshold": 0.5}
RECORDED_LATER = ("language", "windows", "max_span", "train_windows")
"""Settings of fine-tuning that a checkpoint may lack."""


def with_later_settings(settings: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in settings.items() if value is not None or name not in RECORDED_LATER}
    return (_COREFERENCE if settings.get("task_name") == "coref" else {}) | settings


def from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    settings = _settings(state["settings"])
    if "task_name" not in settings:
        settings = _PRETRAINING_DEFAULTS | settings
    else:
        settings = _FINETUNING_DEFAULTS | settings | (_GLUE if settings["task_name"] == "glue" else {})
    return state | {
        "settings": settings,
        "free_settings": _settings(state.get("free_settings", {})),
        "starting_score": _starting_score(state.get("starting_scores", {})),
    }


def _settings(old: dict[str, Any]) -> dict[str, Any]:
    settings = {_KEYS.get(key) or key.removeprefix("--").replace("-", "_"): value for key, value in old.items()}
    for key, value in settings.items():
        if key == "data":
            settings[key] = _stores(str(value))
        elif key in ("train", "dev") and (found := re.fullmatch(r"([\d,]+) examples \((\w+)\)", str(value))):
            settings[key] = {"examples": _number(found[1]), "digest": found[2]}
        elif key == "tokenizer" and (found := re.fullmatch(r"([\d,]+) pieces, (.*) \((\w+)\)", str(value))):
            lower_case = found[2] == "lower-cased"
            settings[key] = {"size": _number(found[1]), "lower_case": lower_case, "fingerprint": found[3]}
    return settings


def _starting_score(scores: dict[str, Any]) -> dict[str, Any] | None:
    """There was at most one. Its key was "dev", or such as "1024 rows of 5,000 tokens (faa47a406fcf)"."""
    for data, value in scores.items():
        count, _, stores = data.partition(" rows of ")
        return {"value": value, "scored_on": {"sequences": int(count), "data": _stores(stores)} if stores else None}
    return None


def _stores(text: str) -> list[dict[str, Any]]:
    found = re.findall(r"([\d,]+) tokens \((\w+)\)", text)
    return [{"tokens": _number(count), "digest": digest} for count, digest in found]


def _number(text: str) -> int:
    return int(text.replace(",", ""))
