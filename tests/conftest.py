import gc
import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from spanbert_fast import SpanBertForPreTraining, finetune, pretrain
from spanbert_fast.cli.main import main
from spanbert_fast.runtime.memory import shorten_matmul_caches
from tests.support import text
from tests.support.documents import labelled, trained
from tests.support.flags import command_of, flags_by_command, unknown_flags
from tests.support.models import small_config
from tests.support.needs import unavailable
from tests.support.tasks import rows_of

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="Also run the tests that are marked slow.")


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """With no paths named, there is a process for each core, and the slow tests wait for --all."""
    option = config.option
    if config.args_source == pytest.Config.ArgsSource.TESTPATHS and "PYTEST_XDIST_WORKER" not in os.environ:
        option.markexpr = option.markexpr or ("" if option.all else "not slow")
        if option.numprocesses is None and not option.usepdb:
            option.numprocesses, option.dist, option.maxprocesses = "logical", "worksteal", 8
            os.environ.setdefault("OMP_NUM_THREADS", "1")
    return (yield)


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk through all that PyTorch and Transformers define.


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SPANBERT_FAST_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    shorten_matmul_caches()  # Or the first `predict` would leave its smaller caches to every later training run.


@pytest.fixture(scope="session")
def device():
    return torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")


@pytest.fixture(scope="session")
def triton():
    """The kernels run natively on a GPU, and anywhere else in a stricter interpreter."""
    try:
        import triton
    except ImportError:
        unavailable("Triton is not installed")
    if not torch.cuda.is_available():
        from tests.support.interpreter import make_strict

        make_strict()
    return triton


@pytest.fixture
def unchecked_triton(triton, monkeypatch):
    """A run skips the kernels' start-up checks, which have tests of their own and are slow in the interpreter."""
    monkeypatch.setattr("spanbert_fast.ops.choice.find_problem", lambda *_: None)


@pytest.fixture(scope="session")
def tokenizer():
    return text.tokenizer()


@pytest.fixture(scope="session")
def tokenizer_folder(tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def corpus_file(tmp_path_factory):
    """JSON Lines with documents of one word to several rows."""
    path = tmp_path_factory.mktemp("corpus") / "corpus.jsonl"
    text.write_json_lines(path, text.documents(60))
    return path


@pytest.fixture(scope="session")
def small_model(tokenizer, tmp_path_factory):
    """A folder with an untrained model that is smaller than any named size."""
    folder = tmp_path_factory.mktemp("model")
    torch.manual_seed(0)
    SpanBertForPreTraining(small_config()).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def run_settings(corpus_file, small_model):
    return {"data": corpus_file, "model": small_model, "seq_len": 24, "batch_size": 8, "lr": 3e-3, "steps": 6,
            "log_every": 1, "dropout": 0.0, "precision": "fp32", "recipe": "spanbert"}  # fmt: skip


@pytest.fixture
def train(run_settings, tmp_path):
    """Runs pre-training in this process, and returns the run's folder."""

    def run(name="run", **changes):
        return pretrain(**run_settings | changes, out=tmp_path / name).parent

    return run


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in this process and in `tmp_path`, and returns its status, output and messages.

    It fails if a message names a flag that the command lacks.
    """
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status, earlier = 0, capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        if command := command_of([str(argument) for argument in arguments]):
            given = {str(argument).partition("=")[0] for argument in arguments}
            unknown = unknown_flags(err, flags_by_command()[command] | given)
            assert not unknown or "Unrecognized" in err, f"`{command}` has no {unknown}, yet says: {err}"
        return status, earlier.out + out, earlier.err + err

    return run


@pytest.fixture(scope="session")
def entity_model(small_model, tmp_path_factory):
    return trained("entities", small_model, tmp_path_factory.mktemp("entities"), labelled(64))


@pytest.fixture(scope="session")
def relation_model(small_model, tmp_path_factory):
    return trained("relation", small_model, tmp_path_factory.mktemp("relations"), labelled(64))


@pytest.fixture(scope="session")
def mill_or_river(small_model, tmp_path_factory):
    """A classifier."""
    settings = {"train": rows_of("classify", 64, 5), "lr": 5e-3, "dropout": 0.0, "epochs": 12}
    return finetune("classify", model=small_model, out=tmp_path_factory.mktemp("classifier"), **settings)
