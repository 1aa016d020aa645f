"""Fused AdamW with its schedule, clipping and loss scale. All state is on the device, so a step never waits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from spanbert_fast.io.errors import InputError, first_line
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.world import World

# The authors' 128 would underflow here, where the loss is divided by the global batch's target count.
FIRST_LOSS_SCALE = 2.0**16
LOWEST_LOSS_SCALE, HIGHEST_LOSS_SCALE = 1.0, 2.0**24
CLEAN_STEPS_TO_DOUBLE = 512
_ADAM: dict[str, Any] = {"betas": (0.9, 0.999), "eps": 1e-8}
_MOMENTS = ("exp_avg", "exp_avg_sq")


@dataclass(frozen=True)
class Schedule:
    peak: float
    warmup_steps: int
    steps: int
    decay_share: float | None = None
    """The share of the steps, at the end, over which the rate falls. Left out, it falls from the warm-up's end on."""

    @property
    def last_stable_step(self) -> int:
        """The last before the decay."""
        if self.decay_share is None:
            return self.warmup_steps
        return max(self.warmup_steps, self.steps - round(self.decay_share * self.steps))

    def is_stable(self, done: int, other_steps: int) -> bool:
        """Whether so many steps had the rates that they would have had in a run of the other length."""
        return done <= min(self.last_stable_step, replace(self, steps=other_steps).last_stable_step)

    def learning_rate(self, applied: Tensor) -> Tensor:
        """The learning rate of the update that follows `applied` updates. Neither the first nor the last is zero."""
        applied = applied.double()
        rising = (applied + 1) / max(1, self.warmup_steps)
        falling = ((self.steps - applied) / max(1, self.steps - self.last_stable_step)).clamp(max=1)
        return self.peak * torch.where(applied < self.warmup_steps, rising, falling)


@dataclass(frozen=True)
class Group:
    """The weights whose names start with `prefix`, which are scheduled and clipped apart from the rest."""

    prefix: str
    schedule: Schedule
    clip_norm: float
    weight_decay: float


class Update(NamedTuple):
    lr: Tensor
    grad_norm: Tensor
    """Before clipping. It is not finite if the step was skipped."""
    loss_scale: Tensor
    applied: Tensor
    """How many updates have been applied, this one included."""


