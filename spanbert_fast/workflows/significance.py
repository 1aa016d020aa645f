"""Whether two models' scores differ by more than another draw of seeds would explain."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from scipy.special import stdtrit

CONFIDENCE = 0.95


def summary(scores: Sequence[float]) -> dict[str, Any]:
    std = statistics.stdev(scores) if len(scores) > 1 else None
    return {"mean": statistics.fmean(scores), "std": std, "scores": list(scores)}


def against(scores: Sequence[float], baseline: Sequence[float]) -> dict[str, Any]:
    """The difference of the means, and the half-width of Welch's interval for it. What cannot be known is None."""
    difference = statistics.fmean(scores) - statistics.fmean(baseline) if baseline else None
    if difference is None or min(len(scores), len(baseline)) < 2:
        return {"difference": difference, "margin": None, "beyond_noise": None}
    errors = [(statistics.variance(sample) / len(sample), len(sample) - 1) for sample in (scores, baseline)]
    variance, margin = sum(error for error, _ in errors), 0.0
    if variance:
        freedom = 1 / sum((error / variance) ** 2 / degrees for error, degrees in errors)
        margin = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(variance)
    return {"difference": difference, "margin": margin, "beyond_noise": abs(difference) > margin}
