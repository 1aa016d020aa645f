"""Opening a fine-tuned model for one task, and refusing one that has no head for it."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypeVar, get_args

import torch

from spanbert_fast.inference.runtime import TorchRuntime
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.network import Network
from spanbert_fast.model.opening import open_model
from spanbert_fast.ops.choice import backends_of
from spanbert_fast.runtime.device import prediction_device
from spanbert_fast.runtime.options import Kernels, Precision
from spanbert_fast.runtime.precision import DTYPES, choose_precision

_Network = TypeVar("_Network", bound=Network)


class FineTunedModel:
    def __init__(
        self,
        model: str | os.PathLike[str],
        revision: str | None,
        task_names: Sequence[str],
        head: str,
        tokenizer: str | os.PathLike[str] | None = None,
        takes_tokenizer: bool = False,
    ) -> None:
        """`task_names` are those under which a model may have been trained, the usual one first."""
        if not isinstance(model, str | os.PathLike):
            raise InputError(f"the model is {model!r}, but it must be a folder or a hub name.")
        opened = open_model(model, tokenizer, revision=revision, takes_tokenizer=takes_tokenizer)
        self.saved, self.spec, self.text_encoder = opened.saved, opened.spec, opened.text_encoder()
        self.settings: Mapping[str, Any] = self.saved.task_settings
        self._lack = f"{self.saved.name}: it has no {head} head"
        self._remedy = f"Train one with `spanbert-fast finetune {task_names[0]}`."
        trained_for = self.settings.get("name", task_names[0])
        if trained_for not in task_names:
            raise InputError(f"{self._lack}, being fine-tuned for {trained_for}. Use `predict {trained_for}`.")

    def require(self, *names: str) -> Mapping[str, Any]:
        """The settings, for a task whose models only we write."""
        if not self.settings.keys() >= set(names):
            raise self._has_no_head()
        return self.settings

    def sequence_length(self, asked: int | None, default: int) -> int:
        if asked is not None and not (isinstance(asked, Integral) and asked >= 8):
            raise InputError(f"--seq-len is {asked!r}, but it must be at least 8, and a whole number.")
        return self.spec.sequence_length(asked or self.settings.get("seq_len"), default, self.saved.name)

    def load(
        self, network: _Network, device: str | torch.device | None, precision: Precision, kernels: Kernels
    ) -> TorchRuntime[_Network]:
        """Give the network the model's weights, and make it ready to predict."""
        for name, value, kind in (("--precision", precision, Precision), ("--kernels", kernels, Kernels)):
            if value not in get_args(kind):
                raise InputError(f"{name} is {value!r}, but it must be one of {', '.join(get_args(kind))}.")
        if purpose := self.saved.other_head(network.architecture):
            raise InputError(f"{self._lack}: its own is for {purpose} ({self.saved.architectures}). {self._remedy}")
        if network.load_for_prediction(self.saved):
            raise self._has_no_head()
        device = prediction_device(device)
        network.eval().requires_grad_(False).to(device)
        dtype = DTYPES[choose_precision(precision, device, kernels)]
        if kernels != "auto":
            network.backends = backends_of(network.choose_kernels(kernels, device, dtype))
        network.weight_copies(dtype)
        return TorchRuntime(network, dtype)

    def _has_no_head(self) -> InputError:
        return InputError(f"{self._lack}, so its answers would be noise. {self._remedy}")
