"""Choosing the device, and refusing a GPU that cannot be used."""

import os
import shutil
import subprocess
import warnings
from pathlib import Path

import torch

from spanbert_fast.io.errors import InputError, first_line

# The last release with a CUDA 12 build, and so with code for a V100. It needs a driver of version 525 or later.
INSTALL_FOR_V100 = "pip install torch==2.14.0+cu126 --index-url https://download.pytorch.org/whl/cu126"
_ROOT = Path("/")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"  # As the PCI bus numbers them.


def training_device(request: str) -> torch.device:
    """This rank's device. A long run must not fall to the CPU unnoticed, so a GPU that cannot start is refused."""
    if request == "cpu":
        return torch.device("cpu")
    if not _cuda_starts():
        if trouble := _why_the_gpu_cannot_start():
            raise InputError(f"{trouble} To run on the CPU instead, add --device cpu.")
        if request == "cuda":
            raise InputError("--device cuda: this machine shows no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.")
        return torch.device("cpu")
    local_ranks, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
    if local_ranks > gpus:
        raise InputError(
            f"--nproc-per-node is {local_ranks}, but this machine shows {gpus} GPU(s). Start one process "
            "for each GPU, or train on the CPU with --device cpu."
        )
    return _supported(torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))))


def prediction_device(request: str | torch.device | None) -> torch.device:
    """Each rank of torchrun has its GPU. A GPU that cannot start is refused, as in training."""
    name = str(request or "auto")
    if name == "cpu":
        return torch.device("cpu")
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())] if _cuda_starts() else []
    trouble = None if gpus else _why_the_gpu_cannot_start()
    if name == "auto" and not gpus:
        if trouble:
            raise InputError(f"{trouble} To go on without it, pass --device cpu.")
        return torch.device("cpu")
    if name in ("auto", "cuda"):
        name = gpus[int(os.environ.get("LOCAL_RANK", 0)) % len(gpus)] if gpus else "cuda:0"
    if name not in gpus:
        cause = trouble or f"this machine has only {', '.join(['cpu', *gpus])}."
        raise InputError(f"--device {request}: {cause}")
    return _supported(torch.device(name))


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"the CPU ({torch.cpu.get_capabilities().get('cpu_name') or 'unnamed'})"


def _cuda_starts() -> bool:
    with warnings.catch_warnings(action="ignore"):  # We report the cause ourselves.
        return torch.cuda.is_available()


def _why_the_gpu_cannot_start() -> str | None:
    """None where there is no NVIDIA GPU, or where CUDA_VISIBLE_DEVICES hides them all on purpose."""
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1", "NoDevFiles") or not _has_nvidia_gpu():
        return None
    if not torch.version.cuda:
        return (
            f"this machine has an NVIDIA GPU, but this PyTorch ({torch.__version__}) was built without CUDA. Install "
            f"a build that has it, with `pip install --force-reinstall torch`, or for a V100 `{INSTALL_FOR_V100}`."
        )
    try:
        torch.cuda.init()
        cause = "CUDA shows no device"
    except RuntimeError as error:
        cause = first_line(error)
    return (
        f"this machine has an NVIDIA GPU, but PyTorch's CUDA {torch.version.cuda} cannot start ({cause}). Check "
        "`nvidia-smi` and CUDA_VISIBLE_DEVICES, and install or update NVIDIA's driver. For a V100, or for a GPU up to "
        f"the H100 with a driver from version 525 on, install the PyTorch that suits them: `{INSTALL_FOR_V100}`."
    )


def _has_nvidia_gpu() -> bool:
    """A container that was given no GPU still sees the host's on the PCI bus, so there only driverless ones count."""
    if any(_ROOT.glob("dev/nvidia[0-9]*")):
        return True
    for entry in _ROOT.glob("sys/bus/pci/devices/*"):
        is_nvidia = (entry / "vendor").read_text().strip() == _NVIDIA
        is_gpu = is_nvidia and (entry / "class").read_text()[:4] == _DISPLAY_CLASS
        if is_gpu and (entry / "driver").resolve().name not in ("nvidia", "vfio-pci"):
            return True
    # Windows and WSL have neither of those folders.
    program = shutil.which("nvidia-smi")
    return program is not None and b"GPU 0:" in subprocess.run([program, "-L"], capture_output=True).stdout


def _supported(device: torch.device) -> torch.device:
    with warnings.catch_warnings(action="ignore"):
        major, minor = torch.cuda.get_device_capability(device)
    versions = (name.partition("_")[2].rstrip("af") for name in torch.cuda.get_arch_list())
    built = [int(version) for version in versions if version.isdigit()]
    if torch.version.cuda and built and 10 * major + minor < min(built):
        raise InputError(
            f"this PyTorch build ({torch.__version__}) has no code for the {torch.cuda.get_device_name(device)} "
            f"(sm_{major}{minor}); its oldest is sm_{min(built)}. Install the last one that has: "
            f"`{INSTALL_FOR_V100}`. To run on the CPU instead, add --device cpu."
        )
    has_ptx = any(name.startswith("compute_") for name in torch.cuda.get_arch_list())  # It serves any later GPU.
    if torch.version.cuda and built and major > max(built) // 10 and not has_ptx:
        raise InputError(
            f"this PyTorch build ({torch.__version__}) is too old for the {torch.cuda.get_device_name(device)} "
            f"(sm_{major}{minor}); its newest is sm_{max(built)}. Update NVIDIA's driver, and install the default "
            "build with `pip install --force-reinstall torch`. To run on the CPU instead, add --device cpu."
        )
    return device
