"""Kills a real run again and again, and checks that it ends with an undisturbed run's weights, bit for bit.

python -m benchmarks.kill_drill
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import tyro

_STEPS_FOR_EACH_KILL, _SAVE_EVERY = 12, 3


@dataclass(kw_only=True, frozen=True)
class Drill:
    __doc__ = __doc__

    kills: int = 50
    """For each number of ranks."""
    ranks: tuple[int, ...] = (1, 2)
    seed: int = 0
    out: Path | None = None
    """A new folder in which to keep the runs and their logs."""
    pretrain_flags: tuple[str, ...] = ("--seq-len", "64")
    """By default the demo's corpus and model, with dropout."""


@dataclass(frozen=True)
class Outcome:
    ranks: int
    kills: int
    kills_while_saving: int
    is_exact: bool


class Victim:
    """A run that can be started, watched and killed."""

    def __init__(self, settings: Drill, ranks: int, folder: Path) -> None:
        self.folder = folder
        launcher = ["-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
        launcher += ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
        steps = _STEPS_FOR_EACH_KILL * (settings.kills + 1)
        self._command = [
            *[sys.executable, *(launcher if ranks > 1 else []), "-m", "spanbert_fast", "pretrain"],
            *[f"--steps={steps}", f"--batch-size={4 * ranks}", "--micro-batch-size=2", "--log-every=1"],
            *[f"--save-every={_SAVE_EVERY}", "--val-share=0.1", "--val-every=6", "--val-rows=8", f"--out={folder}"],
            *settings.pretrain_flags,
        ]

    def start(self) -> subprocess.Popen[bytes]:
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
        with self.folder.with_suffix(".log").open("ab") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log, env=environment)
        return self._process

    def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self._process.poll() is not None:
                raise RuntimeError(f"the run ended by itself:\n{self.folder.with_suffix('.log').read_text()[-2000:]}")
            time.sleep(0.002)

    def kill(self, moment_s: float) -> None:
        launcher = psutil.Process(self._process.pid)
        processes = [*launcher.children(recursive=True), launcher]
        time.sleep(moment_s)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()

    def logged_bytes(self) -> int:
        metrics = self.folder / "metrics.jsonl"
        return metrics.stat().st_size if metrics.exists() else 0

    def partial_checkpoints(self) -> set[Path]:
        """Those being written, and not the older ones that are on their way out under such a name."""
        whole = [path.name for path in self.folder.glob("checkpoints/step-*")]
        return {path for path in self.folder.glob("checkpoints/.partial-*") if path.name[-13:] > max(whole, default="")}

    def result(self) -> tuple[dict[str, bytes], list[dict[str, object]]]:
        if self.start().wait():
            raise RuntimeError(f"the run failed:\n{self.folder.with_suffix('.log').read_text()[-2000:]}")
        lines = (self.folder / "metrics.jsonl").read_text().splitlines()
        untimed = [json.loads(line) | {"tokens_per_s": None, "data_wait": None} for line in lines]
        return {path.name: path.read_bytes() for path in self.folder.glob("model/*.safetensors")}, untimed


def kill_once(victim: Victim, draws: random.Random, while_saving: bool) -> bool:
    """Returns whether the kill left a half-written checkpoint."""
    earlier, logged = victim.partial_checkpoints(), victim.logged_bytes()
    newest = max((int(path.name[5:]) for path in victim.folder.glob("checkpoints/step-*")), default=0)
    victim.start()
    victim.wait_until(lambda: victim.logged_bytes() != logged)  # It has cut the log, or added to it.
    resumed = re.findall(r"resumes after step ([\d,]+)", victim.folder.with_suffix(".log").read_text()) or ["0"]
    if resumed[-1] != f"{newest:,}":
        victim.kill(0)
        raise RuntimeError(f"the run resumed after step {resumed[-1]}, and the newest checkpoint was of step {newest}")
    if while_saving or not logged:
        goal = victim.logged_bytes() + draws.randrange(1, 1500)  # Up to about four steps.
        victim.wait_until(lambda: victim.logged_bytes() >= goal)
    if while_saving:
        victim.wait_until(lambda: victim.partial_checkpoints() - earlier)
    victim.kill(draws.uniform(0, 0.02 if while_saving else 0.15))
    return bool(victim.partial_checkpoints() - earlier)


def drill(settings: Drill) -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as scratch:
        out = settings.out or Path(scratch)
        out.mkdir(parents=True, exist_ok=True)
        for ranks in settings.ranks:
            draws = random.Random(f"{settings.seed}, {ranks}")
            victim, undisturbed = (Victim(settings, ranks, out / f"{name}-{ranks}") for name in ("killed", "whole"))
            while_saving = sum(kill_once(victim, draws, number % 2 == 0) for number in range(settings.kills))
            expected = undisturbed.result()
            yield Outcome(ranks, settings.kills, while_saving, bool(expected[0]) and victim.result() == expected)


def main() -> None:
    failed = False
    for outcome in drill(tyro.cli(Drill)):
        print(outcome, flush=True)
        failed |= not outcome.is_exact or outcome.kills_while_saving < 0.3 * outcome.kills
    sys.exit(failed)


if __name__ == "__main__":
    main()
