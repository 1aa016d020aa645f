"""What relations and classification share in learning from raw text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from spanbert_fast.io.data_report import DataReport
from spanbert_fast.tasks.label_prediction import Classification, Example
from spanbert_fast.tasks.labels import label_of, labels_in
from spanbert_fast.tasks.teaching import Teaching


class LabelTeaching(Teaching[Example]):
    @staticmethod
    def labels_in(example: Example) -> Iterable[str]:
        return () if isinstance(label_of(example), float) else labels_in(example)

    def respelled(self, label: Any, probabilities: Mapping[str, float]) -> Classification:
        """A teacher's result, among the labels that are wanted."""
        wanted = {name: round(p, 4) for own, p in probabilities.items() if (name := self.spelled(own))}
        if isinstance(label, list):
            return Classification(list(filter(None, map(self.spelled, label))), wanted)
        return Classification(next(iter(wanted), label), wanted)

    def results(self, teacher: Any, examples: Sequence[Example]) -> Iterator[Classification]:
        for result in teacher.predict(examples, report=DataReport()):
            yield self.respelled(result.label, result.probabilities)
