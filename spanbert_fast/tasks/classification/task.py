"""What relations and GLUE share, in training and in prediction: a coder between examples and the network."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.console import Progress, say
from spanbert_fast.tasks.classification.labels import Classification, classification, warn_of_unseen
from spanbert_fast.tasks.classification.network import ClassifierNetwork, Row, RowSamples
from spanbert_fast.tasks.inference import predicting
from spanbert_fast.tasks.task import Example, Task

_EXAMPLES_AT_ONCE = {"cpu": 1024, "cuda": 8192}


class Coder(ABC, Generic[Example]):
    """From examples to rows and targets, and from logits to results."""

    labels: Sequence[str] | None

    @abstractmethod
    def rows(self, examples: Sequence[Example]) -> list[Row]: ...

    def targets(self, examples: Sequence[Any]) -> Sequence[float]:
        numbers = {label: number for number, label in enumerate(self.labels or ())}
        return [numbers[example.label] for example in examples]

    def result(self, logits: NDArray[np.float32]) -> Classification:
        return classification(logits, self.labels or ())

    def classify(self, network: ClassifierNetwork, examples: Sequence[Example]) -> Iterator[Classification]:
        """The caller chooses the precision, and turns dropout and gradients off."""
        size = _EXAMPLES_AT_ONCE[network.device.type]
        for first in range(0, len(examples), size):
            yield from map(self.result, network.row_logits(self.rows(examples[first : first + size])))

    def classify_all(self, network: ClassifierNetwork, examples: Sequence[Example]) -> list[Classification]:
        results = []
        with predicting(network), Progress(len(examples), is_shown=len(examples) > 1) as progress:
            for result in self.classify(network, examples):
                results.append(result)
                progress.update(len(results), f"{len(results):,} of {len(examples):,} examples")
        return results


class ClassificationTask(Task[Example, Classification]):
    SEQ_LEN = 128

    @abstractmethod
    def coder_for(self, examples: Sequence[Example]) -> Coder[Example]: ...

    def encode(self, examples: Sequence[Example]) -> RowSamples:
        self.coder = self.coder_for(examples)
        if labels := self.coder.labels:
            say(f"Labels     {len(labels):,}: {', '.join(map(repr, labels[:6]))}{', ...' * (len(labels) > 6)}")
        return RowSamples(self.coder.rows(examples), self.coder.targets(examples), self.bert)

    def check_dev(self, examples: Sequence[Any]) -> None:
        if self.coder.labels:
            warn_of_unseen(examples, self.coder.labels)

    def loaded(self, network: ClassifierNetwork, start: str, *decisive: str) -> ClassifierNetwork:
        """The starting model's classifier is kept only if its labels and the `decisive` settings are this task's."""
        own = {"name": self.NAME, **self.model_settings({})}
        is_kept = self.bert.id2label == network.saved_settings()["id2label"] and all(
            self.earlier_settings.get(name, own[name]) == own[name] for name in ("name", *decisive)
        )
        return network.load(start, replaced=[] if is_kept else ["classifier"])

    def predict(self, network: ClassifierNetwork, examples: Sequence[Example]) -> Iterator[Classification]:
        return self.coder.classify(network, examples)
