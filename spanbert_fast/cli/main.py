"""The command line: chooses a command, and turns errors into messages and exit statuses."""

import atexit
import gc
import os
import sys
import time
from collections.abc import Sequence
from io import TextIOWrapper
from typing import NoReturn

from spanbert_fast.cli.deployment import DoctorFlags, ExportFlags, ExtractFlags, run_doctor, run_export, run_extract
from spanbert_fast.cli.flags import Command, Group, parse
from spanbert_fast.cli.pretraining import (
    FillFlags,
    PretrainFlags,
    ReportFlags,
    run_evaluate,
    run_fill,
    run_pretrain,
    run_report,
)
from spanbert_fast.cli.tasks import task_commands
from spanbert_fast.cli.text import MaskFlags, PrepareFlags, VocabFlags, run_mask, run_prepare, run_vocab
from spanbert_fast.io.errors import InputError, RunError, RunStopped
from spanbert_fast.io.installation import FULL, RUNTIME, installed, needing_full, release
from spanbert_fast.io.messages import log, logger
from spanbert_fast.pretraining.config import EvaluateConfig, PretrainConfig

_STOPPED = 75  # EX_TEMPFAIL, which asks for the command to be run again.
_BAD_PATHS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)


def commands() -> dict[str, Command | Group]:
    return {
        "vocab": Command("Train a WordPiece vocabulary on a corpus.", (VocabFlags,), run_vocab),
        "prepare": Command(
            "Tokenise a corpus into a store that any number of runs can share.", (PrepareFlags,), run_prepare
        ),
        "pretrain": Command(
            "Pre-train a SpanBERT; with no flags, on a built-in demo.", (PretrainFlags, PretrainConfig), run_pretrain
        ),
        "evaluate": Command("Score a saved model's MLM and SBO heads on fixed masks.", (EvaluateConfig,), run_evaluate),
        "report": Command(
            "Draw the losses, validation, learning rate, loss scale and speed of runs.", (ReportFlags,), run_report
        ),
        **task_commands(),
        "extract": Command("Find the entities, relations and clusters in documents.", (ExtractFlags,), run_extract),
        "export": Command("Write a fine-tuned model as ONNX, to predict without PyTorch.", (ExportFlags,), run_export),
        "fill": Command("Show the MLM and SBO heads' best tokens for each [MASK] in a text.", (FillFlags,), run_fill),
        "mask": Command("Show how a text is masked.", (MaskFlags,), run_mask),
        "doctor": Command("Check the installation, the GPU and the kernels.", (DoctorFlags,), run_doctor),
    }


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:  # The process is ours. Fewer collections take a fifth off the import of PyTorch.
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)  # The last ones would take a second.
    arguments = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if isinstance(sys.stdout, TextIOWrapper):  # As on standard error, a character that the locale lacks is no error.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if arguments[0] == "--version":
            print(release())
        elif arguments[0] not in (*commands(), "-h", "--help"):
            raise InputError(f"{arguments[0]!r} is not a command. The commands are {', '.join(commands())}.")
        else:
            command, given = parse(Group(_summary(), commands()), arguments)
            with needing_full(f"`{arguments[0]}`"):
                command.run(given)
    except RunStopped as stop:
        log(str(stop))
        # A torchrun that may restart its workers would take any other status for a failure, and go on with the run.
        sys.exit(0 if int(os.environ.get("TORCHELASTIC_MAX_RESTARTS", 0)) else _STOPPED)
    except InputError as error:
        _fail(str(error), 2)
    except BrokenPipeError:  # Its reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except _BAD_PATHS as error:
        # Of a rename, the second name is the user's. Windows refuses one over a file that is open.
        others = ", and that no other program has it open" if os.name == "nt" else ""
        _fail(f"{error.filename2 or error.filename}: {error.strerror}. Check the path and its permissions{others}.", 2)
    except (RunError, OSError) as error:
        _fail(str(error), 1)
    except KeyboardInterrupt:
        if arguments[0] in ("pretrain", "finetune", "search", "compare"):
            log("Interrupted. The same command goes on from the last checkpoint, if there is one.")
        elif arguments[0] in ("predict", "extract"):
            log("Interrupted. If --out is a file, the same command goes on from here.")
        else:
            log("Interrupted.")
        sys.exit(130)


def _summary() -> str:
    is_runtime = list(installed(FULL, RUNTIME)) == [RUNTIME]
    limits = " This is the runtime, which has predict, extract and score, for exported models." if is_runtime else ""
    return f"Each command has its own --help.{limits}"


def _fail(message: str, status: int) -> NoReturn:
    # Ranks usually fail alike. The first one speaks, and torchrun ends the others while they wait here.
    if os.environ.get("LOCAL_RANK", "0") != "0":
        time.sleep(5)
    logger.error(message)
    sys.exit(status)
