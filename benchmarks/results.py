"""Benchmark results, and their Markdown table."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch

from spanbert_fast.runtime.precision import cpu_has_bf16
from spanbert_fast.workflows.doctor import versions


@dataclass
class Result:
    case: str
    ours: str
    ratios: dict[str, float] = field(default_factory=dict)
    """Ours divided by each peer's: for speed, higher is better, and for memory, lower."""
    note: str = ""


def append_result(result: Result, path: str | Path | None) -> None:
    if path:
        with Path(path).open("a") as file:
            file.write(json.dumps(asdict(result)) + "\n")


def read_results(path: Path) -> list[Result]:
    return [Result(**json.loads(line)) for line in path.read_text().splitlines()] if path.exists() else []


def machine() -> str:
    if torch.cuda.is_available():
        return f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}; {versions()}"
    vectors, bf16 = torch.backends.cpu.get_cpu_capability(), "bf16" if cpu_has_bf16() else "no bf16"
    cpu = f"{torch.cpu.get_capabilities().get('cpu_name')} ({vectors}, {bf16})"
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
