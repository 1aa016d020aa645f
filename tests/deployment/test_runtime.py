"""The distribution without PyTorch. `.ci/runtime` installs it."""

import re
import tomllib
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import spanbert_fast as sf
from spanbert_fast.io.installation import FULL, ONLY_IN_FULL, RUNTIME
from spanbert_fast.tasks.coref.scoring import _best_alignment
from tests.support.runs import ROOT, python


def test_its_metadata_follows_the_full_package_s():
    folders = (ROOT, ROOT / "packaging/runtime")
    full, runtime = (tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in folders)
    assert (full["name"], runtime["name"]) == (FULL, RUNTIME)
    for key in ("version", "license", "requires-python", "scripts", "entry-points"):
        assert runtime[key] == full[key]
    extras = full["optional-dependencies"]
    assert runtime["optional-dependencies"].items() <= extras.items()
    assert set(runtime["dependencies"]) <= {*full["dependencies"], *extras["onnx"]}
    left_out = set(full["dependencies"]) - set(runtime["dependencies"])
    assert {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in left_out} == set(ONLY_IN_FULL)
    assert len({(folder / "LICENSE").read_bytes() for folder in folders}) == 1


def test_every_task_with_neither_pytorch_nor_unix():
    done = python(Path(__file__).with_name("use_runtime.py"), PYTHONPATH=str(ROOT))
    assert done.returncode == 0, done.stderr


@pytest.fixture
def install(monkeypatch):
    def install(*names):
        def version(name, real=metadata.version):
            if name in (FULL, RUNTIME) and name not in names:
                raise metadata.PackageNotFoundError(name)
            return "7.7" if name in names else real(name)

        monkeypatch.setattr(metadata, "version", version)

    return install


def test_the_runtime_says_what_it_is(run, install):
    install(RUNTIME)
    assert run("--version")[1] == "7.7\n" and "This is the runtime" in run("--help")[1]
    status, out, _ = run("doctor")
    assert status == 0 and f"{RUNTIME} 7.7" in out and f"`pip uninstall {RUNTIME}`" in out
    assert re.search(f"ok +onnxruntime +{metadata.version('onnxruntime')}", out)


def test_doctor_finds_both_in_one_environment(run, install, monkeypatch):
    monkeypatch.setattr("spanbert_fast.workflows.doctor_machine.examine_machine", lambda *_: [])
    assert not any(finding.is_problem for finding in sf.doctor())
    install(FULL, RUNTIME)
    status, out, _ = run("doctor")
    assert status == 1 and re.search(f"PROBLEM +installation .*`pip uninstall {FULL} {RUNTIME}`", out)


@pytest.mark.parametrize("levels", [2, 5, 10**9])
def test_clusters_are_aligned_as_scipy_does(levels):
    """With few levels there are many ties."""
    random = np.random.default_rng(levels)
    for shape in [*random.integers(1, 12, (150, 2)), (90, 120), (200, 150)]:
        matrix = random.integers(0, levels, shape) / levels * (random.random(shape) < random.random())
        found = _best_alignment({pair: matrix[pair] for pair in zip(*matrix.nonzero(), strict=True)})
        assert found == pytest.approx(matrix[linear_sum_assignment(matrix, maximize=True)].sum(), rel=1e-12)
