"""What relations and GLUE share, in training and in prediction: a coder between examples and the network."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.console import Progress, Tally, counted, say
from spanbert_fast.model.pretrained import other_head
from spanbert_fast.tasks.classification.labels import Classification, classification, warn_of_unseen
from spanbert_fast.tasks.classification.network import ClassifierNetwork, Row, RowSamples
from spanbert_fast.tasks.inference import predicting
from spanbert_fast.tasks.task import Example, Task

_EXAMPLES_AT_ONCE = {"cpu": 1024, "cuda": 8192}
_SHUFFLES = 10


class Coder(ABC, Generic[Example]):
    """From examples to rows and targets, and from logits to results."""

    labels: Sequence[str] | None

    @abstractmethod
    def rows(self, examples: Sequence[Example]) -> list[Row]: ...

    def counted_rows(self, examples: Sequence[Any], faults: Tally | None) -> list[Row]:
        rows = self.rows(examples)
        for example, row in zip(examples, rows, strict=True):
            if faults and row.is_cut:
                faults.add(f"the text is cut to fit a row of {len(row.ids)} tokens (--seq-len)", example.place)
        return rows

    def targets(self, examples: Sequence[Any]) -> Sequence[float]:
        numbers = {label: number for number, label in enumerate(self.labels or ())}
        return [numbers[example.label] for example in examples]

    def result(self, logits: NDArray[np.float32]) -> Classification:
        return classification(logits, self.labels or ())

    def classify(
        self, network: ClassifierNetwork, examples: Sequence[Example], faults: Tally | None = None
    ) -> Iterator[Classification]:
        """The caller chooses the precision, and turns dropout and gradients off."""
        size = _EXAMPLES_AT_ONCE[network.device.type]
        for first in range(0, len(examples), size):
            yield from map(self.result, network.row_logits(self.counted_rows(examples[first : first + size], faults)))

    def classify_all(self, network: ClassifierNetwork, examples: Sequence[Example]) -> list[Classification]:
        results = []
        with (
            Tally("example") as faults,
            predicting(network),
            Progress(len(examples), is_shown=len(examples) > 1) as progress,
        ):
            for result in self.classify(network, examples, faults):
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
        with Tally("training example") as faults:
            return RowSamples(self.coder.counted_rows(examples, faults), self.coder.targets(examples), self.bert)

    def check_dev(self, examples: Sequence[Any]) -> None:
        if self.coder.labels:
            warn_of_unseen(examples, self.coder.labels)
        with Tally("dev example") as faults:
            self.coder.counted_rows(examples, faults)

    def chance(self, examples: Sequence[Any]) -> float:
        """The better of always giving the commonest label, and of a lucky shuffle of the right ones."""
        labels, random = [example.label for example in examples], np.random.default_rng(0)

        def score_of(guesses: Sequence[Any]) -> float:
            return self.score(examples, [Classification(guess, {}) for guess in guesses])[self.BEST_BY]

        shuffles = [score_of([labels[at] for at in random.permutation(len(labels))]) for _ in range(_SHUFFLES)]
        constant = score_of([Counter(labels).most_common(1)[0][0]] * len(labels))
        return max(constant, float(np.mean(shuffles) + np.std(shuffles)))

    def loaded(self, network: ClassifierNetwork, start: str, *decisive: str) -> ClassifierNetwork:
        """The starting model's classifier is kept only if its labels and the `decisive` settings are this task's."""
        own = {"name": self.NAME, **self.model_settings({})}
        is_kept = (
            not other_head(self.bert, network.architecture)
            and self.bert.id2label == network.saved_settings()["id2label"]
            and all(self.earlier_settings.get(name, own[name]) == own[name] for name in ("name", *decisive))
        )
        earlier, labels = set(map(str, (self.bert.id2label or {}).values())), set(self.coder.labels or ())
        if labels and labels < earlier:
            say(
                f"warning: the training data lacks {counted(len(earlier - labels), 'label')} of {start}, such as "
                f"{min(earlier - labels)!r}, so what its head has learned is lost. To keep it, add an example of each."
            )
        return network.load(start, replaced=[] if is_kept else ["classifier"])

    def predict(self, network: ClassifierNetwork, examples: Sequence[Example]) -> Iterator[Classification]:
        return self.coder.classify(network, examples)
