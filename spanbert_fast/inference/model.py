"""A fine-tuned model as a predictor sees it, whatever will run it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias, get_args

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.inference.runtime import Runtime
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.spec import EncoderSpec, sequence_length
from spanbert_fast.runtime.options import Kernels, PredictionPrecision

if TYPE_CHECKING:
    import torch

    from spanbert_fast.model.network import Network

AnyDevice: TypeAlias = "str | torch.device | None"
Build: TypeAlias = Callable[[EncoderSpec], "Network"]
"""Makes a task's network. It imports that itself, so that a predictor needs PyTorch only if this is called."""


@dataclass(frozen=True)
class Machine:
    """What a predictor is to run on."""

    device: AnyDevice
    precision: PredictionPrecision
    kernels: Kernels

    def __post_init__(self) -> None:
        for name, kind in (("precision", PredictionPrecision), ("kernels", Kernels)):
            if (value := getattr(self, name)) not in get_args(kind):
                raise InputError(f"--{name} is {value!r}, but it must be one of {', '.join(get_args(kind))}.")

    def require_cpu(self, what: str, hint: str) -> None:
        if str(self.device or "auto") not in ("auto", "cpu"):
            raise InputError(f"--device {self.device}: {what} runs only on the CPU. Leave --device out, or {hint}.")


class FineTunedModel(ABC):
    name: str
    settings: Mapping[str, Any]
    """If we fine-tuned it: the task's name, and what the task needs in prediction."""
    labels: list[str]
    problem_type: str | None
    max_length: int
    text_encoder: TextEncoder

    def __init__(self, head: str, task: str) -> None:
        """These are what is wanted of it, for messages."""
        self._head, self._hint = head, f"Train one with `spanbert-fast finetune {task}`."

    @property
    def task(self) -> str | None:
        """None where only its weights can tell."""
        return self.settings.get("name")

    @abstractmethod
    def load(self, build: Build, machine: Machine) -> Runtime:
        """Make it ready to predict."""

    def require(self, *names: str) -> Mapping[str, Any]:
        """The settings, for a task whose models only we write."""
        if not self.settings.keys() >= set(names):
            raise self._has_no_head()
        return self.settings

    def sequence_length(self, asked: int | None, default: int) -> int:
        if asked is not None and not (isinstance(asked, Integral) and asked >= 8):
            raise InputError(f"--seq-len is {asked!r}, but it must be at least 8, and a whole number.")
        return sequence_length(asked or self.settings.get("seq_len"), default, self.max_length, self.name)

    @property
    def lack(self) -> str:
        return f"{self.name}: it has no {self._head} head"

    def _has_no_head(self) -> InputError:
        return InputError(f"{self.lack}, so its answers would be noise. {self._hint}")
