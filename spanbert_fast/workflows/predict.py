"""The one `predict`: from files to a stream of results, for any task and in bounded memory."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain, tee
from pathlib import Path
from typing import Any, NamedTuple

from spanbert_fast.formats.folders import files_in
from spanbert_fast.inference.unknown_text import UNREADABLE, share_if_unreadable
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import counted, log, warn
from spanbert_fast.io.outputs import is_stream, write_output
from spanbert_fast.io.progress import counting
from spanbert_fast.io.settings import from_keywords
from spanbert_fast.io.sources import Records, Source, can_be_read_twice, file_name, sources_of
from spanbert_fast.tasks.ids import note_id
from spanbert_fast.tasks.task import Predicted, TaskFiles, Writer
from spanbert_fast.workflows.labelling import picking_writer
from spanbert_fast.workflows.result_cache import MODEL_SETTINGS, Finished, Part, ResultCache, identity_of, parts_of
from spanbert_fast.workflows.tasks import task_named

_LONGEST_WAIT_S = 30 * 24 * 3600  # One rank may have a long way to go. If one dies, torchrun ends the others.


class Ranks(NamedTuple):
    rank: int = 0
    size: int = 1
    wait_for_all: Callable[[], object] = lambda: None
    gather: Callable[[Any], list[Any]] = lambda value: [value]


ALONE = Ranks()


def predict(task: str, /, model: str | os.PathLike[str], input: Any, **settings: Any) -> list[dict[str, Any]] | Path:
    """Run a fine-tuned model, and return the records that `spanbert-fast predict TASK` would write.

    `input` is files, folders or patterns, a list of dicts or a dataset, and the settings are the command's flags.
    With `out`, the results are written there as they come, and its path is returned.
    """
    chosen = task_named(task)
    if isinstance(input, Sized) and not isinstance(input, str) and not len(input) and "out" not in settings:
        return []
    if settings.get("device") is not None:
        settings["device"] = str(settings["device"])
    config = from_keywords(chosen.predict_config, {"model": model, "input": input, **settings}, f"predict {task}")
    files = chosen.files(config)
    if config.out is not None:
        write_results(files)
        return Path(config.out)
    if getattr(config, "to_label", None):
        raise InputError("to_label writes a file for a labelling tool. Give `out` a .json or a .jsonl file.")
    [job] = _jobs(files)
    with job.running() as results:
        return [result.record for result in results]


def run_command(files: TaskFiles) -> None:
    """Under torchrun, the ranks share the work. The Python functions leave a program's ranks and caches alone."""
    with joined(files.config) as ranks:
        _bound_memory(files.config)
        write_results(files, ranks)


def write_results(files: TaskFiles, ranks: Ranks = ALONE, writer: Writer | None = None) -> None:
    """To --out, or else to standard output. A `writer` takes the place of the one for its extension."""
    for job in _jobs(files, ranks):
        with job.cache.owned() if job.cache and ranks.rank == 0 else nullcontext():
            if job.cache and job.cache.has_parts():
                log(f"Going on from the results in {job.cache.folder}, where the model and the texts are unchanged.")
            if ranks.size > 1:
                ranks.wait_for_all()
                job.do_share(ranks)
                ranks.wait_for_all()
            if ranks.rank == 0:
                would_break_the_bar = job.out is None and sys.stdout.isatty() and job.total != 1
                with job.running(shows_progress=ranks.size == 1 and not would_break_the_bar) as results:
                    write_output(job.out, (writer or job.writer).write(results))
        if ranks.size > 1 and job.kept < job.done:
            warn("the first rank did others' work again. All must see the same input, model and folder of --out.")
        if job.out:
            kept = f", {job.kept:,} of them from before" if job.kept and ranks.size == 1 else ""
            what = "what was picked from" if job.is_picking else "the results of"
            log(f"Wrote {what} {counted(job.done, files.NOUN)} to {job.out}{kept}")


