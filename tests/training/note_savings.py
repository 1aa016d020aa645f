"""Pre-trains under torchrun, then prints the first rank's share of AdamW's state, and the types of what it sent."""

import sys
from unittest.mock import patch

import torch.distributed as dist

from spanbert_fast.cli.main import main
from spanbert_fast.io.messages import is_main_process
from spanbert_fast.training.optimizer import Optimizer

shares, sent, step, all_reduce = [], set(), Optimizer.step, dist.all_reduce


def note_step(self):
    held = sum(state["exp_avg"].numel() for state in self._adamw.state.values())
    shares.append(held / sum(parameter.numel() for parameter in self._parameters.values()))
    assert all(parameter.data_ptr() % 16 == 0 for parameter in self._parameters.values() if parameter.numel() % 4 == 0)
    with patch.object(dist, "broadcast", wraps=dist.broadcast) as broadcast:
        update = step(self)
    assert broadcast.call_count == dist.get_world_size()
    return update


def note_gradients(tensor, *arguments, **options):
    if options.get("async_op") and tensor.is_floating_point():
        sent.add(tensor.dtype)
    return all_reduce(tensor, *arguments, **options)


if __name__ == "__main__":
    with patch.object(Optimizer, "step", note_step), patch.object(dist, "all_reduce", note_gradients):
        main(["pretrain", *sys.argv[1:]])
    if is_main_process():
        print(shares[-1], *sent)
