"""Does all that the runtime is for, with what only Unix or the full package has hidden. It needs no test tools.

The expected results are those of the PyTorch models that the stored exports were made from.
"""

import contextlib
import io
import json
import math
import os
import shutil
import signal
import stat
import sys
import tempfile
from importlib.machinery import PathFinder
from pathlib import Path

EXPORTS = Path(__file__).resolve().parents[1] / "formats/exports"
TASKS = ("entities", "relation", "classify", "qa", "coref")
NEEDING_FULL = [
    "vocab a.txt --out v",
    "prepare a.txt --out s",
    "pretrain",
    "evaluate --model m --data a.txt",
    "finetune qa --model m --train a.txt",
    "search qa --model m --train a.txt",
    "compare qa --models m n --train a.txt --dev a.txt",
    "export --model qa --out o",
    "fill --model m a",
    "mask a",
    "predict entities --model empty --input a.txt",
    "extract --relations empty --input a.txt",
]
WITHOUT_FULL = """
CoreferenceResolver Document EntityTagger Extractor InputError PretrainConfig QuestionAnswerer RelationExtractor
RunError RunStopped TextClassifier doctor finetune predict report rows score
"""


def hide_unix():
    for module in ("fcntl", "resource", "pwd", "grp", "termios"):
        sys.modules[module] = None
    for name in ("fork", "register_at_fork", "chown", "sched_getaffinity", "O_DIRECTORY"):
        vars(os).pop(name, None)
    for name in ("SIGUSR1", "SIGUSR2", "SIGHUP", "SIGKILL", "SIGPIPE", "SIGALRM", "SIGCHLD", "SIGWINCH", "alarm"):
        vars(signal).pop(name, None)


def refuse_as_windows_does():
    real_open, real_fsync, read_only = os.open, os.fsync, {}

    def open_no_folder(path, flags, *rest, **options):
        if sys._getframe(1).f_globals["__name__"].startswith("spanbert_fast") and Path(path).is_dir():
            raise PermissionError(13, "Permission denied", path)
        descriptor = real_open(path, flags, *rest, **options)
        read_only[descriptor] = not flags & (os.O_WRONLY | os.O_RDWR)
        return descriptor

    def fsync_only_written(descriptor):
        if read_only.get(descriptor) or not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(9, "Bad file descriptor")
        real_fsync(descriptor)

    os.open, os.fsync = open_no_folder, fsync_only_written


class WithoutFull(PathFinder):
    """It hides them by name, and not by the package's own list."""

    HIDDEN = "torch transformers triton scipy rjieba ahocorasick_rs onnx onnxscript"

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        is_hidden = name in cls.HIDDEN.split()
        return None if is_hidden else super().find_spec(name, path, target)


def run(command, expected_status=0):
    from spanbert_fast.cli.main import main

    status, out, err = 0, io.TextIOWrapper(io.BytesIO(), "cp1252"), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main(command.split())
        except SystemExit as stop:
            status = stop.code
    assert status == expected_status, (command, status, err.getvalue())
    out.flush()
    return err.getvalue() if status else out.buffer.getvalue()


def records(content):
    return [json.loads(line) for line in content.splitlines()]


def alike(found, expected):
    if isinstance(expected, dict):
        return all(key in found and alike(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(alike, found, expected))
    return math.isclose(found, expected, abs_tol=1e-3) if isinstance(expected, float) else found == expected


def check_tasks():
    for task in TASKS:
        expected = records(Path(f"{task}-expected.jsonl").read_bytes())
        for _ in range(2):  # The second replaces a file.
            run(f"predict {task} --model {task} --input {task}-gold.jsonl --out found.jsonl")
        found = records(Path("found.jsonl").read_bytes())
        assert expected and alike(found, expected), (found, expected)
        scoring = f"score {task} --gold {task}-gold.jsonl --pred"
        assert run(f"{scoring} found.jsonl --errors errors.html") == run(f"{scoring} {task}-expected.jsonl")
    assert not list(Path().glob(".*")), "something temporary is left"


def check_extracting():
    import spanbert_fast as sf

    [expected, *_] = records(Path("entities-expected.jsonl").read_bytes())
    Path("notes").mkdir()
    Path("notes/мельница.txt").write_bytes(expected["text"].encode())
    extract = "extract --entities entities --relations relation --coref coref --input notes"
    [found] = records(run(extract))
    assert found["id"] == "notes/мельница.txt" and found.keys() >= {"relations", "clusters"}, found
    assert expected["entities"] and alike(found["entities"], expected["entities"])
    for out in ("page.html", "table.csv"):
        run(f"{extract} --out {out}")
        assert "мельница" in Path(out).read_text("utf-8")
    run(f"{extract} --out packed.jsonl.zst")
    assert alike(sf.Extractor.from_pretrained("entities")(expected["text"]).to_dict(), {"entities": found["entities"]})


def check_refusals():
    import spanbert_fast as sf

    Path("empty").mkdir()
    Path("a.txt").write_text("the old mill")
    for command in NEEDING_FULL:
        assert "`pip install .` in a clone" in run(command, 2), command
    for name in sf.__all__:
        try:
            getattr(sf, name)
            if name == "finetune":
                sf.finetune("qa", model="m", train="a.txt")
        except sf.InputError as error:
            assert isinstance(error, ImportError) and "`pip install .` in a clone" in str(error), name
            assert name == "finetune" or name not in WITHOUT_FULL.split(), name
        else:
            assert name in WITHOUT_FULL.split(), name
    assert b"predict" in run("--help") and run("--version")[:1].isdigit()


if __name__ == "__main__":
    sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutFull
    sys.modules["spanbert_fast._native"] = sys.modules["spanbert_fast._cpu_ops"] = None
    hide_unix()
    refuse_as_windows_does()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(shutil.copytree(EXPORTS, Path(folder, "a copy"))):
        check_tasks()
        check_extracting()
        check_refusals()
    print("The runtime predicts, extracts and scores.")
