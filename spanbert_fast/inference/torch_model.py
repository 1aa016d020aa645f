"""A fine-tuned model that PyTorch runs."""

import os
from dataclasses import astuple
from pathlib import Path

import torch

from spanbert_fast.inference.model import Build, FineTunedModel, Machine
from spanbert_fast.inference.torch_runtime import TorchRuntime, prepare_for_forks
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.network import Network
from spanbert_fast.model.opening import load_model
from spanbert_fast.ops.choice import backends_of
from spanbert_fast.ops.int8 import use_int8, weight_levels
from spanbert_fast.runtime.device import prediction_device
from spanbert_fast.runtime.memory import expect_large_buffers
from spanbert_fast.runtime.precision import DTYPES, autocast, choose_precision

_EXPORT_INSTEAD = "Leave it out, or use `spanbert-fast export --int8`."


class TorchModel(FineTunedModel):
    def __init__(
        self, model: str | os.PathLike[str], revision: str | None, tokenizer: str | os.PathLike[str] | None,
        takes_tokenizer: bool, head: str, task: str,
    ) -> None:  # fmt: skip
        super().__init__(head, task)
        opened = load_model(model, tokenizer, revision=revision, takes_tokenizer=takes_tokenizer)
        self._saved, self._spec, self.text_encoder = opened.saved, opened.spec, opened.text_encoder()
        self.name, self.settings, self.max_length = (
            opened.saved.name,
            opened.saved.task_settings,
            opened.spec.max_length,
        )
        self._tokenizer = opened.tokenizer
        self.labels, self.problem_type = opened.saved.labels, opened.saved.problem_type

    def load(self, build: Build, machine: Machine) -> TorchRuntime[Network]:
        is_int8, network = machine.precision == "int8", build(self._spec)
        if is_int8:
            self._check_int8(machine)
        if purpose := self._saved.other_head(network.architecture):
            raise InputError(f"{self.lack}: its own is for {purpose} ({self._saved.architectures}). {self._hint}")
        if network.load_for_prediction(self._saved):
            raise self._has_no_head()
        device = prediction_device("cpu" if is_int8 else machine.device)
        network.eval().requires_grad_(False).to(device)
        # Between the matmuls of int8, the values are in the CPU's usual precision.
        dtype = DTYPES[choose_precision("auto" if is_int8 else machine.precision, device, machine.kernels)]
        if machine.kernels != "auto":
            network.backends = backends_of(network.choose_kernels(machine.kernels, device, dtype))
        with autocast(device, dtype):
            backends = network.chosen_backends()  # The kernels are checked now, and not by several threads at once.
        if is_int8:
            use_int8(
                (weight for weight in network.multiplied_weights() if weight.ndim == 2), "cpp" in astuple(backends)
            )
        else:
            network.weight_copies(dtype)
        prepare_for_forks()
        expect_large_buffers()
        return TorchRuntime(network, dtype, is_int8)

    def save_description(self, folder: Path) -> None:
        """Its config and its tokenizer, as Transformers has them."""
        self._spec.origin.save_pretrained(folder)
        self._tokenizer.save_pretrained(folder)

    def _check_int8(self, machine: Machine) -> None:
        machine.require_cpu("int8", "choose another precision")
        if machine.kernels == "triton":
            raise InputError("--precision int8 runs on the CPU, and has no Triton kernels. Leave --kernels out.")
        if not self._spec.is_fused:
            raise InputError(f"--precision int8: {self.name} ({self._spec.family}) is not fused. {_EXPORT_INSTEAD}")
        if not weight_levels():
            raise InputError(
                f"--precision int8: PyTorch {torch.__version__} has no int8 matmuls for this CPU. {_EXPORT_INSTEAD}"
            )
