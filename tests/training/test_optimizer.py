import copy
import sys
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from spanbert_fast import InputError, finetune
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.optimizer import Group, Optimizer, Schedule
from spanbert_fast.training.world import World
from tests.support import runs, text

CPU = World(0, 1, torch.device("cpu"))


class MockFusedAdam(torch.optim.Optimizer):
    """The calling convention of apex's capturable FusedAdam: a step count in each group, which goes up unless
    the overflow flag is set, and a flag and a scale that are then taken from the scaler."""

    def __init__(self, groups, *, betas, eps, adam_w_mode, capturable):
        assert adam_w_mode and capturable
        super().__init__(groups, {"betas": betas, "eps": eps})
        self._dummy_overflow_buf = torch.zeros(1, dtype=torch.int32)

    def step(self, grad_scaler):
        for group in self.param_groups:
            assert group["step"].dtype == torch.int32 and group["lr"].dtype == torch.float32
            group["step"] += 1 - self._dummy_overflow_buf
            self._dummy_overflow_buf.copy_(grad_scaler._check_inf_per_device(self)[torch.device("cpu")])
            (b1, b2), count = group["betas"], int(group["step"])
            for weight in [] if self._dummy_overflow_buf else group["params"]:
                gradient, state = weight.grad / grad_scaler._get_scale_async(), self.state[weight]
                mean = state["exp_avg"].lerp_(gradient, 1 - b1) / (1 - b1**count)
                square = state["exp_avg_sq"].lerp_(gradient**2, 1 - b2) / (1 - b2**count)
                weight -= group["lr"] * (mean / (square.sqrt() + group["eps"]) + group["weight_decay"] * weight)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))


def give_gradients(model, size):
    for parameter in model.parameters():
        parameter.grad = size * torch.ones_like(parameter)


def test_the_learning_rate_rises_and_falls_linearly():
    rates = Schedule(peak=1.2, warmup_steps=2, steps=6).learning_rate(torch.arange(7))
    assert rates.tolist() == pytest.approx([0.6, 1.2, 1.2, 0.9, 0.6, 0.3, 0])


@pytest.mark.parametrize("first, second", [("torch", "auto"), ("auto", "torch"), ("apex", "auto"), ("auto", "apex")])
def test_updates_equal_plain_adamw_with_clipping_across_an_overflow_and_a_restart(model, monkeypatch, first, second):
    monkeypatch.setitem(sys.modules, "apex.optimizers", SimpleNamespace(FusedAdam=MockFusedAdam))
    plain = copy.deepcopy(model)
    linear, norm = plain
    groups = [{"params": [linear.weight]}, {"params": [linear.bias, *norm.parameters()], "weight_decay": 0}]
    adamw, rates = torch.optim.AdamW(groups, weight_decay=0.5, foreach=False), iter([0.05, 0.1, 0.1, 0.075, 0.05])

    def start(name):
        config, backend = TrainingConfig(optimizer=name, weight_decay=0.5), "cpp" if name == "auto" else "torch"
        return Optimizer(model, config, Schedule(0.1, 2, 6), CPU, torch.float16, (), backend)

    optimizer = start(first)
    for step, size in enumerate([3, torch.inf, 0.01, 3, torch.nan, 0.01, 3]):
        if step == 3:
            saved, optimizer = optimizer.state(), start(second)
            optimizer.load_state(saved)
        for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
            theirs.grad = size * torch.randn_like(theirs)
            ours.grad = theirs.grad * optimizer.loss_scale
        update, expected_norm = optimizer.step(), nn.utils.clip_grad_norm_(plain.parameters(), 1.0)
        torch.testing.assert_close(update.grad_norm, expected_norm, equal_nan=True)
        if expected_norm.isfinite():  # The schedule waits for a skipped step.
            adamw.param_groups[0]["lr"] = adamw.param_groups[1]["lr"] = next(rates)
            adamw.step()
        torch.testing.assert_close(model.state_dict(), plain.state_dict())
    assert (optimizer.applied, optimizer.loss_scale) == (5, 2**14)


