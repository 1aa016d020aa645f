"""What turns examples into sequences that get a label each."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic

from spanbert_fast.io.messages import Tally
from spanbert_fast.model.sequence import EncodedText
from spanbert_fast.tasks.task import Example


class ExampleEncoder(ABC, Generic[Example]):
    @abstractmethod
    def sequences(self, examples: Sequence[Example]) -> list[EncodedText]: ...

    def encode(self, examples: Sequence[Any], faults: Tally) -> list[EncodedText]:
        """The same, counting those that are cut."""
        sequences = self.sequences(examples)
        for example, sequence in zip(examples, sequences, strict=True):
            if sequence.is_cut:
                faults.add(f"the text is cut to fit a sequence of {len(sequence)} tokens (--seq-len)", example.place)
        return sequences