def _jobs(files: TaskFiles, ranks: Ranks = ALONE) -> list["_Job"]:
    skipped = _Skipped(files.config.skip_unreadable)
    identity = identity_of(files.config) if files.config.out else ""

    def find() -> list[Source]:
        sources: list[Source] = []
        for name in files.config.input:
            try:
                sources += files.find(sources_of([name]), skipped.add)
            except InputError as error:
                skipped.add(error, name)
        return files_in(sources, files.accepted)

    outputs = files.outputs(find)
    for out, sources in outputs.items() if ranks.size > 1 else ():
        if not out or is_stream(out) or not all(map(can_be_read_twice, sources)):
            raise InputError("to share the work, the ranks need files to read, and --out must name a file. Give those.")
    return [_Job(files, sources, out, identity, skipped) for out, sources in outputs.items()]


def _bound_memory(config: Any) -> None:
    """With AMX, padding leaves few shapes, and each takes long to compile."""
    from spanbert_fast.inference.opening import is_exported  # `--help` and `score` need none of what it imports.

    if not all(is_exported(model) for name in MODEL_SETTINGS if (model := getattr(config, name, None))):
        with suppress(ImportError):  # Opening the model reports that.
            from spanbert_fast.runtime.memory import SHAPES_IN_PREDICTION, shorten_matmul_caches
            from spanbert_fast.runtime.precision import cpu_has_amx

            if not cpu_has_amx():
                shorten_matmul_caches(SHAPES_IN_PREDICTION)


class _Skipped:
    """The files and folders that could not be read."""

    def __init__(self, is_allowed: bool) -> None:
        self._is_allowed = is_allowed
        self.names: list[str] = []

    def add(self, error: InputError | OSError, name: object = None, hint: str = "") -> None:
        """Raises the error, unless such files are to be left out."""
        cause = str(error)
        if isinstance(error, OSError):
            name = name or error.filename
            cause = f"{name}: {error.strerror}. Check the path and its permissions."
        if not self._is_allowed:
            raise InputError(cause + hint) from None
        warn(f"a file is skipped. {cause}")
        self.names.append(str(name))


