"""Fused AdamW with its schedule, clipping and loss scale. All state is on the device, so a step never waits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from spanbert_fast.kernels.arguments import AdamStep
from spanbert_fast.ops.backend import Backend
from spanbert_fast.training.adamw import MOMENTS, OurAdamW, TorchAdamW, apex_adamw
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.world import World

# The authors' 128 would underflow here, where the loss is divided by the global batch's target count.
FIRST_LOSS_SCALE = 2.0**16
LOWEST_LOSS_SCALE, HIGHEST_LOSS_SCALE = 1.0, 2.0**24
CLEAN_STEPS_TO_DOUBLE = 512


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

    def lines(self) -> Tensor:
        """[2, 3]: the intercepts and the slopes of the rising, the level and the falling line."""
        rise, fall = self.peak / max(1, self.warmup_steps), self.peak / max(1, self.steps - self.last_stable_step)
        return torch.tensor([[rise, self.peak, fall * self.steps], [rise, 0, -fall]], dtype=torch.float64)

    def learning_rate(self, applied: Tensor) -> Tensor:
        """The learning rate of the update that follows `applied` updates. Neither the first nor the last is zero."""
        return _lowest(self.lines(), applied[..., None]).clamp(min=0)


def _lowest(lines: Tensor, applied: Tensor) -> Tensor:
    intercepts, slopes = lines.unbind(-2)
    return torch.addcmul(intercepts, slopes, applied).amin(-1)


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
        backend: Backend = "torch",
    ) -> None:
        """`backend` is that of our own AdamW kernel. With "torch", the config says whose is used instead."""
        self._parameters = dict(model.named_parameters())
        self._world, device = world, world.device
        self.compresses = world.spans_machines if config.compress_gradients is None else config.compress_gradients
        self._scales_loss = scales_loss = dtype == torch.float16 or (self.compresses and world.size > 1)
        self.loss_scale = torch.tensor(FIRST_LOSS_SCALE if scales_loss else 1.0, device=device)
        self.applied = torch.zeros((), dtype=torch.int64, device=device)
        self.diverged = torch.zeros((), dtype=torch.bool, device=device)
        """Whether a gradient has been non-finite when no lower loss scale was left to try."""
        self._clean_steps = torch.zeros_like(self.applied)

        # Each group with its weights. The last has all that no other takes, and is reported.
        every = [*separate_groups, Group("", schedule, config.clip_norm, config.weight_decay)]
        owner = {p: next(g for g in every if name.startswith(g.prefix)) for name, p in self._parameters.items()}
        self._groups = [(group, [p for p in owner if owner[p] is group]) for group in every]
        self._lines = torch.stack([group.schedule.lines() for group in every]).to(device)
        self._rates = torch.zeros(len(every), device=device)
        is_sharded = config.shard_optimizer and world.size > 1
        self.writes_copies = backend != "torch" and not is_sharded
        """Whether a step also refreshes all the weights' 16-bit copies."""
        self.takes_sparse_gradients = backend == "cpp" and not world.is_distributed

        groups, self._sharded = self._parameter_groups(), None
        kind = TorchAdamW if backend == "torch" else OurAdamW
        options: dict[str, Any] = {} if backend == "torch" else {"backend": backend}
        if is_sharded:
            from torch.distributed.optim import ZeroRedundancyOptimizer

            # Each rank's weights then lie in one buffer, which it sends in one broadcast.
            self._sharded = ZeroRedundancyOptimizer(groups, kind, parameters_as_bucket_view=True, **options)
            self._adamw: Any = self._sharded.optim
        else:
            self._adamw = apex_adamw(groups) if config.optimizer == "apex" else kind(groups, **options)
        for group in (self._sharded or self._adamw).param_groups:
            group["lr"] = self._rates[group["number"]]
        for parameter in (parameter for group in self._adamw.param_groups for parameter in group["params"]):
            moments = {name: torch.zeros_like(parameter) for name in MOMENTS}
            self._adamw.state[parameter] = {"step": torch.zeros((), device=device), **moments}

    def _parameter_groups(self) -> list[dict[str, Any]]:
        """Weights of odd sizes come last, so that in a shard's buffer all others start on a 16-byte line."""
        groups = [
            {
                "params": [p for p in parameters if (p.ndim > 1, p.numel() % 4 > 0) == (decays, is_odd)],
                "weight_decay": group.weight_decay if decays else 0.0,
                "number": number,
            }
            for is_odd in (False, True)
            for number, (group, parameters) in enumerate(self._groups)
            for decays in (True, False)
        ]
        return [group for group in groups if group["params"]]

    @torch.no_grad()
    def step(self) -> Update:
        """Apply the gradients, or skip them if any is not finite, and clear them.

        DDP has given every rank the same gradients, so all ranks skip together.
        """
        gradients = [[_gradient_values(p) for p in parameters if p.grad is not None] for _, parameters in self._groups]
        norms = [nn.utils.get_total_norm(values).to(self.loss_scale) / self.loss_scale for values in gradients]
        norm = torch.linalg.vector_norm(torch.stack(norms)) if len(norms) > 1 else norms[0]
        is_clean = norm < torch.inf  # One launch, where `isfinite` takes four.
        overflow = ~is_clean
        shrinks = [
            (group_norm / group.clip_norm).clamp(min=1) if group.clip_norm else torch.ones_like(norm)
            for (group, _), group_norm in zip(self._groups, norms, strict=True)
        ]
        rates = _lowest(self._lines, self.applied)
        self._rates.copy_(rates)
        update = Update(rates[-1], norm, self.loss_scale.clone(), self.applied + is_clean)
        # The fused kernel divides all by one number, so the last group is unscaled and clipped with no pass of its own.
        for group_gradients, shrink in zip(gradients[:-1], shrinks, strict=False):
            torch._foreach_mul_(group_gradients, shrinks[-1] / shrink)
        self._adamw.scalars = AdamStep(self.applied, self.loss_scale * shrinks[-1], overflow.float())
        (self._sharded or self._adamw).step()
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

    def state(self) -> dict[str, Tensor]:
        """One layout for every optimiser and number of ranks. All ranks must call this; the main one gets it all."""
        state = self._rank_state()
        if self._sharded:
            for name, parameter in self._parameters.items():
                for key in (f"{moment}.{name}" for moment in MOMENTS):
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
            for moment in MOMENTS
        }
        scaling = {"loss_scale": self.loss_scale, "clean_steps": self._clean_steps} if self._scales_loss else {}
        return {"applied_steps": self.applied, **scaling, **moments}


def _gradient_values(parameter: Tensor) -> Tensor:
    """Of a sparse gradient, those of its rows, each once."""
    assert parameter.grad is not None
    if not parameter.grad.is_sparse:
        return parameter.grad
    parameter.grad = parameter.grad.coalesce()
    return parameter.grad.values()
