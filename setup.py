"""Builds the C++ extensions. The metadata is in pyproject.toml."""

import os
import sys
from pathlib import Path

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
from setuptools import setup

if not Path("spanbert_fast/kernels").is_dir():
    sys.exit(
        "spanbert_fast/kernels must be a symlink to kernels/, and this copy has none. Clone again with "
        "`git clone -c core.symlinks=true`, which on Windows needs Developer Mode."
    )

ParallelCompile().install()

# GCC's OpenMP runtime is the one that PyTorch loads on Linux, so the two share their threads.
# Any other would fight PyTorch's, so elsewhere the CPU kernels run on one thread.
OPENMP = (
    ["-fopenmp"]
    if sys.platform == "linux" and "clang" not in os.environ.get("CC", "") + os.environ.get("CXX", "")
    else []
)
# The kernels use GCC's vector types, which MSVC lacks, so Windows takes MinGW-w64. That cannot align its stack for AVX.
IS_WINDOWS = sys.platform == "win32"


def extension(name: str, folder: str, compile_flags: list[str], link_flags: list[str]) -> Pybind11Extension:
    """There is no -march: vector paths are chosen at run time."""
    compile_flags = ["-O3", "-Wall", "-Wextra", *compile_flags]
    made = Pybind11Extension(
        f"spanbert_fast.{name}",
        sources=sorted(str(path) for path in Path("csrc", folder).glob("*.cpp")),
        depends=sorted(str(path) for path in Path("csrc", folder).glob("*.h")),
        cxx_std=17,
        extra_compile_args=[*compile_flags],
        extra_link_args=link_flags,
    )
    if IS_WINDOWS:  # pybind11 has added MSVC's flags.
        made.extra_compile_args = ["-std=c++17", "-Wa,-muse-unaligned-vector-move", *compile_flags]
        made.extra_link_args = ["-static"]
    return made


setup(
    ext_modules=[
        # Without contraction the sampling tables, and so the masks, come out the same on every CPU.
        extension("_native", "masker", ["-ffp-contract=off"], []),
        extension("_cpu_ops", "cpu_ops", ["-ffp-contract=fast", "-fno-math-errno", *OPENMP], OPENMP),
    ],
    options={"build_ext": {"compiler": "mingw32"}} if IS_WINDOWS else {},
)
