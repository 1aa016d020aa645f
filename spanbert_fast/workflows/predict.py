"""The one `predict`: from files to a stream of results, for any task and in bounded memory."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from spanbert_fast.inference.unknown_text import UNREADABLE
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import Fault, added_up, counted, kept_back, muted, say, warn, warn_of
from spanbert_fast.io.outputs import is_stream
from spanbert_fast.io.progress import counting
from spanbert_fast.io.settings import from_keywords
from spanbert_fast.io.sources import Records, Source, can_be_read_twice, file_name
from spanbert_fast.tasks.ids import note_id
from spanbert_fast.tasks.task import Predicted, Prediction
from spanbert_fast.workflows.journal import MODEL_SETTINGS, Finished, Journal, Part, identity_of, parts_of
from spanbert_fast.workflows.ranks import ALONE, Ranks, joined
from spanbert_fast.workflows.tasks import task_named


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
    prediction = chosen.prediction(config)
    if config.out is not None:
        write_results(prediction, chosen.noun)
        return Path(config.out)
    with _Job(prediction, prediction.jobs()[None], None).running(prediction.NOUN or chosen.noun) as results:
        return list(map(prediction.marked_record, results))


def run_command(prediction: Prediction[Any], noun: str) -> None:
    """Under torchrun, the ranks share the work. The Python functions leave a program's ranks and caches alone."""
    with joined(prediction.config) as ranks:
        write_results(prediction, noun, ranks, owns_process=True)


def write_results(prediction: Prediction[Any], noun: str, ranks: Ranks = ALONE, owns_process: bool = False) -> None:
    """To --out, or else to standard output."""
    identity, noun, jobs = identity_of(prediction.config), prediction.NOUN or noun, prediction.jobs()
    if ranks.size > 1 and not all(
        out and not is_stream(out) and all(map(can_be_read_twice, sources)) for out, sources in jobs.items()
    ):
        raise InputError("to share the work, the ranks need files to read, and --out must name a file. Give those.")
    if owns_process:
        _bound_memory(prediction.config)
    for job in [_Job(prediction, sources, out, identity) for out, sources in jobs.items()]:
        with job.journal.owned() if job.journal and ranks.rank == 0 else nullcontext():
            if job.journal and job.journal.has_parts():
                say(f"Going on from the results in {job.journal.folder}, where the model and the texts are unchanged.")
            if ranks.size > 1:
                ranks.wait_for_all()
                job.do_share(ranks, noun)
                ranks.wait_for_all()
            if ranks.rank == 0:
                shares_the_terminal = job.out is None and sys.stdout.isatty()  # Results would break a bar up.
                with job.running(noun, ranks.size == 1 and not (shares_the_terminal and job.total != 1)) as results:
                    prediction.write(results, job.out)
        if ranks.size > 1 and job.kept < job.done:
            warn("the first rank did others' work again. All must see the same input, model and folder of --out.")
        if job.out:
            kept = f", {job.kept:,} of them from before" if job.kept and ranks.size == 1 else ""
            say(f"Wrote the results of {counted(job.done, noun)} to {job.out}{kept}")


def _bound_memory(config: Any) -> None:
    """With AMX, filler leaves few shapes, and each takes long to compile."""
    from spanbert_fast.inference.opening import is_exported  # `--help` and `score` need none of what it imports.

    if not all(is_exported(model) for name in MODEL_SETTINGS if (model := getattr(config, name, None))):
        with suppress(ImportError):  # Opening the model reports that.
            from spanbert_fast.runtime.memory import SHAPES_IN_PREDICTION, shorten_product_caches
            from spanbert_fast.runtime.precision import cpu_has_amx

            if not cpu_has_amx():
                shorten_product_caches(SHAPES_IN_PREDICTION)


