import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import IS_THOROUGH

ROOT = Path(__file__).parents[2]
# A block's limit in KiB on the V100, T4, A10 and L4 (which run the A100's tiles), H100, B200 and RTX 5090.
SHARED_KIB = {70: 96, 75: 64, 80: 99, 90: 227, 100: 227, 120: 99}


def launched_kernels(file):
    return set(re.findall(r"\b(_\w+)\[[(g]|_launch\((_\w+),", file.read_text())) - {("", "")}


@pytest.mark.slow
@pytest.mark.parametrize("capability", SHARED_KIB if IS_THOROUGH else (70, 80, 90))
def test_every_kernel_compiles_without_spills_and_fits_shared_memory(triton, capability):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    environment["TRITON_DEFAULT_FP_FUSION"] = "0"  # As from Triton 3.10.
    command = [sys.executable, "tests/ops/compile_kernels.py", str(capability)]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    reports = [json.loads(line) for line in result.stdout.splitlines()]

    unused = "gather" if capability >= 80 else "attention"
    files = [file for file in (ROOT / "kernels").glob("*.py") if file.stem != unused]
    assert {report["kernel"] for report in reports} == {"".join(n) for file in files for n in launched_kernels(file)}
    for report in reports:
        assert report["op"] != "unchecked", report
        assert report["fuses_multiply_adds"], report
        assert report["spilled_bytes"] == 0, report
        assert report["shared_bytes"] <= 1024 * SHARED_KIB[capability], report
        assert report["wide_loads"] or report["kernel"] == "_move_boundaries", report
        if report["op"].endswith("attention") and report["dtype"] != "torch.float32":
            tensor_cores = {90: "wgmma.mma_async", 100: "tcgen05.mma"}.get(capability, "mma.sync")
            assert {tensor_cores, "cp.async"} <= set(report["instructions"]), report
