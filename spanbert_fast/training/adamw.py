"""The fused AdamWs, behind one interface: ours, PyTorch's and apex's."""

from types import SimpleNamespace
from typing import Any

import torch

from spanbert_fast.io.errors import InputError, first_line
from spanbert_fast.kernels.arguments import ADAM_BETAS, ADAM_EPS, AdamStep, AdamTensors
from spanbert_fast.ops.backend import Backend, launchers
from spanbert_fast.ops.precision import copy_of

MOMENTS = ("exp_avg", "exp_avg_sq")
_ADAM: dict[str, Any] = {"betas": ADAM_BETAS, "eps": ADAM_EPS}
# In that many steps, a moment cannot shrink from the limit to a subnormal number.
_STEPS_BETWEEN_FLUSHES, _LEAST_MOMENT = 100, 1e-30


class OurAdamW(torch.optim.Optimizer):
    """It also writes the weights' 16-bit copies. On the CPU, a table's gradient may be sparse."""

    scalars: AdamStep
    """Each of these optimisers is given them before each step."""

    def __init__(self, params: Any, backend: Backend, **defaults: Any) -> None:
        super().__init__(params, defaults)
        self._kernels = launchers("adamw", backend)

    def step(self, closure: Any = None) -> Any:
        weights = []
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                state, gradient = self.state[weight], weight.grad
                mean, square = (state[name] for name in MOMENTS)
                if not gradient.is_sparse:
                    gradient = gradient.contiguous()
                elif "live_rows" not in state:
                    state["live_rows"] = mean.any(1) | square.any(1)
                rest = (copy_of(weight), group["lr"], group["weight_decay"], state.get("live_rows"))
                weights.append(AdamTensors(weight, gradient, mean, square, *rest))
        if weights:
            self._kernels.adamw(weights, self.scalars)


class TorchAdamW(torch.optim.AdamW):
    scalars: AdamStep

    def __init__(self, params: Any, **defaults: Any) -> None:
        super().__init__(params, fused=True, **defaults | _ADAM)
        self._steps = 0

    def step(self, closure: Any = None) -> Any:
        self.grad_scale, self.found_inf = self.scalars.divisor, self.scalars.overflow  # As a `GradScaler` gives them.
        super().step()
        self._steps += 1
        if self.scalars.applied.is_cpu and self._steps % _STEPS_BETWEEN_FLUSHES == 0:
            # The moments of an unused embedding would turn subnormal, which makes a CPU many times slower.
            for moment in (state[name] for state in self.state.values() for name in MOMENTS):
                moment.masked_fill_(moment.abs() < _LEAST_MOMENT, 0)


def apex_adamw(groups: list[dict[str, Any]]) -> Any:
    try:
        from apex.optimizers import FusedAdam

        class ApexAdamW(FusedAdam):
            scalars: AdamStep

            def step(self) -> None:
                # apex counts a step unless the one before it overflowed; we give it the right count instead.
                applied, divisor, overflow = self.scalars
                self._dummy_overflow_buf.zero_()
                for group in self.param_groups:
                    group["step"] = applied.int().reshape(1)
                scaler = SimpleNamespace(
                    _check_inf_per_device=lambda _: {overflow.device: overflow}, _get_scale_async=lambda: divisor
                )
                super().step(grad_scaler=scaler)

        return ApexAdamW(groups, adam_w_mode=True, capturable=True, **_ADAM)
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"--optimizer apex: FusedAdam cannot start ({first_line(error)}). It needs a GPU and NVIDIA's apex, "
            "built from github.com/NVIDIA/apex with its CUDA extensions; the package named apex on PyPI is "
            "something else. Or leave the flag out: the default AdamW is fused too."
        ) from None


def check_available(name: str, device: torch.device) -> None:
    """Refuse an optimiser that cannot start, before any time goes into the corpus."""
    if name == "apex":
        apex_adamw([{"params": [torch.zeros(1, device=device)]}])
