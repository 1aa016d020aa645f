"""What relations and classification share in training."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from spanbert_fast.io.messages import Tally, counted, say, warn
from spanbert_fast.tasks.labelling.decoding import Classification
from spanbert_fast.tasks.labelling.encoding import ExampleEncoder
from spanbert_fast.tasks.labelling.head import LabelNetwork
from spanbert_fast.tasks.labelling.labels import listed, warn_of_unseen
from spanbert_fast.tasks.task import Example
from spanbert_fast.tasks.training import SequenceSamples, Training

_SHUFFLES = 10
_Network = TypeVar("_Network", bound=LabelNetwork)


class LabelTraining(Training[Example]):
    SEQ_LEN = 128
    encoder: ExampleEncoder[Example]
    labels: Sequence[str]
    """Empty if a number is predicted."""

    def targets(self) -> Sequence[Any]:
        numbers = {label: number for number, label in enumerate(self.labels)}
        return [numbers[example.label] for example in self.examples]  # type: ignore[attr-defined]

    def samples(self) -> SequenceSamples:
        if self.labels:
            say(f"Labels     {len(self.labels):,}: {listed(self.labels, 6)}")
        with Tally("training example") as faults:
            return SequenceSamples(self.encoder.encode(self.examples, faults), self.targets(), self.model.spec)

    def check_dev(self, examples: Sequence[Any]) -> None:
        if self.labels:
            warn_of_unseen(examples, self.labels)
        with Tally("dev example") as faults:
            self.encoder.encode(examples, faults)

    def chance(self, examples: Sequence[Any]) -> float:
        """The better of always giving the commonest label, and of a lucky shuffle of the right ones."""
        labels, random = [example.label for example in examples], np.random.default_rng(0)

        def score_of(guesses: Sequence[Any]) -> float:
            return self.score(examples, [Classification(guess, {}) for guess in guesses])[self.BEST_BY]

        shuffles = [score_of([labels[at] for at in random.permutation(len(labels))]) for _ in range(_SHUFFLES)]
        constant = score_of([Counter(labels).most_common(1)[0][0]] * len(labels))
        return max(constant, float(np.mean(shuffles) + np.std(shuffles)))

    def loaded(self, network: _Network, task_names: Sequence[str], decisive: Sequence[str]) -> _Network:
        """The starting model's classifier is kept only if its task, labels and `decisive` settings are this run's."""
        start, settings = self.model.saved, self.model_settings({})
        is_kept = (
            not start.other_head(network.architecture)
            and start.labels == list(network.labels)
            and start.task_settings.get("name", task_names[0]) in task_names
            and all(start.task_settings.get(name, settings[name]) == settings[name] for name in decisive)
        )
        if self.labels and set(self.labels) < set(start.labels):
            lacking = set(start.labels) - set(self.labels)
            warn(
                f"the training data lacks {counted(len(lacking), 'label')} of {start.name}, such as {min(lacking)!r}, "
                "so what its head has learned is lost. To keep it, add an example of each."
            )
        return network.load_for_training(start, replaced=[] if is_kept else ["classifier"])
