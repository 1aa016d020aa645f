"""Joining the ranks that torchrun started, and noticing when one is lost."""

import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from spanbert_fast.io.errors import RunError, first_line
from spanbert_fast.training.world import World

# One machine may spend hours preparing its corpus while the others wait.
_LONGEST_PREPARATION = timedelta(days=1)
_SHORTEST_START_S = 120  # Importing PyTorch from a cold disk takes some ranks that much longer than others.
_LOST = re.compile("Connection (closed|reset)|Broken pipe|time(d )?out|remote process exit", re.IGNORECASE)


@contextmanager
def connected(world: World, timeout_s: float, hint: str | None = None) -> Iterator[None]:
    """Inside, an operation between ranks fails after `timeout_s`, so a dead rank cannot hang the job.

    The `hint` for a lost rank is that of training, unless one is given.
    """
    owns_group = world.is_distributed and not dist.is_initialized()
    try:
        if owns_group:
            on_gpu = world.device.type == "cuda"
            dist.init_process_group(
                "nccl" if on_gpu else "gloo",
                timeout=timedelta(seconds=timeout_s),
                store=_store_of_this_attempt(world, max(timeout_s, _SHORTEST_START_S)),
                rank=world.rank,
                world_size=world.size,
                device_id=world.device if on_gpu else None,
            )
        yield
    except RuntimeError as error:
        if not world.is_distributed or not (isinstance(error, dist.DistError) or _LOST.search(str(error))):
            raise
        if not _LOST.search(str(error)):
            raise RunError(f"rank {world.rank} cannot work with the other ranks: {error}") from None
        cause = re.sub(r"\[\S+:\d+\] ", "", first_line(error)).partition(". This is")[0]
        if hint:
            raise RunError(f"rank {world.rank} lost touch with another rank ({cause}). {hint}") from None
        raise RunError(
            f"rank {world.rank} lost touch with another rank, which died or was silent for --rank-timeout "
            f"{timeout_s:g} seconds ({cause}). The same command goes on from the last checkpoint, and "
            "`torchrun --max-restarts N` does that by itself."
        ) from None
    # Not after an error: the other ranks may be inside a collective, and torchrun ends them.
    if owns_group:
        dist.destroy_process_group()


def patient_group(world: World) -> Any:
    """One that waits long for a rank that is busy, and fails at once if a rank's process has ended."""
    return world.hosts(_LONGEST_PREPARATION.total_seconds())


def _store_of_this_attempt(world: World, timeout_s: float) -> dist.Store:
    """Wait for all ranks, and agree on a prefix for their keys.

    torchrun's store outlives a restart, so without one a rank would dial its dead predecessors' addresses.
    The restart count cannot serve, because it differs between machines.
    """
    store, _, _ = next(dist.rendezvous("env://", timeout=timedelta(seconds=timeout_s)))
    name, deadline = uuid.uuid4().hex, time.monotonic() + timeout_s
    if world.is_main:
        for rank in range(1, world.size):
            while not store.check([f"{name}/joined/{rank}"]):
                store.set(f"answer/{store.get(f'asking/{rank}').decode()}", name)
                if time.monotonic() > deadline:
                    raise dist.DistError(f"timed out waiting for rank {rank} to start")
                time.sleep(0.01)
        store.set(f"{name}/complete", "")
    else:
        store.set(f"asking/{world.rank}", name)
        name = store.get(f"answer/{name}").decode()
        store.set(f"{name}/joined/{world.rank}", "")
        store.wait([f"{name}/complete"])
    return dist.PrefixStore(name, store)
