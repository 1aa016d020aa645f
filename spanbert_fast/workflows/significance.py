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


def against(scores: Sequence[float], baseline: Sequence[float], are_paired: bool = False) -> dict[str, Any]:
    """The difference of the means, and the half-width of its interval. What cannot be known is None.

    The interval is Welch's, or for paired scores that of their differences.
    """
    difference = statistics.fmean(scores) - statistics.fmean(baseline) if baseline else None
    if difference is None or min(len(scores), len(baseline)) < 2:
        return {"difference": difference, "margin": None, "beyond_noise": None}
    samples = [[one - other for one, other in zip(scores, baseline, strict=True)]] if are_paired else [scores, baseline]
    errors = [(statistics.variance(sample) / len(sample), len(sample) - 1) for sample in samples]
    variance, margin = sum(error for error, _ in errors), 0.0
    if variance:
        freedom = 1 / sum((error / variance) ** 2 / degrees for error, degrees in errors)
        margin = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(variance)
    return {"difference": difference, "margin": margin, "beyond_noise": abs(difference) > margin}
