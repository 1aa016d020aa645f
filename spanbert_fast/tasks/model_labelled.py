"""A file of examples that a teacher has labelled, as a student's training data. Only a batch is ever in memory."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from spanbert_fast.data.order import shuffled
from spanbert_fast.io.errors import InputError
from spanbert_fast.tasks.teaching import Teaching
from spanbert_fast.tasks.training import Samples, Training
from spanbert_fast.training.step import MicroBatch

_SAMPLE = 1000


class ModelLabelled:
    def __init__(self, path: Path, teaching: Teaching[Any]) -> None:
        """It reads the file once, to check it and to find its lines."""
        self._path, self._teaching, self.numbers = path, teaching, range(0)
        digest, end, self._first_with = hashlib.sha256(), 0, dict[str, int]()
        with path.open("rb") as file, tempfile.TemporaryFile(dir=path.parent) as starts:
            for number, line in enumerate(file):
                digest.update(line)
                starts.write(end.to_bytes(8, "little"))
                end, self.numbers = end + len(line), range(number + 1)
                for label in teaching.labels_in(self._example(line, number)):
                    self._first_with.setdefault(label, number)
            if not self.numbers:
                raise InputError("the teacher found nothing to label in --unlabelled. Give it text like the task's.")
            starts.flush()
            self._starts = np.memmap(starts, "<i8", "r")
        self.digest = digest.hexdigest()[:12]

    def __len__(self) -> int:
        return len(self.numbers)

    def examples(self, numbers: Iterable[int]) -> list[Any]:
        examples = []
        with self._path.open("rb") as file:
            for number in numbers:
                file.seek(self._starts[number])
                examples.append(self._example(file.readline(), number))
        return examples

    def sample(self) -> list[Any]:
        """Enough to tell the data's lengths and rules from, and with every label."""
        drawn = shuffled(len(self), 0, 0, min(_SAMPLE, len(self)))
        return self.examples(sorted({*drawn, *self._first_with.values()}))

    def hold_out(self, share: float) -> list[Any]:
        """The last ones, since neighbours are often of one text. They are no longer trained on."""
        count = min(_SAMPLE, max(1, round(share * len(self))))
        if count == len(self):
            raise InputError("one example cannot be split into training and dev data. Give more, or give --dev.")
        self.numbers, held = self.numbers[:-count], self.numbers[-count:]
        return self.examples(held)

    def _example(self, line: bytes, number: int) -> Any:
        place = f"{self._path}: line {number + 1}"
        try:
            return self._teaching.example(json.loads(line), place)
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{place}: damaged. Delete the file, and the same command writes it again.") from None


class StreamedSamples:
    """Each is an example with all its windows, encoded when it is drawn."""

    longest = 0

    def __init__(self, data: ModelLabelled, training: Training[Any], stand_in: Samples) -> None:
        """`stand_in` is for a micro-batch of which nothing can be learned, since every rank must run every step."""
        self._data, self._training, self._stand_in = data, training, stand_in

    def __len__(self) -> int:
        return len(self._data)

    def micro_batch(self, numbers: Sequence[int], device: torch.device, first: int = 0) -> MicroBatch:
        samples = self._training.encoded(self._data.examples(numbers))
        return (samples or self._stand_in).micro_batch(range(len(samples) or 1), device, first)
