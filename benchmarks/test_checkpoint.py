"""How long a checkpoint of base holds the loop up, against writing the same files in the loop."""

import time
from functools import partial

from benchmarks.ours import model_config
from benchmarks.results import Result
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.optimizer import Optimizer, Schedule
from spanbert_fast.training.run_folder import RunFolder
from spanbert_fast.training.saver import Saver
from spanbert_fast.training.world import World


def test_save_stall(benchmark, report, device, dtype, small, tmp_path):
    bert_config, world = model_config("base", small), World(0, 1, device)
    network = PreTrainingNetwork(spec_of(bert_config)).to(device)
    optimizer = Optimizer(network, TrainingConfig(), Schedule(1e-4, 1, 10), world, dtype)

    def save(saver, step):
        start = time.perf_counter()
        saver.save(step, is_milestone=False)
        stalled = time.perf_counter() - start
        saver.wait()
        return stalled, time.perf_counter() - start

    with Saver(network, optimizer, world, RunFolder(tmp_path), network.save, {}, 1) as saver:
        first, _ = save(saver, 1)
        stalled, whole = benchmark.pedantic(partial(save, saver, 2), rounds=1)
    note = f"the first save {first:.2f} s; the writing {whole - stalled:.1f} s"
    report(Result("checkpoint: stall, base", f"{stalled:.2f} s", {"saving in the loop": whole / stalled}, note))
