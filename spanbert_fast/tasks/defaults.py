"""What fine-tuning chooses where its command is silent. `choose` is pure. docs/results.md has the evidence."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spanbert_fast.formats.glue import GLUE
from spanbert_fast.io.messages import counted

_FEWEST_STEPS, _MOST_EPOCHS, _SMALLEST_BATCH = 600, 100, 8
_HELD_SHARE, _LABELS_TO_HOLD_OUT, _EXAMPLES_TO_HOLD_OUT = 0.1, 300, 5
_TINY, _BASE, _LARGE = 128 * 2**0.5, 768 * 12**0.5, 1024 * 24**0.5  # As `EncoderSize.scale` gives them.
_BENCHMARK_LABELS = 5000
_PAPER_S_SPAN, _LONGEST_MENTION = 30, 512
GENTLER = 5  # A student's learning rate is divided by this when it goes from a teacher's labels to the true ones.


class EncoderSize(NamedTuple):
    hidden_size: int
    layers: int
    max_length: int

    @property
    def scale(self) -> float:
        """It grows as the square root of the layers' weights."""
        return self.hidden_size * self.layers**0.5


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """Of the training data, before any is held out."""

    examples: int
    labels: int
    """What a score counts: questions, texts, entities, relations or mentions."""
    text_lengths: Sequence[int]
    span_lengths: Sequence[int] = ()
    """These two are in tokens, and may be of a sample."""
    model_labelled: int = 0
    """If a teacher's examples are trained on in place of these: how many."""
    follow_a_teacher: bool = False
    """Whether the starting model has just learned from a teacher's examples."""


class Chosen(NamedTuple):
    value: Any
    reason: str = ""
    """Empty if it is not worth a line."""


class _Usual(NamedTuple):
    """With data enough. For the paper's tasks, these are the paper's."""

    epochs: int
    batch_size: int
    seq_len: int


_USUAL = {
    "qa": _Usual(4, 32, 512),
    "coref": _Usual(20, 1, 384),
    "entities": _Usual(5, 8, 256),
    "document-relations": _Usual(10, 8, 256),
}
_FOR_SENTENCES = _Usual(10, 32, 128)  # Any other task.


def choose(
    task: str,
    given: Mapping[str, Any],
    data: Statistics,
    encoder: EncoderSize,
    start: Mapping[str, Any],
    ranks: int = 1,
) -> dict[str, Chosen]:
    """The settings that are not `given`. `start` has those of the starting model, if it already does this task."""
    chosen: dict[str, Chosen] = {}

    def settle(name: str, choice: Chosen) -> Any:
        return given[name] if name in given else chosen.setdefault(name, choice).value

    head = settle("head", Chosen(start.get("kind", "light"))) if task == "coref" else None
    start = start if head == start.get("kind") else {}
    is_benchmark = bool(given.get("task")) or data.labels >= _BENCHMARK_LABELS
    is_of_the_paper = task in ("qa", "classify", "relation") or head == "paper"
    multiple = ranks * given.get("micro_batch_size", 1)
    for name, choice in _for_a_student(task, data, encoder, multiple).items():
        settle(name, choice)
    settle("lr", _learning_rate(encoder, is_of_the_paper and is_benchmark, head))
    length = settle("seq_len", _sequence_length(task, data, encoder, bool(given.get("task"))))
    share = 0 if "dev" in given else settle("dev_share", _held_share(data))

    samples = (1 - share) * data.examples * _samples_for_an_example(task, data, length, given)
    usual_epochs = GLUE[given["task"]].epochs if given.get("task") else _USUAL.get(task, _FOR_SENTENCES).epochs
    most_samples = math.inf if given.get("task") else samples * given.get("epochs", usual_epochs)
    batch = settle("batch_size", _batch_size(task, most_samples, multiple))
    epochs = settle(
        "epochs", Chosen(float(usual_epochs)) if given.get("task") else _epochs(usual_epochs, samples / batch)
    )
    settle("stop_early", Chosen("epochs" not in given and epochs > usual_epochs))

    if task == "classify":
        settle("windows", Chosen(not given.get("task")))
    elif task == "qa":
        settle("max_answer", _longest_span(data, "answers", max(_PAPER_S_SPAN, start.get("max_answer", 0)), length))
    elif task == "entities":
        needed = int(np.quantile(data.span_lengths or [1], 0.995, method="higher")) + 2
        settle("max_span", Chosen(max(needed, start.get("max_span", 10)), "it holds nearly all the entities"))
    if task in ("entities", "document-relations", "coref"):
        settle("language", Chosen(start.get("language", "en")))
    if head:
        # The start's head is kept only in its own shape.
        longest = _longest_span(data, "mentions", _PAPER_S_SPAN, _LONGEST_MENTION)
        settle("max_span", Chosen(start["max_span"]) if start else longest)
        for name, value in _coreference_head(head, encoder, length, start).items():
            settle(name, Chosen(value))
    return chosen


