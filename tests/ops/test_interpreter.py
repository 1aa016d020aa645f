"""The kernels' tests rely on the interpreter to refuse what a GPU would get silently wrong."""

import pytest
import torch

pytestmark = [pytest.mark.only("triton-fp32"), pytest.mark.skipif(torch.cuda.is_available(), reason="needs no GPU")]


@pytest.mark.parametrize("factor, message", [(2**30, "overflows"), (4, "outside its tensors")])
def test_an_overflow_and_a_stray_access_are_refused(backend, factor, message):
    from tests.ops.faulty_kernel import fill

    values = torch.zeros(4)
    fill[(1,)](values, 1)
    assert values.tolist() == [1] * 4
    with pytest.raises(Exception, match=message):
        fill[(1,)](values, factor)
