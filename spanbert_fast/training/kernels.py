"""Getting all ranks to run the same kernels, and saying which."""

import torch

from spanbert_fast.io.messages import say, warn
from spanbert_fast.ops.backend import Backends
from spanbert_fast.ops.choice import Choice, backends_of
from spanbert_fast.training.world import World


def agree_on_kernels(choices: dict[str, Choice], world: World) -> Backends:
    """An op that any rank leaves to PyTorch is left to it by all."""
    plain = torch.tensor([choice.backend == "torch" for choice in choices.values()], dtype=torch.int32)
    agreed: dict[str, Choice] = {}
    for (op, choice), ranks in zip(choices.items(), world.sum(plain.to(world.device)).tolist(), strict=True):
        if choice.is_fallback and not world.is_main and ranks < world.size:
            warn(f"rank {world.rank}: {choice.reason}", on_any_rank=True)
        if ranks and choice.backend != "torch":
            choice = Choice("torch", f"{ranks} other rank(s) cannot run the kernel", is_fallback=True)
        say(f"{'' if agreed else 'Kernels':<11}{op:<16}{choice.backend:<8}{choice.reason}")
        if choice.is_fallback:
            warn(f"{op} falls back to PyTorch, which is slower: {choice.reason}")
        agreed[op] = choice
    return backends_of(agreed)
