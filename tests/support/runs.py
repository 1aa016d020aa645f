import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file

from spanbert_fast.training.step import Stepper

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/formats/v1"
TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
]


def metrics(folder):
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line, parse_constant=pytest.fail) for line in lines]


def curve(folder, keys=("mlm_loss", "sbo_loss", "grad_norm", "lr")):
    return [record[key] for record in metrics(folder) if "lr" in record for key in keys]


def weights(folder, model="model"):
    return {name: w for file in (folder / model).glob("*.safetensors") for name, w in load_file(file).items()}


def checkpoints(folder):
    return sorted(int(path.name.removeprefix("step-")) for path in folder.glob("checkpoints/step-*"))


def before_step(monkeypatch, action):
    call = Stepper.__call__
    monkeypatch.setattr(Stepper, "__call__", lambda self, step, *rest: (action(step), call(self, step, *rest))[1])


def flags(settings):
    return [part for name, value in settings.items() for part in (f"--{name.replace('_', '-')}", str(value))]


def python(*arguments, cwd=ROOT, input=None, **environment):
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"HF_HUB_OFFLINE": "1"} | environment
    return subprocess.run(command, cwd=cwd, env=environment, input=input, capture_output=True, text=True, timeout=600)


def torchrun(ranks, *arguments, script=ROOT / "pretrain.py", **options):
    """Several ranks run on the CPU, since a machine may have one GPU."""
    options |= {"CUDA_VISIBLE_DEVICES": ""} if ranks > 1 else {}
    return python(*TORCHRUN, "--nproc-per-node", ranks, script, *arguments, **options)
