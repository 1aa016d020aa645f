"""Signals and the clock: the reasons to save or stop that only some ranks may see."""

import os
import signal
import threading
import time
from typing import Any, NamedTuple, Self

import torch
import torch.distributed as dist

from spanbert_fast.io.messages import log
from spanbert_fast.training.world import World

_SIGNALS = tuple(signal.Signals[name] for name in ("SIGTERM", "SIGUSR1", "SIGINT") if hasattr(signal, name))
_REASONS = (None, "--stop-after-minutes", "the end of torchrun", *(number.name for number in _SIGNALS))


class Verdict(NamedTuple):
    stop_reason: str | None
    saves: bool


class Interruptions:
    def __init__(self, world: World, deadline: float, save_every_s: float, rank_timeout: float) -> None:
        """The `deadline` is a `time.monotonic()`. It and `save_every_s` may be infinite."""
        """`started` is the `time.monotonic()` from which the time limit counts."""
        self._deadline, self._save_every_s = deadline, save_every_s
        self._last_save = time.monotonic()
        self._launcher = os.getppid() if "TORCHELASTIC_RUN_ID" in os.environ else None
        self._signal: signal.Signals | None = None
        self._earlier_handlers: dict[signal.Signals, Any] = {}
        self._hosts = world.hosts(rank_timeout)
        self._vote: tuple[torch.Tensor, Any] | None = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._earlier_handlers = {number: signal.signal(number, self._note) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _: object) -> None:
        if number == self._signal == signal.SIGINT:
            raise KeyboardInterrupt
        self._signal = signal.Signals(number)
        if number == signal.SIGINT and self._launcher is None:  # From a thread, since the console may be mid-line.
            threading.Thread(target=log, args=["Saving after this step. Ctrl-C again stops at once."]).start()

    def stop_reason(self) -> str | None:
        """This rank's own."""
        if self._signal:
            return self._signal.name
        if self._launcher not in (None, os.getppid()):  # It was killed outright, and its workers outlive it.
            return "the end of torchrun"
        return "--stop-after-minutes" if time.monotonic() >= self._deadline else None

    def start_vote(self) -> None:
        """Send this rank's view without waiting. Every rank must call this, or none, before the next `agree`."""
        if self._hosts and self._vote is None:  # A step that is run again may have voted already.
            votes = torch.tensor(self._rank_votes())
            self._vote = votes, dist.all_reduce(votes, dist.ReduceOp.MAX, self._hosts, async_op=True)

    def agree(self) -> Verdict:
        """Every rank must call this, and all get the same answer.

        After `start_vote` it is the answer as of then, which has travelled while the ranks worked. Without, this
        waits for all ranks to get here.
        """
        if self._hosts:
            self.start_vote()
            assert self._vote
            (votes, travelling), self._vote = self._vote, None
            travelling.wait()
            reason, saves = votes.tolist()
        else:
            reason, saves = self._rank_votes()
        return Verdict(_REASONS[reason], bool(saves))

    def _rank_votes(self) -> list[int]:
        return [_REASONS.index(self.stop_reason()), int(time.monotonic() >= self._last_save + self._save_every_s)]

    def note_save(self) -> None:
        self._last_save = time.monotonic()
