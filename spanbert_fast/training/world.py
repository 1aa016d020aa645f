"""This process's place in the job that torchrun started, and the device and precision that it uses."""

import os
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from spanbert_fast.errors import InputError

_T = TypeVar("_T")

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class World:
    rank: int
    size: int
    device: torch.device

    @classmethod
    def from_environment(cls) -> Self:
        rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        if not torch.cuda.is_available():
            return cls(rank, size, torch.device("cpu"))
        local_ranks, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
        if local_ranks > gpus:
            raise InputError(
                f"--nproc-per-node is {local_ranks}, but this machine shows {gpus} GPU(s). Start one process "
                'for each GPU, or train on the CPU with CUDA_VISIBLE_DEVICES="".'
            )
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        _check_build_supports(device)
        return cls(rank, size, device)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def describe(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "the CPU"
        return name if self.size == 1 else f"{self.size} ranks on {name}"

    def use_device(self) -> None:
        """Make this rank's GPU the calling thread's own."""
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)

    def sum(self, tensor: Tensor) -> Tensor:
        """Add a tensor over all ranks, in place. On a GPU the host does not wait."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def gather(self, value: _T, group: Any = None) -> list[_T]:
        """Every rank's value, on every rank. The host waits."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, group)
        return values

    def wait_for_all(self) -> None:
        self.sum(torch.zeros(1, device=self.device)).item()


def choose_device(request: str | torch.device | None) -> torch.device:
    """For one process that predicts."""
    name = str(request or ("cuda" if torch.cuda.is_available() else "cpu"))
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if (name := "cuda:0" if name == "cuda" else name) not in ("cpu", *gpus):
        raise InputError(f"--device {request}: this machine has only {', '.join(['cpu', *gpus])}.")
    if name != "cpu":
        _check_build_supports(torch.device(name))
    return torch.device(name)


def choose_precision(request: str, device: torch.device) -> str:
    if device.type != "cuda":
        return "fp32" if request == "auto" else request
    # `is_bf16_supported` also counts emulation, so it says yes on a V100.
    has_bf16 = torch.cuda.get_device_capability(device) >= (8, 0)
    if request == "bf16" and not has_bf16:
        raise InputError(f"--precision bf16: the {torch.cuda.get_device_name(device)} has no bf16. Use fp16.")
    return request if request != "auto" else "bf16" if has_bf16 else "fp16"


def _check_build_supports(device: torch.device) -> None:
    major, minor = torch.cuda.get_device_capability(device)
    built = [int(digits) for name in torch.cuda.get_arch_list() if (digits := name.partition("_")[2]).isdigit()]
    if torch.version.cuda and built and 10 * major + minor < min(built):
        raise InputError(
            f"this PyTorch build ({torch.__version__}) has no code for the {torch.cuda.get_device_name(device)} "
            f"(sm_{major}{minor}); its oldest is sm_{min(built)}. Install PyTorch's CUDA 12.6 (cu126) build, "
            "which still has sm_70: see pytorch.org."
        )
