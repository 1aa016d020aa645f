"""What is reported of a logged step: a line of metrics.jsonl, and the metrics on the screen."""

import math
import time
from typing import Any

import torch

from spanbert_fast.training.step import StepResult
from spanbert_fast.training.world import World

# Dense 16-bit tensor-core TFLOP/s with fp32 sums, from NVIDIA's data sheets. The first entry whose words are
# all in the GPU's name counts.
_PEAK_TFLOPS = {
    "B200": 2250, "H200 NVL": 835, "H200": 989, "H100 NVL": 835, "H100 PCIE": 756, "H100": 989, "A100": 312,
    "V100 PCIE": 112, "V100": 125, "T4": 65, "A10": 125, "A40": 150, "L4": 121, "L40S": 362,
    "RTX 4090": 165, "RTX 3090": 71,
}  # fmt: skip


def peak_flops(device: torch.device, dtype: torch.dtype) -> float | None:
    if device.type != "cuda" or dtype == torch.float32:
        return None
    words = set(torch.cuda.get_device_name(device).upper().replace("-", " ").split())
    if words & {"MIG", "LAPTOP"}:  # A part of a GPU, or a smaller one of the same name.
        return None
    return next((1e12 * peak for name, peak in _PEAK_TFLOPS.items() if words >= set(name.split())), None)


class Meter:
    """Adds up the work since the last record."""

    def __init__(
        self, terms: tuple[str, ...], world: World, dtype: torch.dtype, constants: dict[str, Any] | None = None
    ) -> None:
        self._constants = constants or {}
        self._terms, self._world, self._peak = terms, world, peak_flops(world.device, dtype)
        self._work = torch.zeros(2, dtype=torch.float64, device=world.device)
        self._since, self._waited = time.perf_counter(), 0.0

    def add(self, result: StepResult, waited_s: float) -> None:
        self._work += result.work
        self._waited += waited_s

    def record(self, step: int, result: StepResult) -> dict[str, Any]:
        """Every rank must call this. Here the host waits for the device."""
        losses = self._world.sum(result.losses).tolist()
        named = {"loss": sum(losses)} | {f"{term}_loss": loss for term, loss in zip(self._terms, losses, strict=True)}
        lr, grad_norm, loss_scale, applied = (value.item() for value in result.update)
        tokens, flops = self._work.tolist()
        skipped, seconds = not math.isfinite(grad_norm), time.perf_counter() - self._since
        record = {
            "step": step,
            **{name: loss if math.isfinite(loss) else None for name, loss in named.items()},  # JSON has no NaN.
            "lr": lr,
            "grad_norm": 0.0 if skipped else grad_norm,
            "loss_scale": loss_scale,
            "skipped": skipped,
            "applied_steps": applied,
            "tokens_per_s": tokens / seconds,
            "data_wait": self._waited / seconds,
            **self._constants,
        }
        if self._peak:
            record["mfu"] = flops / seconds / (self._peak * self._world.size)
        self._work.zero_()
        self._since, self._waited = self._since + seconds, 0.0
        return record

    def metrics(self, record: dict[str, Any]) -> str:
        losses = {term.upper(): record[f"{term}_loss"] for term in self._terms}
        parts = [f"{name} {math.nan if loss is None else loss:.3f}" for name, loss in losses.items()]
        parts += [f"lr {record['lr']:.2e}", f"{record['tokens_per_s']:,.0f} tokens/s"]
        if "mfu" in record:
            parts.append(f"MFU {record['mfu']:.0%}")
        if skipped := record["step"] - record["applied_steps"]:
            parts.append(f"{skipped:,} skipped")
        return "  ".join(parts)


def validation_summary(metrics: dict[str, Any]) -> str:
    shown = {name: value for name, value in metrics.items() if isinstance(value, float)}
    return "  ".join(f"{name} {value:.4g}" for name, value in shown.items())
