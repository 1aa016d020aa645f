"""What the predictors share: opening a fine-tuned model, and running it on batches of a good size."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from spanbert_fast.errors import InputError, RunError
from spanbert_fast.model.network import Network
from spanbert_fast.model.pretrained import TASK_KEY, other_head
from spanbert_fast.ops.backend import launching_on
from spanbert_fast.ops.choice import backends_of
from spanbert_fast.ops.faults import advice_on_faults
from spanbert_fast.training.config import Kernels, Precision
from spanbert_fast.training.hardware import DTYPES, choose_precision, prediction_device
from spanbert_fast.training.memory import advice_on_memory
from spanbert_fast.training.passes import autocast
from spanbert_fast.training.starting_model import open_trained, row_length, set_dropout

_Network = TypeVar("_Network", bound=Network)
# On a CPU, a batch is quickest while its activations stay in the cache.
TOKENS_AT_ONCE = {"cpu": 2048, "cuda": 32768}


class TrainedModel:
    def __init__(
        self, model: str | os.PathLike[str], task: str, head: str, tokenizer: str | os.PathLike[str] | None = None
    ) -> None:
        self.name, self._task, self._head = os.fspath(model), task, head
        self.bert, self.tokenizer = open_trained(
            self.name, None if tokenizer is None else os.fspath(tokenizer), takes_tokenizer=task in ("qa", "glue")
        )
        set_dropout(self.bert, 0)
        self.settings: dict[str, Any] = getattr(self.bert, TASK_KEY, {})
        self._headless = InputError(
            f"{self.name}: it has no {head} head, so its answers would be noise. Train one with "
            f"`spanbert-fast finetune {task}`."
        )
        if (own := self.settings.get("name", task)) != task:
            raise InputError(f"{self.name}: it has no {head} head, being fine-tuned for {own}. Use `predict {own}`.")

    def require(self, *names: str) -> dict[str, Any]:
        """The settings, for a task whose models only we write."""
        if not self.settings.keys() >= set(names):
            raise self._headless
        return self.settings

    @property
    def labels(self) -> list[str]:
        names: Any = self.bert.id2label
        return [names[number] for number in sorted(names)]

    def row_length(self, seq_len: int | None, default: int) -> int:
        if seq_len is not None and seq_len < 8:
            raise InputError(f"--seq-len is {seq_len}, but it must be at least 8.")
        return row_length(seq_len or self.settings.get("seq_len"), default, self.bert, self.name)

    def fill(
        self, network: _Network, device: str | torch.device | None, precision: Precision, kernels: Kernels
    ) -> _Network:
        for name, value, kind in (("--precision", precision, Precision), ("--kernels", kernels, Kernels)):
            if value not in get_args(kind):
                raise InputError(f"{name} is {value!r}, but it must be one of {', '.join(get_args(kind))}.")
        if purpose := other_head(self.bert, network.architecture):
            raise InputError(
                f"{self.name}: it has no {self._head} head: its own is for {purpose} ({self.bert.architectures}). "
                f"Train one with `spanbert-fast finetune {self._task}`."
            )
        if network.load_trained(self.name):
            raise self._headless
        device = prediction_device(device)
        network.eval().requires_grad_(False).to(device)
        network.prediction_dtype = dtype = DTYPES[choose_precision(precision, device, kernels)]
        if kernels != "auto":
            network.backends = backends_of(network.choose_kernels(kernels, device, dtype))
        network.weight_copies(dtype)
        return network


@contextmanager
def predicting(network: Network, leaner: str = "lower --seq-len") -> Iterator[None]:
    device = network.device
    with (
        advice_on_memory(leaner),
        advice_on_faults(device, "prediction"),
        launching_on(device),
        autocast(device, network.prediction_dtype),
    ):
        yield


def finite(logits: Tensor) -> NDArray[np.float32]:
    if not np.isfinite(values := logits.float().cpu().numpy()).all():
        raise RunError("a logit is not finite: the weights are broken, or overflow fp16. Try --precision fp32.")
    return values


def in_batches(
    run: Callable[[Sequence[int]], Tensor], lengths: Sequence[int], outputs: Sequence[int], device: torch.device
) -> list[NDArray[np.float32]]:
    """Each row's logits. `run` takes the numbers of some rows, and gives so many `outputs` for each, end to end.

    Rows of like length go together, since PyTorch's attention, where it is used, pads them.
    """
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    if not (results := [run(order[part]) for part in parts([lengths[n] for n in order], TOKENS_AT_ONCE[device.type])]):
        return []
    in_order = np.split(finite(torch.cat(results)), np.cumsum([outputs[n] for n in order[:-1]], dtype=int))
    return [in_order[place] for place in np.argsort(order)]


def parts(sizes: Sequence[int], most: int) -> Iterator[slice]:
    """Runs of items whose sizes add up to at most `most`, or single items."""
    first = total = 0
    for number, size in enumerate(sizes):
        if total + size > most and number > first:
            yield slice(first, number)
            first, total = number, 0
        total += size
    if sizes:
        yield slice(first, len(sizes))


def texts_of(value: object) -> list[str]:
    """One text or many, as a list."""
    texts: list[Any] = (
        list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) else [value]
    )
    if wrong := [type(text).__name__ for text in texts if not isinstance(text, str)]:
        raise InputError(f"a text is of type {wrong[0]}. Give each as a string.")
    return texts


def paired_texts(one: object, other: object, names: tuple[str, str]) -> list[tuple[str, str]]:
    """A single text goes with each of a list."""
    ones, others = texts_of(one), texts_of(other)
    if isinstance(one, str):
        ones *= len(others)
    elif isinstance(other, str):
        others *= len(ones)
    if len(ones) != len(others):
        raise InputError(f"there are {len(ones)} {names[0]} and {len(others)} {names[1]}. Give as many of each.")
    return list(zip(ones, others, strict=True))
