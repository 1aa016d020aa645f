import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# A block's limit on the V100, and on the sm_86 and sm_89 cards that also run what is tuned for sm_80.
SHARED_BYTES = {70: 96 * 1024, 80: 99 * 1024, 90: 227 * 1024}


def launched_kernels(file):
    return set(re.findall(r"\b(_\w+)\[[(g]|_launch\((_\w+),", file.read_text())) - {("", "")}


@pytest.mark.parametrize("capability", SHARED_BYTES)
def test_every_kernel_compiles_without_spills_and_fits_shared_memory(triton, capability):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "tests/ops/compile_kernels.py", str(capability)]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    reports = [json.loads(line) for line in result.stdout.splitlines()]

    files = [file for file in (ROOT / "kernels").glob("*.py") if capability >= 80 or file.stem != "attention"]
    assert {report["kernel"] for report in reports} == {"".join(n) for file in files for n in launched_kernels(file)}
    for report in reports:
        assert report["spilled_bytes"] == 0, report
        assert report["shared_bytes"] <= SHARED_BYTES[capability], report
        assert report["wide_loads"] or report["kernel"] == "_move_boundaries", report
        if report["op"] == "attention" and report["dtype"] != "torch.float32":
            tensor_cores = "wgmma.mma_async" if capability == 90 else "mma.sync"
            assert {tensor_cores, "cp.async"} <= set(report["instructions"]), report
