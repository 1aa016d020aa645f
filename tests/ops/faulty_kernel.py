import triton
import triton.language as tl


@triton.jit
def fill(values, stride):
    tl.store(values + tl.arange(0, 4) * stride, 1.0)
