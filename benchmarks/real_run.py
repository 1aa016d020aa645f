"""Run `torchrun pretrain.py` as a user would, cut the run back to its middle, and see that it resumes to the same end.

    python -m benchmarks.real_run --precision bf16

Even one rank goes through DDP, and on a GPU through NCCL.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import tyro

from benchmarks.results import Result, append_result
from spanbert_fast.runtime.options import Precision
from spanbert_fast.training.world import JOIN_ALONE

_SCRIPT = Path(__file__).parents[1] / "pretrain.py"
_LARGEST_GAP = 0.05  # In nats. PyTorch's attention, which a V100 takes, adds its gradients in no fixed order.


def train(ranks: int, flags: list[str], out: Path) -> tuple[str, list[dict[str, Any]]]:
    """The run's messages, and its lines of metrics.jsonl."""
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    command = [sys.executable, *launch, str(_SCRIPT), *flags, f"--out={out}"]
    messages = []
    with subprocess.Popen(command, env=os.environ | {JOIN_ALONE: "1"}, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or ():  # At once, so that a run that hangs still leaves its log.
            print(line, end="", flush=True)
            messages.append(line)
    if process.returncode:
        sys.exit(f"torchrun ended with status {process.returncode}")
    return "".join(messages), [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]


def main(
    precision: Precision = "auto", as_a_cluster: bool = False, small: bool = False, results: Path | None = None
) -> None:
    """Run `torchrun pretrain.py` on the demo's text, and resume it.

    Args:
        precision: As in pre-training.
        as_a_cluster: Accumulate two micro-batches, send gradients as fp16, and shard the optimiser.
        small: Shrink the run, to see that this works. The results then mean nothing.
        results: Append the result to this JSON Lines file.
    """
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    ranks, model = min(2, max(1, gpus)), "base" if gpus and not small else "tiny"
    steps, per_rank, length = (60, 32, 512) if gpus else (60, 8, 128)
    if small:
        steps, per_rank, length = 12, 2, 32
    middle = steps // 2
    flags = [f"--model={model}", f"--precision={precision}", f"--batch-size={per_rank * ranks}", f"--seq-len={length}"]
    flags += [f"--steps={steps}", f"--save-every={middle}", f"--log-every={steps // 6}"]
    if as_a_cluster:
        flags += [f"--micro-batch-size={per_rank // 2}", "--compress-gradients", "--shard-optimizer"]
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        messages, whole = train(ranks, flags, out)
        shutil.rmtree(out / "model")
        shutil.rmtree(out / "checkpoints" / f"step-{steps:08d}")
        later_messages, resumed = train(ranks, flags, out)

    backend = "nccl" if gpus else "gloo"
    gap = max(abs(one["loss"] - other["loss"]) for one, other in zip(whole, resumed, strict=True))
    first, last = whole[0], whole[-1]
    note = (
        f"loss {first['loss']:.2f} to {last['loss']:.2f}, {steps - last['applied_steps']} steps skipped, "
        + (f"resumed within {gap:.1e} nats" if gap else "resumed exactly")
        + (f", MFU {last['mfu']:.0%}" if "mfu" in last else "")
    )
    speed = statistics.median(record["tokens_per_s"] for record in whole[1:])
    case = f"torchrun: {model}, batch {per_rank * ranks}, {precision}, through {backend}"
    if as_a_cluster:
        case += ", as a cluster"
    if small:
        case += " (shrunk)"
    print(f"{case}: {speed:,.0f} tokens/s; {note}")
    append_result(Result(case, f"{speed:,.0f} tokens/s", note=note), results)
    problems = {
        f"the ranks were not joined by {backend}": f"joined by {backend}" not in messages,
        "a kernel was replaced by PyTorch": "falls back to PyTorch" in messages,
        "the second run did not resume": f"resumes after step {middle}." not in later_messages,
        "the loss did not fall": not last["loss"] < first["loss"],
        "the resumed run took another course": gap > (_LARGEST_GAP if gpus else 0),
    }
    sys.exit("; ".join(problem for problem, is_found in problems.items() if is_found) or None)


if __name__ == "__main__":
    tyro.cli(main)
