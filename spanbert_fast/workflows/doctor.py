"""Examining an installation: versions, the GPU, and each op's back end, check and speed."""

import platform
from collections.abc import Iterator

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.installation import FULL, RUNTIME, how_to_install_in_full, installed, needing_full
from spanbert_fast.runtime.options import Device, Precision
from spanbert_fast.workflows.finding import Finding


def doctor(*, device: Device = "auto", precision: Precision = "auto") -> list[Finding]:
    """Check the installation, the GPU and each kernel."""
    return list(examine(device, precision))


def versions() -> str:
    with needing_full("`doctor`"):
        import torch  # Its metadata may not name its build.

    packages = ("triton", "transformers", FULL)
    found = dict.fromkeys(packages, "not installed") | installed(*packages)
    return _listed({"torch": torch.__version__} | found)


def examine(device_request: str, precision_request: str) -> Iterator[Finding]:
    ours = list(installed(FULL, RUNTIME))
    if ours == [RUNTIME]:
        yield Finding("versions", _listed(installed("numpy", "tokenizers", RUNTIME)))
        yield Finding("installation", how_to_install_in_full())
        yield _onnx_runtime()
        return
    if RUNTIME in ours:
        cause = f"{FULL} and {RUNTIME} own the same files, so one hides or overwrites the other"
        yield Finding("installation", f"{cause}. Run `pip uninstall {FULL} {RUNTIME}`, then install one.", True)
    yield Finding("versions", versions())

    from spanbert_fast.workflows.doctor_machine import examine_machine

    yield from examine_machine(device_request, precision_request)


def _listed(packages: dict[str, str]) -> str:
    return ", ".join(map(" ".join, ({"Python": platform.python_version()} | packages).items()))


def _onnx_runtime() -> Finding:
    from spanbert_fast.inference.onnx_runtime import import_onnxruntime

    try:
        onnxruntime = import_onnxruntime("an exported model")
    except InputError as error:
        return Finding("onnxruntime", str(error), is_problem=True)
    return Finding("onnxruntime", f"{onnxruntime.__version__}, on the CPU ({platform.machine()}, {platform.system()})")
