"""Scripts that have no spaces between words, and texts as arrays of characters."""

import re

import numpy as np
from numpy.typing import NDArray

HAN_RANGES = ((0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF))
_HAN = "".join(f"{chr(first)}-{chr(last)}" for first, last in HAN_RANGES)
HAN = re.compile(f"[{_HAN}]")
# Scripts with no spaces, in which each token counts as a word: Thai, Lao, Burmese, Khmer, Japanese and Chinese.
UNSPACED = re.compile(f"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff{_HAN}]")


def code_points(text: str, errors: str = "strict") -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", errors), "<u4")
