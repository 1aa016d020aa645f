"""How a checkpoint knows its run's examples again."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from spanbert_fast.io.data_report import Finding
from spanbert_fast.io.errors import InputError
from spanbert_fast.training.checkpoint import Checkpoint

DIGEST_VERSION = 2


def digest(task: str, contents: Sequence[list[Any]], version: int) -> dict[str, Any]:
    """Of each example's plain values. A run keeps the `version` that it began with."""
    combined = hashlib.sha256()
    for content in contents:
        combined.update((_version_1(task, content) if version == 1 else json.dumps(content)).encode())
    return {"examples": len(contents), "digest": combined.hexdigest()[:12]}


def refuse_if_realigned(checkpoint: Checkpoint, report: Sequence[Finding]) -> None:
    """The first release placed answers that are not at their offsets in another way, which no digest shows."""
    settings = checkpoint.settings
    if settings.get("task_name") == "qa" and settings.get("corrects_examples") is False:
        for finding in (finding for finding in report if "offset" in finding.what):
            raise InputError(
                f"{finding.place}: this answer is now read otherwise than when the run in "
                f"{checkpoint.folder.parent.parent} began. Start a new run with --model {checkpoint.folder}."
            )


def _version_1(task: str, content: list[Any]) -> str:
    """The text that was hashed in checkpoints of format 1. Its names are those of that time, and must stay."""
    if task == "qa":
        name, text, passage, answers, marks = content
        spelled = ["Mark(text={!a}, start={!a}, end={!a})".format(*mark) for mark in marks]
        listed = f"({spelled[0]},)" if len(spelled) == 1 else f"({', '.join(spelled)})"
        answers = None if answers is None else tuple(answers)
        return f"Question(id={name!a}, text={text!a}, passage={passage!a}, answers={answers!a}, marks={listed})"
    if task == "relation":
        name, text, *entities, label = content
        subject, other = ("Entity(start={!a}, end={!a}, type={!a})".format(*entity) for entity in entities)
        return f"Relation(id={name!a}, text={text!a}, subject={subject}, object={other}, label={label!a})"
    if task == "classify":
        name, texts, label, part = content
        return f"Texts(id={name!a}, texts={tuple(texts)!a}, label={label!a}, part={part!a})"
    name, sentences, clusters, speakers, genre = content
    clusters = [list(map(tuple, cluster)) for cluster in clusters]
    parts = f"sentences={sentences!a}, clusters={clusters!a}, speakers={speakers!a}"
    return f"Document(key={name!a}, {parts}, genre={genre!a})"
