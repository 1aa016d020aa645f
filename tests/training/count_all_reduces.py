"""Pre-trains under torchrun, then prints the order of the passes, DDP's all-reduces and the votes on stopping."""

import sys
from unittest.mock import patch

import torch
import torch.distributed as dist

from spanbert_fast.cli.main import main
from spanbert_fast.io.messages import is_main_process
from spanbert_fast.training import passes

events, forward_backward, all_reduce = [], passes.forward_backward, dist.all_reduce


def note_all_reduce(tensor, *arguments, **options):
    if arguments[:1] == (dist.ReduceOp.MAX,):
        events.append("vote" if options.get("async_op") else "blocking-vote")
    elif tensor.dtype == torch.float16:
        events.append("all-reduce")
    return all_reduce(tensor, *arguments, **options)


def note_pass(*arguments):
    events.append("begin")
    losses = forward_backward(*arguments)
    events.append("end")
    return losses


if __name__ == "__main__":
    with patch.object(dist, "all_reduce", note_all_reduce), patch.object(passes, "forward_backward", note_pass):
        main(["pretrain", "--compress-gradients", *sys.argv[1:]])
    if is_main_process():
        print(*events)
