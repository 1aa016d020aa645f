"""What relations and classification share in training."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.io.messages import log
from spanbert_fast.model.batch import to_device
from spanbert_fast.model.exchange import rows_from
from spanbert_fast.model.saved import SavedModel
from spanbert_fast.model.sequence import EncodedText
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.ops.cross_entropy import NO_LABEL
from spanbert_fast.tasks.label_head import LabelNetwork
from spanbert_fast.tasks.label_prediction import Classification, Example, ExampleEncoder
from spanbert_fast.tasks.labels import label_of, listed, note_unseen, with_one_spelling
from spanbert_fast.tasks.training import Training, sequence_batch
from spanbert_fast.training.step import MicroBatch

_SHUFFLES = 10
_MOST_WINDOWS = 16  # Of one text in training, which holds them all at once.
_Network = TypeVar("_Network", bound=LabelNetwork)


class WindowSamples:
    """Each is the windows of one example, with its target."""

    def __init__(self, windows: Sequence[Sequence[EncodedText]], targets: Sequence[Any], spec: EncoderSpec) -> None:
        self._windows, self._targets, self._spec = windows, torch.tensor(targets), spec
        self.longest = max(sum(map(len, sequences)) for sequences in windows)

    def __len__(self) -> int:
        return len(self._windows)

    def micro_batch(self, numbers: Sequence[int], device: torch.device, first: int = 0) -> MicroBatch:
        sequences = [sequence for number in numbers for sequence in self._windows[number]]
        batch = sequence_batch(sequences, self._targets[list(numbers)], self._spec, device)
        if len(sequences) == len(numbers):
            return batch
        counts = [len(self._windows[number]) for number in numbers]
        positions = pad_sequence(list(torch.arange(len(sequences)).split(counts)), True, NO_LABEL)
        return replace(batch, inputs=replace(batch.inputs, positions=to_device(positions, device)))


class LabelTraining(Training[Example]):
    encoder: ExampleEncoder[Example]
    labels: Sequence[str]
    """Empty if a number is predicted."""

    @staticmethod
    def with_one_spelling(examples: list[Example], start: SavedModel, report: DataReport) -> list[Example]:
        return with_one_spelling(examples, start.labels, report)

    def targets(self, examples: Sequence[Example]) -> Sequence[Any]:
        numbers = {label: number for number, label in enumerate(self.labels)}
        return [numbers[label_of(example)] for example in examples]

    def samples(self) -> WindowSamples:
        if self.labels:
            log(f"Labels     {len(self.labels):,}: {listed(self.labels, 6)}")
        return self.encoded(self.examples, self.report)

    def encoded(self, examples: Sequence[Example], report: DataReport | None = None) -> WindowSamples:
        with noting("training example", report or DataReport()) as note:
            all_windows = self.encoder.encode(examples, note)
            for example, windows in zip(examples, all_windows, strict=True):
                if len(windows) > _MOST_WINDOWS:
                    problem = f"it is learned from {_MOST_WINDOWS} windows, spread over it. Prediction reads all"
                    note(problem, example.place)  # type: ignore[attr-defined]
                    windows[:] = [windows[at] for at in np.linspace(0, len(windows) - 1, _MOST_WINDOWS).astype(int)]
        return WindowSamples(all_windows, self.targets(examples), self.model.spec)

    def check_dev(self, examples: Sequence[Any]) -> None:
        if self.labels:
            note_unseen(examples, self.labels, self.report)
        with noting("dev example", self.report) as note:
            self.encoder.encode(examples, note)

    def chance(self, examples: Sequence[Any]) -> float:
        """The better of always giving the commonest label, and of a lucky shuffle of the right ones."""
        labels, random = list(map(label_of, examples)), np.random.default_rng(0)

        def score_of(guesses: Sequence[Any]) -> float:
            return self.score(examples, [Classification(guess, {}) for guess in guesses])[self.BEST_BY]

        shuffles = [score_of([labels[at] for at in random.permutation(len(labels))]) for _ in range(_SHUFFLES)]
        constant = score_of([Counter(labels).most_common(1)[0][0]] * len(labels))
        return max(constant, float(np.mean(shuffles) + np.std(shuffles)))

    def known_labels(self, task_names: Sequence[str], decisive: Mapping[str, Any]) -> list[str]:
        """Those of the starting model's classifier, if its task and its `decisive` settings are this run's."""
        start = self.model.saved
        is_alike = start.task_settings.get("name", task_names[0]) in task_names and all(
            start.task_settings.get(name, value) == value for name, value in decisive.items()
        )
        return start.labels if is_alike and not start.other_head("ForSequenceClassification") else []

    def loaded(self, network: _Network, known: Sequence[str]) -> _Network:
        """The `known` labels keep their weights."""
        labels = list(network.labels)
        if not set(labels) & set(known):
            return network.load_for_training(self.model.saved, replaced=["classifier"])
        by_label = [
            name for name, weight in network.classifier.named_parameters("classifier") if len(weight) == len(labels)
        ]
        return network.load_for_training(self.model.saved, rearranged=dict.fromkeys(by_label, rows_from(labels, known)))
