"""Benchmark results, and their Markdown table."""

import os
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import torch

from spanbert_fast.doctor import versions


@dataclass
class Result:
    case: str
    ours: str
    ratios: dict[str, float] = field(default_factory=dict)
    """Ours divided by each peer's: for speed, higher is better, and for memory, lower."""
    note: str = ""


def machine() -> str:
    if torch.cuda.is_available():
        return f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}; {versions()}"
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = name[1] if name else platform.machine()
    return f"{cpu}, {os.cpu_count()} cores, PyTorch on {torch.get_num_threads()}, no GPU; {versions()}"


def table(results: Iterable[Result]) -> str:
    rows = [["Case", "Ours", "Ours / peer", "Notes"]]
    for result in results:
        ratios = ", ".join(f"{ratio:.{0 if ratio >= 100 else 2}f}x {peer}" for peer, ratio in result.ratios.items())
        rows.append([cell.replace("|", "/") for cell in (result.case, result.ours, ratios, result.note)])
    widths = [max(len(row[column]) for row in rows) for column in range(3)] + [5]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    return "\n".join([machine(), "", *lines])
