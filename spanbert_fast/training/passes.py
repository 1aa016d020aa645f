"""A step's forward and backward passes, run eagerly, with DDP's all-reduce overlapping the last of them."""

import inspect
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed import GradBucket
from torch.nn.parallel import DistributedDataParallel

from spanbert_fast.ops.accumulation import add_totals, set_totals_aside
from spanbert_fast.ops.matmul import adds_in_product
from spanbert_fast.runtime.precision import autocast
from spanbert_fast.training.world import World


class Passes(Protocol):
    def run(self, inputs: Any, weights: Tensor, is_last: bool) -> Tensor:
        """Add the gradient of `weights` times the losses, and return the losses.

        After a step's last micro-batch, each rank holds the gradients' sum over ranks.
        """

    def abandon_step(self) -> None:
        """After a pass has failed: join the all-reduces that are left, for which the other ranks would wait."""

    def close(self) -> None:
        """Let go of the model and of all memory, so that new passes can take over."""


def forward_backward(model: nn.Module, inputs: Any, weights: Tensor, dtype: torch.dtype) -> Tensor:
    with autocast(weights.device, dtype):
        losses = model(inputs)
    losses.backward(weights)
    return losses.detach()


class EagerPasses:
    def __init__(self, model: nn.Module, world: World, dtype: torch.dtype, compresses: bool) -> None:
        self._parameters, self._dtype = list(model.parameters()), dtype
        self._reduction = _Reduction(world, compresses)
        self._ddp = _distributed(model, self._reduction) if world.is_distributed else None
        self._model = self._ddp or model
        adds_in_product(world.device, dtype)  # It waits for the device, and so is asked before the first step.

    def run(self, inputs: Any, weights: Tensor, is_last: bool) -> Tensor:
        set_totals_aside(self._parameters)
        with self._ddp.no_sync() if self._ddp and not is_last else nullcontext():
            losses = forward_backward(self._model, inputs, weights, self._dtype)
        add_totals(self._parameters, [parameter.grad for parameter in self._parameters])
        self._reduction.buckets_sent = 0
        return losses

    def abandon_step(self) -> None:
        if self._ddp:  # As DDP's own `join` stands in for a rank that has no more data.
            unsent = self._ddp.reducer._get_zeros_like_grad_buckets()[self._reduction.buckets_sent :]
            for bucket in unsent:
                self._ddp.reducer._run_comm_hook(bucket).wait()

    def close(self) -> None:
        if self._ddp:
            self._ddp._remove_autograd_hooks()
        del self._ddp, self._model


@dataclass
class _Reduction:
    world: World
    compresses: bool
    buckets_sent: int = 0


def _distributed(model: nn.Module, reduction: _Reduction) -> DistributedDataParallel:
    # No buffer ever changes, so DDP need not send them round before each pass.
    buffers = [name for name, _ in model.named_buffers()]
    DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(model, buffers)
    # Where PyTorch has it, a bucket's gradients are copied into it in one op.
    can_batch = "batched_grad_copy" in inspect.signature(DistributedDataParallel).parameters
    options: dict[str, Any] = {"batched_grad_copy": True} if can_batch else {}
    ddp = DistributedDataParallel(model, gradient_as_bucket_view=True, **options)
    # DDP times itself now and then, which makes the host wait. This stops that after ten steps.
    ddp._set_ddp_runtime_logging_sample_rate(2**31 - 1)
    ddp.register_comm_hook(reduction, _sum_bucket)
    return ddp


def _sum_bucket(reduction: _Reduction, bucket: GradBucket) -> torch.futures.Future[Tensor]:
    world, buffer = reduction.world, bucket.buffer()
    add_totals(bucket.parameters(), bucket.gradients())
    # DDP regroups its buckets after a process's first step, and a sum of three or more rounds by its place in one.
    # Reducing each gradient alone gives a resumed run on CPUs the bits of an undisturbed one.
    parts = bucket.gradients() if world.device.type == "cpu" and world.size > 2 else [buffer]
    sent = [part.half() for part in parts] if reduction.compresses else parts
    *earlier, last = [dist.all_reduce(tensor, async_op=True) for tensor in sent]
    reduction.buckets_sent += 1
    for work in earlier:
        work.wait()

    def receive(done: torch.futures.Future[Any]) -> Tensor:
        done.value()  # It raises if a rank was lost.
        if reduction.compresses:
            torch._foreach_copy_(parts, sent)
        return buffer

    return last.get_future().then(receive)
