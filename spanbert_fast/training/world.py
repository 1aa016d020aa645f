"""This process's place in the job that torchrun started, and its device."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from spanbert_fast.io.messages import counted
from spanbert_fast.runtime.device import device_name, training_device

_T = TypeVar("_T")

JOIN_ALONE = "SPANBERT_FAST_JOIN_ALONE"


@dataclass(frozen=True)
class World:
    rank: int
    size: int
    device: torch.device
    joins_alone: bool = False
    """Whether a lone rank goes through NCCL and DDP all the same, which tests them on a machine with one GPU."""
    spans_machines: bool = False

    @classmethod
    def from_environment(cls, device: str = "auto") -> Self:
        rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        joins_alone = "RANK" in os.environ and JOIN_ALONE in os.environ
        return cls(
            rank, size, training_device(device), joins_alone, int(os.environ.get("LOCAL_WORLD_SIZE", size)) < size
        )

    @property
    def is_distributed(self) -> bool:
        return self.size > 1 or self.joins_alone

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def describe(self) -> str:
        name = device_name(self.device)
        return (
            f"{counted(self.size, 'rank')} on {name}, joined by {dist.get_backend()}" if self.is_distributed else name
        )

    def use_device(self) -> None:
        """Make this rank's GPU the calling thread's own."""
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)

    def sum(self, tensor: Tensor) -> Tensor:
        """Add a tensor over all ranks, in place. On a GPU the host does not wait."""
        if self.is_distributed:
            dist.all_reduce(tensor)
        return tensor

    def hosts(self, timeout_s: float) -> Any:
        """A new group, in which the hosts can agree without waiting for their GPUs. Every rank must call this."""
        return dist.new_group(backend="gloo", timeout=timedelta(seconds=timeout_s)) if self.is_distributed else None

    def any(self, flag: bool, hosts: Any) -> bool:
        """Whether it is set on any rank. `hosts` is a group from that method."""
        if not self.is_distributed:
            return flag
        dist.all_reduce(count := torch.tensor(int(flag)), group=hosts)
        return bool(count)

    def gather(self, value: _T, group: Any = None) -> list[_T]:
        """Every rank's value, on every rank. The host waits."""
        values = [value] * self.size
        if self.is_distributed:
            dist.all_gather_object(values, value, group)
        return values

    def wait_for_all(self) -> None:
        self.sum(torch.zeros(1, device=self.device)).item()