@pytest.mark.parametrize("backend", ["torch", "cpp"])
def test_a_group_has_its_own_learning_rate_warm_up_decay_and_clip(model, backend):
    plain = copy.deepcopy(model)
    separate = Group("0.", Schedule(0.4, 4, 8), clip_norm=0.01, weight_decay=0.3)
    optimizer = Optimizer(
        model, TrainingConfig(clip_norm=2), Schedule(0.1, 0, 4), CPU, torch.float16, [separate], backend
    )
    groups = [{"params": [plain[0].weight], "weight_decay": 0.3}, {"params": [plain[0].bias]}]
    adamw = torch.optim.AdamW([*groups, {"params": list(plain[1].parameters())}], weight_decay=0)
    for size, first_rate, second_rate in [(3, 0.1, 0.1), (0.1, 0.2, 0.075), (1e-4, 0.3, 0.05)]:
        for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
            theirs.grad = size * torch.randn_like(theirs)
            ours.grad = theirs.grad * optimizer.loss_scale
        for part, clip in zip(plain, (0.01, 2), strict=True):
            nn.utils.clip_grad_norm_(part.parameters(), clip)
        for group, rate in zip(adamw.param_groups, (first_rate, first_rate, second_rate), strict=True):
            group["lr"] = rate
        adamw.step()
        optimizer.step()
        torch.testing.assert_close(model.state_dict(), plain.state_dict())


def test_the_loss_scale_doubles_after_512_clean_steps_and_has_a_floor(model):
    optimizer = Optimizer(model, TrainingConfig(), Schedule(1e-3, 0, 10_000), CPU, torch.float16)

    def scale_after(steps, size):
        for _ in range(steps):
            give_gradients(model, size)
            optimizer.step()
        return optimizer.loss_scale.item()

    assert [scale_after(511, 1), scale_after(1, torch.inf), scale_after(511, 1), scale_after(1, 1)] == [
        65536,
        32768,
        32768,
        65536,
    ]
    assert scale_after(16, torch.inf) == 1 and not optimizer.diverged
    assert scale_after(1, torch.inf) == 1 and optimizer.diverged


@pytest.mark.parametrize("backend", ["torch", "cpp"])
def test_the_moments_of_a_weight_that_gets_no_more_gradient_never_turn_subnormal(model, backend):
    optimizer = Optimizer(model, TrainingConfig(), Schedule(1e-3, 0, 10_000), CPU, torch.float32, (), backend)
    for step in range(900):
        give_gradients(model, 0.01 * (step == 0))
        optimizer.step()
        mean = optimizer.state()["exp_avg.0.weight"][0, 0]
        assert mean == 0 or mean >= torch.finfo().tiny
        assert step > 500 or mean == pytest.approx(1e-3 * 0.9**step, rel=1e-3, abs=0)


def test_fine_tuning_takes_the_embeddings_gradient_by_rows_and_gives_the_dense_result(
    small_model, tmp_path, monkeypatch
):
    step, layouts = Optimizer.step, []

    def note_layout(optimizer):
        layouts.append(optimizer._parameters["encoder.embeddings.pieces.weight"].grad.is_sparse)
        return step(optimizer)

    monkeypatch.setattr(Optimizer, "step", note_layout)
    rows = [{"text": line, "label": "ab"[number % 2]} for number, line in enumerate(text.documents(16)[3:])]
    settings = {"model": small_model, "train": rows, "dev": rows, "epochs": 2, "lr": 1e-2, "weight_decay": 0.5}
    settings |= {"batch_size": 4, "micro_batch_size": 2, "precision": "fp32", "val_every": 100, "seq_len": 24}
    ours, theirs = (
        runs.weights(finetune("classify", **settings, optimizer=name, out=tmp_path / name).parent)
        for name in ("auto", "torch")
    )
    assert layouts == [True] * 7 + [False] * 7
    name = "bert.embeddings.word_embeddings.weight"
    torch.testing.assert_close(ours[name], theirs[name], rtol=0, atol=1e-5)


@pytest.mark.parametrize("local_size, asked, compresses", [(8, None, True), (32, None, False), (8, False, False)])
def test_gradients_travel_as_fp16_between_machines(model, monkeypatch, local_size, asked, compresses):
    monkeypatch.setenv("WORLD_SIZE", "32")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(local_size))
    config, world = TrainingConfig(compress_gradients=asked), World.from_environment("cpu")
    optimizer = Optimizer(model, config, Schedule(1e-3, 0, 10), world, torch.bfloat16)
    assert (optimizer.compresses, bool(optimizer.loss_scale > 1)) == (compresses, compresses)


def test_without_apex_asking_for_it_is_refused(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "apex.optimizers", None)
    with pytest.raises(InputError, match="--optimizer apex.*PyPI"):
        Optimizer(model, TrainingConfig(optimizer="apex"), Schedule(1e-3, 0, 10), CPU, torch.float32)
