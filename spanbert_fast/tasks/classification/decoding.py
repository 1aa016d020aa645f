"""What a classifier's logits mean: one label, several labels or a number."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.tasks.label_prediction import Classification, likeliest, ranked

THRESHOLD = 0.5


@dataclass(frozen=True)
class Output:
    labels: Sequence[str] = ()
    """Empty for a number."""
    threshold: float | None = None
    """If a text may have several labels, the probability from which one applies."""
    scaling: Sequence[float] = (0.0, 1.0)
    """A number is the first plus the second times the logit."""

    @property
    def is_multi_label(self) -> bool:
        return self.threshold is not None

    def pooled(self, logits_WL: NDArray[np.float32]) -> NDArray[np.float32]:
        """From the logits of a text's windows. For labels it is a soft maximum, so that one window can decide."""
        if len(logits_WL) == 1 or not self.labels:
            return logits_WL.mean(0)
        return np.logaddexp.reduce(logits_WL) - np.float32(np.log(len(logits_WL)))

    def decode(self, logits: NDArray[np.float32]) -> Classification:
        if not self.labels:
            shift, scale = self.scaling
            return Classification(shift + scale * float(logits[0]), {})
        if self.threshold is None:
            return likeliest(logits, self.labels)
        probabilities = ranked(logits, np.exp(-np.logaddexp(0, -logits.astype(float))), self.labels)
        return Classification([label for label, p in probabilities.items() if p >= self.threshold], probabilities)
