import pytest
import torch
from scipy import stats

from spanbert_fast.ops.dropout import draw_dropout, draw_dropouts, keep_factors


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


def test_masks_drawn_together_are_those_drawn_one_by_one_as_in_the_first_release():
    matrices, device = [(0.1, 21, 7), (0.0, 4, 4), (0.5, 3, 40), (0.1, 0, 5)], torch.device("cpu")
    torch.manual_seed(0)
    together = draw_dropouts(matrices, device)
    torch.manual_seed(0)
    for (probability, rows, columns), mask in zip(matrices, together, strict=True):
        if not probability:
            assert mask == (None, None, 0, 1.0)
            continue
        salts = torch.randint(-(2**31), 2**31 - 1, (rows + -rows % 16 + columns,), dtype=torch.int32) | 1
        assert mask.row_salts.equal(salts[:rows]) and mask.column_salts.equal(salts[-columns:])