class _Job:
    """The files of one output. Making it reads each once, so that a fault is found before the work."""

    def __init__(
        self, prediction: Prediction[Any], sources: Sequence[Source], out: Path | None, identity: str = ""
    ) -> None:
        self._identity = identity
        self._prediction, self._predictor, self.out = prediction, prediction.predictor, out
        self._sources: list[Source] = []
        self.total: int | None = 0
        self.done = self.kept = 0
        self.journal = Journal(out) if out and not is_stream(out) else None
        self._faults: list[Fault] = []
        for source in sources:
            self._check(source, is_one_of_several=len(sources) > 1)
        if not self._sources:
            raise InputError("no file of --input could be read. Mend what is named above, or name other files.")
        if prediction.needs_distinct_ids(out) and self.total is not None:
            with muted():
                deque(self._examples(), maxlen=0)

    def _check(self, source: Source, is_one_of_several: bool) -> None:
        if not can_be_read_twice(source) and (isinstance(source, Records) or source.exists()):
            self._sources.append(source)
            self.total = None
            return
        try:
            with muted():  # The warnings come when it is read again.
                count = self._predictor.check(self._prediction.read(source))
        except (InputError, OSError) as error:
            other_way = " --skip-unreadable leaves such files out." if is_one_of_several else ""
            self._prediction.skip(error, source, other_way)
        else:
            self._sources.append(source)
            self.total = None if self.total is None else self.total + count

    @contextmanager
    def running(self, noun: str, shows_progress: bool = True) -> Iterator[Iterator[Predicted]]:
        with counting(self.total, noun, shows_progress) as on_progress:
            # Between two pipes, a result must not wait for a whole part to be read.
            is_streamed = self.total is None and not self.journal
            yield self._noting_unreadable((self._streamed if is_streamed else self._in_parts)(on_progress), noun)
        warn_of(self._faults)
        if skipped := self._prediction.skipped:
            warn("\n  ".join([f"skipped {counted(len(skipped), 'unreadable file')}:", *skipped]))

    def _noting_unreadable(self, predictions: Iterator[Predicted], noun: str) -> Iterator[Predicted]:
        for predicted in predictions:
            if self._prediction.unknown_share(predicted.example):
                self._faults = added_up([*self._faults, Fault(noun, UNREADABLE, 1, f"at {predicted.example.place}")])
            yield predicted

    def do_share(self, ranks: Ranks, noun: str) -> None:
        """Put every `ranks.size`th part into the journal."""
        passed = own = 0
        with counting(self.total, noun) as on_progress, muted():  # The first rank gives all the warnings later.
            for number, part in enumerate(parts_of(self._examples(), self._identity)):
                if number % ranks.size == ranks.rank:
                    self._results_of(part, lambda _: None)
                    own += len(part.examples)
                passed += len(part.examples)
                on_progress(passed)
        self.kept, self._faults = 0, []
        say(f"Rank {ranks.rank} of {ranks.size} has done its {counted(own, noun)}.", on_any_rank=True)

    def _examples(self) -> Iterator[tuple[str | None, Any]]:
        places: dict[str, str] = {}
        needs_distinct_ids = self._prediction.needs_distinct_ids(self.out)
        for source in self._sources:
            for example in self._prediction.read(source):
                if needs_distinct_ids:
                    note_id(example, places, "Change one, or write JSON Lines, where each result names its file.")
                yield file_name(source), example

    def _in_parts(self, on_progress: Callable[[float], None]) -> Iterator[Predicted]:
        for part in parts_of(self._examples(), self._identity):
            results = self._results_of(part, lambda done: on_progress(self.done + done))
            self.done += len(results)
            on_progress(self.done)
            yield from (Predicted(*read, result) for read, result in zip(part.examples, results, strict=True))

    def _results_of(self, part: Part, on_progress: Callable[[float], None]) -> list[Any]:
        examples = [example for _, example in part.examples]
        if self.journal and (finished := self.journal.read(part)):
            results, faults = list(map(self._prediction.restored, examples, finished.results)), finished.faults
            self.kept += len(results)
        else:
            with kept_back() as faults:
                results = list(self._prediction.predict(examples, on_progress))
            if self.journal:
                self.journal.write(part, Finished(list(map(self._prediction.stored, results)), faults))
        self._faults = added_up([*self._faults, *faults])
        return results

    def _streamed(self, on_progress: Callable[[float], None]) -> Iterator[Predicted]:
        waiting: deque[tuple[str | None, Any]] = deque()  # Those that the predictor has read, and not yet answered.

        def examples() -> Iterator[Any]:
            for file, example in self._examples():
                waiting.append((file, example))
                yield example

        for result in self._prediction.predict(examples(), on_progress):
            self.done += 1
            yield Predicted(*waiting.popleft(), result)
