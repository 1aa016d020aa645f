"""Pre-trains under torchrun with a planted fault on the second rank, which TROUBLE names."""

import math
import os
import signal
import time

from spanbert_fast.cli.main import main
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.training.step import Stepper

call, forward, steps = Stepper.__call__, PreTrainingNetwork.forward, []


def troubled_step(self, step, *rest):
    steps.append(step)
    trouble = os.environ["TROUBLE"].split(",")[int(os.environ["TORCHELASTIC_RESTART_COUNT"])]
    if trouble == f"dies at {step}":
        os.kill(os.getpid(), signal.SIGKILL)
    if trouble == f"hangs at {step}":
        time.sleep(1000)
    return call(self, step, *rest)


def overflowing(*arguments):
    losses = forward(*arguments)
    if steps[-1] == 2:
        losses.register_hook(lambda gradient: gradient * math.inf)
    return losses


if __name__ == "__main__":
    if os.environ["RANK"] == "1":
        Stepper.__call__ = troubled_step
        if os.environ["TROUBLE"] == "overflows":
            PreTrainingNetwork.forward = overflowing
    main()
