"""What several tasks' scores are made of."""


def precision_recall_f1(precise: float, predicted: float, recalled: float, gold: float) -> dict[str, float]:
    """In percent, from the two fractions' numerators and denominators. A share of nothing is 0."""
    precision, recall = 100 * precise / predicted if predicted else 0.0, 100 * recalled / gold if gold else 0.0
    return {"precision": precision, "recall": recall, "f1": 2 * precision * recall / (precision + recall or 1)}
