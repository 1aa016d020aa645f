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

    def windows(self, examples: Sequence[Example]) -> list[list[EncodedText]]:
        """Each example's sequences, whose logits are pooled."""
        return [[sequence] for sequence in self.sequences(examples)]

    def encode(self, examples: Sequence[Any], faults: Tally) -> list[list[EncodedText]]:
        """The same, counting those that are cut."""
        all_windows = self.windows(examples)
        for example, [sequence, *_] in zip(examples, all_windows, strict=True):
            if sequence.is_cut:
                faults.add(f"the text is cut to fit a sequence of {len(sequence)} tokens (--seq-len)", example.place)
        return all_windows
