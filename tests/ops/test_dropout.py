import pytest
import torch
from scipy import stats

from spanbert_fast.ops.dropout import draw_dropout, keep_factors


def dropped(probability, rows=1024, columns=1024):
    return (keep_factors(draw_dropout(probability, rows, columns, torch.device("cpu")))[0] == 0).double()


@pytest.mark.parametrize("probability", [0.1, 0.5])
def test_rows_and_columns_drop_as_independent_draws_would(probability):
    scores = (dropped(probability) - probability) / (probability * (1 - probability)) ** 0.5
    assert abs(scores.mean()) < 4 / 1024
    for matrix in (scores, scores.T):
        assert 0.001 < stats.chi2.cdf(float((matrix.sum(1) ** 2).sum() / 1024), 1024) < 0.999
        correlations = (matrix @ matrix.T / 32)[~torch.eye(1024, dtype=torch.bool)]
        assert float(correlations.std()) == pytest.approx(1, abs=0.02)
    # Any structure in the mask would stand out above the largest singular value of pure noise.
    assert torch.linalg.matrix_norm(scores, 2) < 1.03 * 2 * 1024**0.5


def test_the_sixteen_patterns_of_a_square_have_their_independent_frequencies():
    mask = dropped(0.3).long()
    patterns = mask[::2, ::2] + 2 * mask[::2, 1::2] + 4 * mask[1::2, ::2] + 8 * mask[1::2, 1::2]
    expected = [patterns.numel() * 0.3 ** code.bit_count() * 0.7 ** (4 - code.bit_count()) for code in range(16)]
    assert stats.chisquare(patterns.flatten().bincount(), expected).pvalue > 0.001


def test_each_draw_gives_a_new_mask():
    assert float((dropped(0.5) == dropped(0.5)).double().mean()) == pytest.approx(0.5, abs=0.01)