class _Job:
    """The files of one output. Making it reads each once, so that bad input is found before the work."""

    def __init__(
        self, files: TaskFiles, sources: Sequence[Source], out: Path | None, identity: str, skipped: _Skipped
    ) -> None:
        self._files, self._predictor, self._identity, self._skipped = files, files.predictor, identity, skipped
        self.is_picking = bool(getattr(files.config, "to_label", None))
        self.out, self.writer = out, picking_writer(files, out) if self.is_picking else files.writer(out)
        self.cache = ResultCache(out) if out and not is_stream(out) else None
        self._sources: list[Source] = []
        self.total: int | None = 0
        self.done = self.kept = 0
        for source in sources:
            self._check(source, is_one_of_several=len(sources) > 1)
        if not self._sources:
            raise InputError("no file of --input could be read. Fix what is named above, or name other files.")
        if self.writer.needs_distinct_ids and self.total is not None:
            deque(self._read(DataReport()), maxlen=0)
        self.total = self.total and files.count(self.total)

    def _check(self, source: Source, is_one_of_several: bool) -> None:
        if not can_be_read_twice(source) and (isinstance(source, Records) or source.exists()):
            self._sources.append(source)
            self.total = None
            return
        try:
            count = self._predictor.check(self._files.read(source, DataReport()))
        except (InputError, OSError) as error:
            self._skipped.add(error, source, " --skip-unreadable leaves such files out." if is_one_of_several else "")
        else:
            self._sources.append(source)
            self.total = None if self.total is None else self.total + count

    @contextmanager
    def running(self, shows_progress: bool = True) -> Iterator[Iterator[Predicted]]:
        report = DataReport()
        with counting(self.total, self._files.NOUN, shows_progress) as on_progress:
            # Between two pipes, a result must not wait for a whole part to be read.
            is_streamed = self.total is None and not self.cache
            results = (self._streamed if is_streamed else self._in_parts)(on_progress, report)
            yield chain.from_iterable(map(self._files.parted, results))
        report.show()
        if names := self._skipped.names:
            warn("\n  ".join([f"skipped {counted(len(names), 'unreadable file')}:", *names]))

    def do_share(self, ranks: Ranks) -> None:
        """Put every `ranks.size`th part into the cache. The first rank reports on the data later."""
        passed = predicted = 0
        with counting(self.total, self._files.NOUN) as on_progress:
            for number, part in enumerate(parts_of(self._examples(DataReport()), self._identity)):
                if number % ranks.size == ranks.rank:
                    self._finish(part, lambda _: None)
                    predicted += len(part.examples)
                passed += len(part.examples)
                on_progress(passed)
        self.kept = 0
        log(f"Rank {ranks.rank} of {ranks.size} has done its {counted(predicted, self._files.NOUN)}.", on_any_rank=True)

    def _examples(self, report: DataReport) -> Iterator[tuple[str | None, Any]]:
        """Each with its file."""
        return self._files.gathered(self._read(report))

    def _read(self, report: DataReport) -> Iterator[tuple[str | None, Any]]:
        positions: dict[str, str] = {}
        for source in self._sources:
            for example in self._files.read(source, report):
                if self.writer.needs_distinct_ids:
                    note_id(example, positions, "Change one, or write JSON Lines, where each result names its file.")
                yield file_name(source), example

    def _streamed(self, on_progress: Callable[[float], None], report: DataReport) -> Iterator[Predicted]:
        for result in self._predicted(self._examples(report), on_progress, report):
            self.done += 1
            yield result

    def _in_parts(self, on_progress: Callable[[float], None], report: DataReport) -> Iterator[Predicted]:
        for part in parts_of(self._examples(report), self._identity):
            records, findings = self._finish(part, lambda done: on_progress(self.done + done))
            report.add_totals(findings)
            self.done += len(records)
            on_progress(self.done)
            yield from (Predicted(example, record) for (_, example), record in zip(part.examples, records, strict=True))

    def _finish(self, part: Part, on_progress: Callable[[float], None]) -> Finished:
        finished = self.cache.read(part) if self.cache else None
        if finished:
            self.kept += len(finished.records)
            return finished
        report = DataReport()
        records = [result.record for result in self._predicted(part.examples, on_progress, report)]
        finished = Finished(records, report.totals())
        if self.cache:
            self.cache.write(part, finished)
        return finished

    def _predicted(
        self, examples: Iterable[tuple[str | None, Any]], on_progress: Callable[[float], None], report: DataReport
    ) -> Iterator[Predicted]:
        to_predict, waiting = tee(examples)
        results = self._predictor.predict(
            (example for _, example in to_predict), on_progress=on_progress, report=report, **self._files.options
        )
        for result, (file, example) in zip(results, waiting, strict=True):
            record = self._files.record(example, result, {} if file is None else {"file": file})
            if share := share_if_unreadable(example, self._predictor._text_encoder):
                record["unknown_share"] = share
                report.add(self._files.NOUN, UNREADABLE, example.place)
            yield Predicted(example, record)


@contextmanager
def joined(config: Any) -> Iterator[Ranks]:
    """Ranks that were given different files to read or to write each work alone."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        yield ALONE
        return
    with all_ranks() as ranks:
        if len(set(ranks.gather(repr((config.input, config.out))))) == 1:
            yield ranks
            return
    yield ALONE


@contextmanager
def all_ranks() -> Iterator[Ranks]:
    from spanbert_fast.training.connection import connected
    from spanbert_fast.training.world import World

    world = World.from_environment("cpu")
    with connected(world, _LONGEST_WAIT_S, "Run the same command to go on."):
        yield Ranks(world.rank, world.size, world.wait_for_all, world.gather)