class Optimizer:
    def __init__(
        self,
        model: nn.Module,
        config: TrainingConfig,
        schedule: Schedule,
        world: World,
        dtype: torch.dtype,
        separate_groups: Sequence[Group] = (),
    ) -> None:
        self._parameters = dict(model.named_parameters())
        self._world, device = world, world.device
        scales_loss = dtype == torch.float16 or (config.compress_gradients and world.size > 1)
        self._scales_loss = scales_loss
        self._uses_apex = config.optimizer == "apex"
        self.loss_scale = torch.tensor(FIRST_LOSS_SCALE if scales_loss else 1.0, device=device)
        self.applied = torch.zeros((), dtype=torch.int64, device=device)
        self.diverged = torch.zeros((), dtype=torch.bool, device=device)
        """Whether a gradient has been non-finite when no lower loss scale was left to try."""
        self._clean_steps = torch.zeros_like(self.applied)

        # Each group with its weights and its learning rate. The last has all that no other takes, and is reported.
        every = [*separate_groups, Group("", schedule, config.clip_norm, config.weight_decay)]
        owner = {p: next(g for g in every if name.startswith(g.prefix)) for name, p in self._parameters.items()}
        self._groups = [(g, [p for p in owner if owner[p] is g], torch.zeros((), device=device)) for g in every]
        groups: list[dict[str, Any]] = [
            {
                "params": [p for p in parameters if (p.ndim > 1) == decays],
                "weight_decay": group.weight_decay if decays else 0.0,
            }
            for group, parameters, _ in self._groups
            for decays in (True, False)
        ]
        self._sharded: Any = None
        if config.shard_optimizer and world.size > 1:
            from torch.distributed.optim import ZeroRedundancyOptimizer

            self._sharded = ZeroRedundancyOptimizer(groups, torch.optim.AdamW, fused=True, **_ADAM)
        self._adamw: Any = self._sharded.optim if self._sharded else _adamw(config.optimizer, groups)
        for number, group in enumerate((self._sharded or self._adamw).param_groups):
            group["lr"] = self._groups[number // 2][2]
        for parameter in (parameter for group in self._adamw.param_groups for parameter in group["params"]):
            moments = {name: torch.zeros_like(parameter) for name in _MOMENTS}
            self._adamw.state[parameter] = {"step": torch.zeros((), device=device), **moments}

    @torch.no_grad()
    def step(self) -> Update:
        """Apply the gradients, or skip them if any is not finite, and clear them.

        DDP has given every rank the same gradients, so all ranks skip together.
        """
        gradients = [[p.grad for p in parameters if p.grad is not None] for _, parameters, _ in self._groups]
        scaled_norms = [nn.utils.get_total_norm(group_gradients).to(self.loss_scale) for group_gradients in gradients]
        norms = torch.stack(scaled_norms) / self.loss_scale
        norm, shrinks = torch.linalg.vector_norm(norms), []
        is_clean = norm < torch.inf  # One launch, where `isfinite` takes four.
        overflow = ~is_clean
        for (group, _, lr), group_norm in zip(self._groups, norms, strict=True):
            learning_rate = group.schedule.learning_rate(self.applied)
            lr.copy_(learning_rate)
            shrinks.append((group_norm / group.clip_norm).clamp(min=1) if group.clip_norm else torch.ones_like(norm))
        update = Update(learning_rate, norm, self.loss_scale.clone(), self.applied + is_clean)
        # The fused kernel divides all by one number, so the last group is unscaled and clipped with no pass of its own.
        for group_gradients, shrink in zip(gradients[:-1], shrinks, strict=False):
            torch._foreach_mul_(group_gradients, shrinks[-1] / shrink)
        self._apply(self.loss_scale * shrinks[-1], overflow.float())
        for parameter in self._parameters.values():
            parameter.grad = None

        self.applied.copy_(update.applied)
        self.diverged |= overflow & (self.loss_scale <= LOWEST_LOSS_SCALE)
        if self._scales_loss:
            self._clean_steps.add_(1).mul_(is_clean)
            doubles = self._clean_steps == CLEAN_STEPS_TO_DOUBLE
            self._clean_steps.mul_(~doubles)
            # Twice, half or the same, by arithmetic on the flags: a branch would wait for the device.
            self.loss_scale.mul_(1 + doubles - overflow / 2).clamp_(LOWEST_LOSS_SCALE, HIGHEST_LOSS_SCALE)
        return update

    def _apply(self, divisor: Tensor, overflow: Tensor) -> None:
        """Each optimiser is given what a `GradScaler` would give it."""
        if not self._uses_apex:
            self._adamw.grad_scale, self._adamw.found_inf = divisor, overflow
            (self._sharded or self._adamw).step()
            return
        # apex counts a step unless the one before it overflowed; we give it the right count instead.
        self._adamw._dummy_overflow_buf.zero_()
        for group in self._adamw.param_groups:
            group["step"] = self.applied.int().reshape(1)
        scaler = SimpleNamespace(
            _check_inf_per_device=lambda _: {overflow.device: overflow}, _get_scale_async=lambda: divisor
        )
        self._adamw.step(grad_scaler=scaler)

    def state(self) -> dict[str, Tensor]:
        """One layout for every optimiser and number of ranks. All ranks must call this; the main one gets it all."""
        state = self._rank_state()
        if self._sharded:
            for name, parameter in self._parameters.items():
                for key in (f"{moment}.{name}" for moment in _MOMENTS):
                    # One rank has the moment and the others add zeros, a tensor at a time to spare memory.
                    whole = self._world.sum(state[key].clone() if key in state else torch.zeros_like(parameter))
                    if self._world.is_main:
                        state[key] = whole.cpu()
        return state

    def load_state(self, saved: dict[str, Tensor]) -> None:
        for name, tensor in self._rank_state().items():
            # A run that changes to fp16 starts with the first loss scale.
            tensor.copy_(saved.get(name, tensor) if name in ("loss_scale", "clean_steps") else saved[name])
        for parameter_state in self._adamw.state.values():
            parameter_state["step"].copy_(self.applied)

    def _rank_state(self) -> dict[str, Tensor]:
        moments = {
            f"{moment}.{name}": self._adamw.state[parameter][moment]
            for name, parameter in self._parameters.items()
            if parameter in self._adamw.state
            for moment in _MOMENTS
        }
        scaling = {"loss_scale": self.loss_scale, "clean_steps": self._clean_steps} if self._scales_loss else {}
        return {"applied_steps": self.applied, **scaling, **moments}


def check_available(name: str, device: torch.device) -> None:
    """Refuse an optimiser that cannot start, before any time goes into the corpus."""
    _adamw(name, [{"params": [torch.zeros(1, device=device)]}])


def _adamw(name: str, groups: list[dict[str, Any]]) -> Any:
    if name == "torch":
        return torch.optim.AdamW(groups, fused=True, **_ADAM)
    try:
        from apex.optimizers import FusedAdam

        return FusedAdam(groups, adam_w_mode=True, capturable=True, **_ADAM)
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"--optimizer apex: FusedAdam cannot start ({first_line(error)}). It needs a GPU and NVIDIA's apex, "
            "built from github.com/NVIDIA/apex with its CUDA extensions; the package named apex on PyPI is "
            "something else. Or leave the flag out: PyTorch's AdamW is fused too."
        ) from None
