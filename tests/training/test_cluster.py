"""Signals to torchrun, lost ranks, several nodes and changing world sizes, in real processes on the CPU."""

import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from benchmarks.kill_drill import Drill, drill
from tests.support.needs import IS_THOROUGH
from tests.support.runs import ROOT, TORCHRUN, checkpoints, curve, flags, metrics, python, torchrun, weights

TROUBLED = Path(__file__).with_name("troubled_ranks.py")
SLURM_FLAGS = re.findall(r"--signals-to-handle=\S+", (ROOT / "examples/pretrain.sbatch").read_text())


def start(*arguments, **variables):
    command, environment = (
        [sys.executable, *map(str, arguments)],
        os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
    )
    return subprocess.Popen(command, cwd=ROOT, env=environment | variables, stderr=subprocess.PIPE, text=True)


def wait_for_step(process, step):
    for line in process.stderr:
        if (logged := re.match(r"step (\d+)/.*MLM", line)) and int(logged[1]) >= step:
            return
    pytest.fail("the run ended early")


def validations(folder):
    return [line[key] for line in metrics(folder) for key in ("val_loss", "val_targets") if key in line]


@pytest.mark.slow
def test_signals_to_torchrun_save_on_any_number_of_ranks_and_the_curve_is_one_rank_s(train, run_settings, tmp_path):
    settings = {"steps": 9000, "warmup_steps": 9000, "lr": 0.03, "val_share": 0.2, "val_every": 4}
    folder, done = tmp_path / "run", 0
    for ranks, micro, number in [
        (2, 2, signal.SIGUSR1),
        (4 if IS_THOROUGH else 2, 1, signal.SIGTERM),
        (1, 4, signal.SIGINT),
    ]:
        node_settings = run_settings | settings | {"out": folder, "micro_batch_size": micro}
        process = start(*TORCHRUN, *SLURM_FLAGS, "--nproc-per-node", ranks, "pretrain.py", *flags(node_settings))
        wait_for_step(process, done + 6)
        process.send_signal(number)
        err, done = process.communicate(timeout=60)[1], checkpoints(folder)[-1]
        assert err.count(f"Stopped by {number.name} after step {done} of") == 1 and "error:" not in err, err
        assert curve(folder, ["step"]) == list(range(1, done + 1))
    moved, plain = (train(name, **settings | {"steps": done + 1}) for name in ("run", "plain"))
    assert curve(moved) == pytest.approx(curve(plain), rel=1e-4)
    assert validations(moved) == pytest.approx(validations(plain), rel=1e-5)


@pytest.mark.slow
def test_two_nodes_and_restarts_after_a_dead_and_a_hung_rank_give_the_same_weights(run_settings, tmp_path):
    settings = run_settings | {"steps": 12, "save_every": 3, "dropout": 0.1}
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = ["--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    arguments = ["pretrain.py", *flags(settings | {"out": tmp_path / "nodes"})]
    nodes = [start(*TORCHRUN[:2], *meeting, f"--node-rank={node}", *arguments) for node in range(2)]
    errors = [node.communicate(timeout=300)[1] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0] and "2 ranks on the CPU" in errors[0], errors
    assert "Gradients travel between the ranks as fp16" in errors[0]

    launch = ["--max-restarts=2", "--nproc-per-node=2", TROUBLED, "pretrain"]
    arguments = ["--compress-gradients", *flags(settings | {"out": tmp_path / "restarts", "rank_timeout": 10})]
    result = python(
        *TORCHRUN,
        *launch,
        *arguments,
        TROUBLE="dies at 5,hangs at 8,",
        TORCH_ELASTIC_SHUTDOWN_TIMEOUT="2",
        CUDA_VISIBLE_DEVICES="",
        OMP_NUM_THREADS="1",
    )
    assert result.returncode == 0, result.stderr
    assert re.search("error: rank 0 lost touch .*--rank-timeout 10 seconds .*Timed out", result.stderr), result.stderr
    assert "resumes after step 6" in result.stderr and curve(tmp_path / "restarts") == curve(tmp_path / "nodes")
    torch.testing.assert_close(weights(tmp_path / "restarts"), weights(tmp_path / "nodes"), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("problem, message", [("other", "the ranks differ in --data: rank 0"), ("empty", "lost touch")])
def test_a_node_with_other_data_or_a_failed_start_ends_the_job(run_settings, tmp_path, problem, message):
    (tmp_path / "a.txt").write_text("the old mill" * (problem == "other"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        world = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
    settings = [
        run_settings | {"out": tmp_path / "run"} | node_settings for node_settings in ({}, {"data": tmp_path / "a.txt"})
    ]
    nodes = [
        start("pretrain.py", *flags(node_settings), **world, RANK=str(rank))
        for rank, node_settings in enumerate(settings)
    ]
    errors = [node.communicate(timeout=100)[1] for node in nodes]
    assert message in errors[0] and "Traceback" not in "".join(errors) and all(node.returncode for node in nodes)


@pytest.mark.slow
def test_an_overflow_on_one_rank_skips_the_step_on_both_and_the_schedule_waits(run_settings, tmp_path):
    settings = run_settings | {"precision": "fp16", "steps": 4, "warmup_steps": 10, "out": tmp_path}
    result = torchrun(2, "pretrain", *flags(settings), script=TROUBLED, TROUBLE="overflows")
    assert result.returncode == 0, result.stderr
    assert curve(tmp_path, ["skipped", "loss_scale"]) == [False, 65536, True, 65536, False, 32768, False, 32768]
    assert curve(tmp_path, ["lr"]) == pytest.approx([3e-4, 6e-4, 6e-4, 9e-4])
    assert all(weight.isfinite().all() for weight in weights(tmp_path).values())


@pytest.mark.skipif(not IS_THOROUGH, reason="set SPANBERT_FAST_THOROUGH=1")
def test_a_short_kill_drill(corpus_file, small_model, tmp_path):
    pretrain_flags = flags({"data": corpus_file, "model": small_model, "seq_len": 24})
    [outcome] = drill(Drill(kills=3, ranks=(1,), out=tmp_path, pretrain_flags=tuple(pretrain_flags)))
    assert outcome.is_exact and outcome.kills == 3 and outcome.kills_while_saving >= 1