def _for_a_student(task: str, data: Statistics, encoder: EncoderSize, multiple: int) -> dict[str, Chosen]:
    rate = _learning_rate(encoder, False, None).value
    if data.follow_a_teacher:
        gentle = Chosen(rate / GENTLER, "a full run on the true labels would undo what the teacher taught")
        return {"lr": gentle, "epochs": Chosen(5.0), "stop_early": Chosen(False)}
    if not data.model_labelled:
        return {}
    # A little text is repeated often, and the run grows with the square root of the text, down to one epoch. A larger
    # student needs fewer passes than the two-layer BERT, and each costs it more.
    batch = 1 if task == "coref" else 32
    steps_in_an_epoch = data.model_labelled / batch
    passes = math.sqrt(10_000 / steps_in_an_epoch) / max(1, encoder.scale / _TINY)
    epochs = max(min(20, round(passes)), min(_MOST_EPOCHS, math.ceil(_FEWEST_STEPS / max(1, steps_in_an_epoch))))
    return {
        "lr": Chosen(rate),
        "batch_size": Chosen(math.ceil(min(batch, data.model_labelled) / multiple) * multiple),
        "epochs": Chosen(float(epochs)),
        "stop_early": Chosen(False),
    }


def epochs_with_terms(examples: int) -> float:
    """For a teacher of passages that a list of terms has marked. With more, it would learn that the list is whole."""
    return float(min(_MOST_EPOCHS, max(3, round(250 * _SMALLEST_BATCH / examples))))


def _learning_rate(encoder: EncoderSize, is_as_in_the_paper: bool, head: str | None) -> Chosen:
    if is_as_in_the_paper and encoder.scale >= _BASE:
        return Chosen(
            1e-5 if head and encoder.scale >= _LARGE else 2e-5, "the paper's, for data and a model this large"
        )
    rate = float(f"{min(1e-3, 0.09 / encoder.scale):.0e}")
    return Chosen(rate, f"it suits {counted(encoder.layers, 'layer')} of size {encoder.hidden_size}")


def _sequence_length(task: str, data: Statistics, encoder: EncoderSize, is_glue: bool) -> Chosen:
    length, reason = _USUAL.get(task, _FOR_SENTENCES).seq_len, ""
    if task == "coref":
        length = 512 if encoder.hidden_size >= 1024 else 384 if encoder.hidden_size >= 384 else 256
    elif task in ("classify", "relation") and not is_glue:
        needed = int(np.quantile(data.text_lengths, 0.99, method="higher")) + 4
        if needed > length:
            length = 2 ** math.ceil(math.log2(needed))
            reason = "it holds 99% of the texts" if needed <= encoder.max_length else "the most that the model takes"
    return Chosen(min(length, encoder.max_length), reason)


def _held_share(data: Statistics) -> Chosen:
    if data.labels >= _LABELS_TO_HOLD_OUT and data.examples >= _EXAMPLES_TO_HOLD_OUT:
        return Chosen(_HELD_SHARE, "there is no --dev")
    return Chosen(0.0, "there are too few labels to spare any, or to score on them")


def _samples_for_an_example(task: str, data: Statistics, length: int, given: Mapping[str, Any]) -> float:
    """On average, and roughly. In the other tasks an example is one sample, however long."""
    lengths = np.array(data.text_lengths)
    if task == "qa" and given.get("train_windows") == 0:
        step = min(given.get("window_step", 128), length / 2)
        return float(np.mean(1 + np.ceil(np.maximum(0, lengths - length) / step)))
    if task in ("entities", "document-relations"):
        return float(np.mean(np.where(lengths < length, 1, np.ceil(lengths / (0.7 * length)))))
    return 1.0


def _batch_size(task: str, samples_in_the_run: float, multiple: int) -> Chosen:
    size, reason = _USUAL.get(task, _FOR_SENTENCES).batch_size, ""
    while size > _SMALLEST_BATCH and samples_in_the_run / size < _FEWEST_STEPS:
        size, reason = size // 2, "small batches give few examples more steps"
    return Chosen(math.ceil(size / multiple) * multiple, reason)


def _epochs(usual: int, steps_in_an_epoch: float) -> Chosen:
    """A step may hold several epochs of very few examples."""
    steps = min(_FEWEST_STEPS, _MOST_EPOCHS * max(1, steps_in_an_epoch))
    if (needed := math.ceil(steps / steps_in_an_epoch)) > usual:
        return Chosen(float(needed), f"for about {steps:.0f} steps, unless it stops learning sooner")
    return Chosen(float(usual))


def _longest_span(data: Statistics, noun: str, usual: int, most: int) -> Chosen:
    lengths = data.span_lengths or [0]
    if np.quantile(lengths, 0.98, method="higher") <= usual:
        return Chosen(usual)
    needed = math.ceil(1.1 * np.quantile(lengths, 0.99, method="higher"))
    return Chosen(max(usual, min(needed, most)), f"it holds nearly all the {noun}")


def _coreference_head(head: str, encoder: EncoderSize, length: int, start: Mapping[str, Any]) -> dict[str, Any]:
    size = encoder.hidden_size
    if head == "light":
        settings = {"head_lr": 5e-4 if size >= 1024 else 1e-3, "head_width": 512, "train_segments": 1536 // length or 1}
    else:  # From base on, these are the paper's.
        head_lr = 3e-4 if size >= 1024 else 1e-4 if size >= 768 else 3e-4 if size >= 384 else 6e-4
        settings = {"head_lr": head_lr, "head_width": min(3000, 3000 * size // 768), "train_segments": 3}
        settings |= {"antecedents": 50, "refinements": start.get("refinements", 1)}
    return settings | ({"head_width": start["width"]} if start else {})
