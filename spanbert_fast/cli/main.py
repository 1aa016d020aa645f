"""The command line: chooses a command, and turns errors into messages and exit statuses."""

import os
import sys
import time
from collections.abc import Sequence
from importlib.metadata import version
from io import TextIOWrapper
from typing import Any, NoReturn

from spanbert_fast.cli import doctor, evaluate, export, extract, fill, mask, prepare, pretrain, report, tasks, vocab
from spanbert_fast.io.errors import InputError, RunError, RunStopped
from spanbert_fast.io.messages import logger, say

COMMANDS: dict[str, Any] = {
    "vocab": vocab,
    "prepare": prepare,
    "pretrain": pretrain,
    "evaluate": evaluate,
    "report": report,
    "finetune": tasks.finetune,
    "search": tasks.search,
    "compare": tasks.compare,
    "predict": tasks.predict,
    "score": tasks.score,
    "extract": extract,
    "export": export,
    "fill": fill,
    "mask": mask,
    "doctor": doctor,
}
_STOPPED = 75  # EX_TEMPFAIL, which asks for the command to be run again.
_BAD_PATHS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)


def main(arguments: Sequence[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if isinstance(sys.stdout, TextIOWrapper):  # As on standard error, a character that the locale lacks is no error.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if command in ("-h", "--help"):
            print(_usage())
        elif command == "--version":
            print(version("spanbert-fast"))
        elif command in COMMANDS:
            COMMANDS[command].main(rest)
        else:
            raise InputError(f"{command!r} is not a command.\n\n{_usage()}")
    except RunStopped as stop:
        say(str(stop))
        # A torchrun that may restart its workers would take any other status for a failure, and go on with the run.
        sys.exit(0 if int(os.environ.get("TORCHELASTIC_MAX_RESTARTS", 0)) else _STOPPED)
    except InputError as error:
        _fail(str(error), 2)
    except ModuleNotFoundError as error:  # An installation for exported models may lack these.
        if error.name not in ("torch", "transformers"):
            raise
        _fail(f"this needs the package {error.name}. Install it with `pip install {error.name}`.", 2)
    except BrokenPipeError:  # Its reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except _BAD_PATHS as error:
        _fail(f"{error.filename}: {error.strerror}. Check the path and its permissions.", 2)
    except (RunError, OSError) as error:
        _fail(str(error), 1)
    except KeyboardInterrupt:
        if command in ("pretrain", "finetune", "search", "compare"):
            say("Interrupted. The same command goes on from the last checkpoint, if there is one.")
        elif command in ("predict", "extract"):
            say("Interrupted. If --out is a file, the same command goes on from here.")
        else:
            say("Interrupted.")
        sys.exit(130)


def _usage() -> str:
    lines = [f"  {name:<10}{module.__doc__}" for name, module in COMMANDS.items()]
    return "\n".join(["usage: spanbert-fast COMMAND [FLAGS]", "", *lines, "", "Each command has its own --help."])


def _fail(message: str, status: int) -> NoReturn:
    # Ranks usually fail alike. The first one speaks, and torchrun ends the others while they wait here.
    if os.environ.get("LOCAL_RANK", "0") != "0":
        time.sleep(5)
    logger.error(message)
    sys.exit(status)
