"""Running an exported graph in ONNX Runtime, on padded batches. B counts sequences, and L a padded one's tokens."""

import ctypes
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Lock, main_thread
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.inference.runtime import Logits, by_length, groups, require_finite
from spanbert_fast.io.errors import InputError, RunError, first_line, import_extra
from spanbert_fast.io.files import checksum
from spanbert_fast.model.sequence import SpannedText, TokenSequence, token_types

GRAPH = "model.onnx"
PACKS = "packs_tokens"
"""In the metadata of a graph whose padding costs next to nothing."""
_TOKENS_IN_A_SHARE = 256
_MOST_PADDING = 32  # A batch more costs about as much as so many tokens.


class OnnxRuntime:
    """It is pickled as its file's path and checksum. A worker that opens the file again refuses a changed one."""

    batch_tokens = 1024

    def __init__(self, path: Path, checksums: list[int] | None = None) -> None:
        self._path = path.parent.resolve() / path.name  # In the hub's cache, each file is a link to somewhere else.
        self._checksums = checksums or self._checksums_now()
        self._session = self._opened_again(_threads()) if checksums else open_graph(path, _threads())
        self._streams, self._narrow, self._opening = _threads() or os.cpu_count() or 1, None, Lock()
        _RUNTIMES.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxRuntime, (self._path, self._checksums)

    def _checksums_now(self) -> list[int]:
        return list(map(checksum, graph_files(self._path.parent)))

    def _opened_again(self, threads: int) -> Any:
        if self._checksums_now() != self._checksums:
            raise RunError(
                f"{self._path}: it is gone or has changed since the predictor was opened, and a worker must read it "
                "again. Put it back, or open the predictor anew."
            )
        return open_graph(self._path, threads)

    def logits(self, sequences: Sequence[TokenSequence]) -> list[Logits]:
        return by_length(sequences, self._run)

    def _run(self, sequences: list[TokenSequence]) -> Logits:
        session = self._session = self._session or self._opened_again(threads=1)
        packs = PACKS in session.get_modelmeta().custom_metadata_map
        shares = list(groups(sequences, len, _TOKENS_IN_A_SHARE))
        # A pool takes no work once the main thread has ended, though a server's threads may go on.
        is_shared = packs and len(shares) >= 2 * self._streams > 2 and main_thread().is_alive()
        if is_shared and (narrow := self._on_one_thread()):
            with ThreadPoolExecutor(self._streams) as pool:  # The longest go first, so that all end together.
                results = list(pool.map(partial(self._logits_of, narrow), shares[::-1]))[::-1]
        else:
            batches = groups(sequences, len, self.batch_tokens) if packs else self._batches(sequences)
            results = [self._logits_of(session, batch) for batch in batches]
        return require_finite(np.concatenate(results), ". Export the model again.")

    def _on_one_thread(self) -> Any:
        """A session with which each thread runs batches of its own. Small steps gain little from sharing threads."""
        with self._opening:
            if self._narrow is None and self._streams > 1:
                try:
                    self._narrow = self._opened_again(threads=1)
                except RunError:  # The file has gone or changed, and the first session still serves.
                    self._streams = 1
        return self._narrow

    def _logits_of(self, session: Any, batch: list[TokenSequence]) -> Logits:
        inputs = graph_inputs(batch)
        logits = run_graph(self._path, session, inputs)
        return logits[inputs["attention_mask"] > 0] if logits.ndim == 3 else logits

    def _batches(self, sequences: list[TokenSequence]) -> Iterator[list[TokenSequence]]:
        """They come from short to long."""
        first = tokens = 0
        for number, length in enumerate(map(len, sequences)):
            padded = (number - first + 1) * length
            if number > first and (padded > self.batch_tokens or padded - tokens - length > _MOST_PADDING):
                yield sequences[first:number]
                first, tokens = number, 0
            tokens += length
        yield sequences[first:]


_RUNTIMES: WeakSet[OnnxRuntime] = WeakSet()


def _abandon_sessions() -> None:
    """A forked process lacks their threads, and would wait for those for ever if it closed one, even at its exit."""
    for runtime in _RUNTIMES:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(runtime._session))
        runtime._session, runtime._streams = None, 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_sessions)


def graph_files(folder: Path) -> list[Path]:
    """A large model's weights are in a second one."""
    return [path for path in (folder / GRAPH, folder / f"{GRAPH}.data") if path.is_file()]


def graph_inputs(sequences: Sequence[Any]) -> dict[str, NDArray[np.int64]]:
    """All that a graph may take for these, by the names that the manual gives."""
    lengths = np.array([len(sequence) for sequence in sequences])
    mask_BL = np.arange(lengths.max()) < lengths[:, None]
    ids_BL, types_BL = np.zeros((2, *mask_BL.shape), np.int64)
    ids_BL[mask_BL] = np.concatenate([sequence.ids for sequence in sequences])
    types_BL[mask_BL] = np.concatenate(list(map(token_types, sequences)))
    inputs = {"input_ids": ids_BL, "attention_mask": mask_BL, "token_type_ids": types_BL}
    if len(sequences[0].selected or ()) > 1:
        inputs["markers"] = np.array([sequence.selected for sequence in sequences])
    if isinstance(sequences[0], SpannedText) and sequences[0].positions is not None:
        inputs["spans"] = np.concatenate(
            [text.positions + row * mask_BL.shape[1] for row, text in enumerate(sequences)]
        )
        if sequences[0].features is not None:
            inputs["features"] = np.concatenate([text.features for text in sequences])
    return {name: values.astype(np.int64) for name, values in inputs.items()}


def _threads() -> int:
    """The variable that PyTorch follows. With 0, ONNX Runtime takes a thread for each core."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else 0


def import_onnxruntime(needed_by: str) -> Any:
    """By default it starts a thread that reports to its makers, and that hangs a forked process's exit."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_extra("onnxruntime", needed_by)


def open_graph(path: Path | str, threads: int, content: bytes | None = None) -> Any:
    """With `content`, the path only names it in messages."""
    onnxruntime = import_onnxruntime("an exported model")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    try:
        return onnxruntime.InferenceSession(path if content is None else content, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no other base.
        raise InputError(
            f"{path}: ONNX Runtime {onnxruntime.__version__} cannot open it ({first_line(error)}). Upgrade that, or "
            "export the model again."
        ) from None


def run_graph(path: Path | str, session: Any, inputs: Mapping[str, Any]) -> Logits:
    """Its one output. It is given those of the `inputs` that it takes."""
    try:
        [output] = session.run(None, {given.name: inputs[given.name] for given in session.get_inputs()})
    except Exception as error:
        raise RunError(f"{path}: ONNX Runtime cannot run it ({first_line(error)}).") from None
    return output
