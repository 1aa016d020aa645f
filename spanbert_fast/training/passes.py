"""A step's forward and backward passes, run eagerly, with DDP's all-reduce overlapping the last of them."""

from contextlib import nullcontext
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.distributed import GradBucket
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel

from spanbert_fast.runtime.precision import autocast
from spanbert_fast.training.world import World


class Passes(Protocol):
    def run(self, inputs: Any, weights: Tensor, is_last: bool) -> Tensor:
        """Add the gradient of `weights` times the losses, and return the losses.

        After a step's last micro-batch, each rank holds the gradients' mean over ranks.
        """


def forward_backward(model: nn.Module, inputs: Any, weights: Tensor, dtype: torch.dtype) -> Tensor:
    with autocast(weights.device, dtype):
        losses = model(inputs)
    losses.backward(weights)
    return losses.detach()


class EagerPasses:
    def __init__(self, model: nn.Module, world: World, dtype: torch.dtype, compresses: bool) -> None:
        # No buffer ever changes, so DDP need not send them round before each pass.
        buffers = [name for name, _ in model.named_buffers()]
        DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(model, buffers)
        self._ddp = DistributedDataParallel(model, gradient_as_bucket_view=True) if world.is_distributed else None
        self._model, self._dtype = self._ddp or model, dtype
        if self._ddp:  # DDP times itself now and then, which makes the host wait. This stops that after ten steps.
            self._ddp._set_ddp_runtime_logging_sample_rate(2**31 - 1)
        if self._ddp and world.device.type == "cpu" and world.size > 2:
            self._ddp.register_comm_hook((world, compresses), _reduce_one_by_one)
        elif self._ddp and compresses:
            self._ddp.register_comm_hook(None, fp16_compress_hook)

    def run(self, inputs: Any, weights: Tensor, is_last: bool) -> Tensor:
        with self._ddp.no_sync() if self._ddp and not is_last else nullcontext():
            return forward_backward(self._model, inputs, weights, self._dtype)


def _reduce_one_by_one(state: tuple[World, bool], bucket: GradBucket) -> torch.futures.Future[Tensor]:
    """DDP regroups its buckets after a process's first step, and a sum of three or more rounds by its place in one.

    Reducing each gradient alone gives a resumed run the bits of an undisturbed one.
    """
    world, compresses = state
    for gradient in bucket.gradients():
        share = gradient / world.size
        gradient.copy_(world.sum(share.half() if compresses else share))
    done: torch.futures.Future[Tensor] = torch.futures.Future()
    done.set_result(bucket.buffer())
    return done
