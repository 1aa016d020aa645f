"""`finetune --unlabelled`: a teacher labels raw text, and a student learns from that and then from the true labels.

Each stage is a run of `pretrain`, `finetune` or `predict`, and so resumes and uses several ranks as those do.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from spanbert_fast.documents.passages import KnownTexts
from spanbert_fast.formats.folders import refuse_input_in
from spanbert_fast.inference.opening import is_exported
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.hub import commit_of
from spanbert_fast.io.messages import aligned, counted, is_main_process, log, suppressed
from spanbert_fast.io.settings import values_of
from spanbert_fast.io.sources import paths_among, sources_of
from spanbert_fast.model.saved import read_model
from spanbert_fast.pretraining.run import pretrain
from spanbert_fast.tasks.config import TEACHING, FinetuneConfig
from spanbert_fast.tasks.defaults import GENTLER, epochs_with_terms
from spanbert_fast.tasks.digests import DIGEST_VERSION, digest
from spanbert_fast.tasks.finetune import Stage, dev_scores, plan_of, run_folder, run_stage
from spanbert_fast.tasks.model_labelled import ModelLabelled
from spanbert_fast.tasks.partial_labels import Kept
from spanbert_fast.tasks.splits import Splits, read_examples, with_dev, without_overlap
from spanbert_fast.tasks.task import Task
from spanbert_fast.tasks.teaching import Record
from spanbert_fast.training.config import MAY_CHANGE, resumed
from spanbert_fast.training.run_folder import short_name
from spanbert_fast.workflows.predict import all_ranks
from spanbert_fast.workflows.search import in_time_left
from spanbert_fast.workflows.teacher import has_head_for, label_raw_text, predictor_of, size_of
from spanbert_fast.workflows.teaching_folder import TeachingFolder

_HELD_SHARE, _MOST_HELD = 0.2, 500
_TEXTS_TO_TIME, _LEAST_TEXT_TO_PRETRAIN = 200, 100_000
_OF_THE_STUDENT = ("revision", "tokenizer", "lr", "seq_len", "micro_batch_size")
_OF_THE_TRUE_LABELS = ("epochs", "stop_early", "warmup_steps", "val_every")


def is_taught(task: Task, config: FinetuneConfig) -> bool:
    return bool(config.unlabelled or (config.out and TeachingFolder(Path(config.out)).has_begun()))


def run_teaching(task: Task, config: FinetuneConfig) -> Path:
    """Run or resume, alone or under torchrun, and return the final model's folder."""
    folder = TeachingFolder(Path(config.out or run_folder(task, config, "taught")))
    folder.refuse_other_content()
    config = type(config)(**resumed(config.given(), folder.stored_recipe(config)))
    run_folder(task, config)
    with ExitStack() as lock:
        return _Stages(task, config, folder, lock).run()


class _Stages:
    """Making it reads all the data, so that bad input is found before the work."""

    def __init__(self, task: Task, config: FinetuneConfig, folder: TeachingFolder, lock: ExitStack) -> None:
        self._task, self._folder, self._started = task, folder, time.monotonic()
        self._kind, suited = task.training_for(replace(config, train=config.train or config.dev or config.unlabelled))
        if not self._kind.TEACHING:
            raise InputError(f"`finetune {task.name}` cannot learn from raw text. Leave --unlabelled out.")
        named = [*(config.train or ()), *(config.dev or ()), *(config.unlabelled or ())]
        refuse_input_in(folder.path, paths_among(sources_of(named)))
        config = replace(
            suited, train=config.train, revision=commit_of(str(config.model), config.revision) or config.revision
        )
        report = DataReport(keeps_all=True)
        config, self._splits = self._true_labels(config, report)
        self._teaching = self._kind.TEACHING(config, self._splits.train, self._splits.dev)
        if self._kind.PARTIAL and self._splits.train and self._teaching.terms:
            train, dev = self._kind.PARTIAL.opened(*self._splits[:2], config, self._teaching.labels, DataReport())
            self._splits = self._splits._replace(train=train, dev=dev)
        self._teacher_is_ready = False
        with all_ranks() as ranks:
            self._is_finished = ranks.gather(folder.model.exists())[0]
            self._teacher_is_ready = self._can_teach_as_it_is()
            self._config = self._teaching.config
            if ranks.rank == 0:
                lock.enter_context(folder.locked())
                folder.begin(config, self._identity(), self._records())
                report.write(folder.path)
            ranks.wait_for_all()
        self._rows = {row["stage"]: row for row in folder.stages()}
        self._models: dict[str, str | Path] = {}

    def run(self) -> Path:
        if self._is_finished:
            log(f"The run in {self._folder.path} has already finished, and is left as it is.")
        else:
            self._train()
        with all_ranks() as ranks:
            if ranks.rank == 0 and not self._is_finished:
                self._finish()
            if ranks.rank == 0:
                self._folder.remove_copies()
                log(_table(self._folder.stages()))
                if not (self._config.train or self._config.dev):
                    log("With no labels, a score is the agreement with the teacher's labels on held-out texts.")
            ranks.wait_for_all()
        return self._folder.model

    def _train(self) -> None:
        config, has_labels = self._config, bool(self._splits.train)
        self._stage_began = time.monotonic()
        by_terms = self._teaching.marked_by_terms(self._folder.read_records)
        if has_labels:
            self._done("labels alone", self._finetune("labels-alone", Stage(self._splits)))

        student = self._pretrained() if self._teaching.PRETRAINS and not config.teacher else {}
        teacher = self._teacher(student, by_terms)
        log("\nStage      the teacher labels --unlabelled")
        label_raw_text(self._task, self._teaching, self._folder, teacher, self._kind.PARTIAL)
        data = ModelLabelled(self._folder.labels, self._teaching)
        dev = self._splits.dev or data.hold_out(_HELD_SHARE)
        self._splits = Splits(self._splits.train or data.sample(), dev, self._splits.dev_is_train)
        self._done("teacher", teacher, self._score_of(teacher) if self._teacher_is_ready or by_terms else None)

        also = " and a list of terms" if by_terms else ""
        note = f"It learned from model-labelled text{also}. {_teacher_in_words(config)}"
        epochs = config.unlabelled_epochs or (None if has_labels else config.epochs)
        settings = dict.fromkeys(_OF_THE_TRUE_LABELS) | student | {"epochs": epochs}
        splits = self._splits._replace(train=[*self._splits.train, *by_terms])
        taught = self._finetune("model-labelled", Stage(splits, data, note), **settings)
        if has_labels:
            self._done("model-labelled", taught)
            gentle = _starting_from(taught) | {"lr": config.lr and config.lr / GENTLER}
            taught = self._finetune("student", Stage(self._splits, None, note), **gentle)
        self._done("student", taught)

    def _true_labels(self, config: FinetuneConfig, report: DataReport) -> tuple[FinetuneConfig, Splits]:
        """The stages are compared on dev, so some examples are held out however few there are."""
        try:
            train, dev = read_examples(self._kind, config, report)
            if train:
                start = read_model(str(config.model), config.revision)
                splits = without_overlap(self._kind, train, dev, config, start, report)
        finally:
            report.show()
        report.refuse_loss(config.max_left_out)
        if not config.dev and not config.dev_share:
            config = replace(config, dev_share=min(_HELD_SHARE, _MOST_HELD / max(1, len(train))))
        splits = with_dev(self._kind, splits, replace(config, max_dev_examples=None)) if train else Splits([], dev)
        self._all_of_dev = splits.dev
        return config, with_dev(self._kind, splits, config) if train else splits

    def _can_teach_as_it_is(self) -> bool:
        config, teaching = self._teaching.config, self._teaching
        name = config.teacher or config.model
        problem = f"{name} does not do this task yet"
        if (config.teacher or not config.train) and has_head_for(self._task, teaching, name):
            predictor = predictor_of(self._task, teaching, self._folder, name)
            if not (lack := teaching.lack_of(predictor)):
                if not config.train:
                    teaching.suit(predictor)
                return True
            problem = f"{name} {lack}"
            if (config.train or teaching.terms) and not is_exported(name):
                log(f"Teacher    {problem}, so it is fine-tuned first")
        if is_exported(name):
            raise InputError(f"{problem}, and an export cannot be trained. Name the model that it was made of.")
        if not config.train and not teaching.terms:
            raise InputError(f"{problem}. Give labelled examples with --train, or a --teacher that does it.")
        return False

    def _identity(self) -> dict[str, Any]:
        """In place of the settings that are paths."""
        kind, config = self._kind, self._config
        data = {
            name: digest(kind.KEY, list(map(kind.content, examples)), DIGEST_VERSION)
            for name, examples in (("train", self._splits.train), ("dev", self._splits.dev))
        }
        names = {name: getattr(config, name) for name in ("model", "teacher", "tokenizer")}
        models = {
            key: name and str(Path(name).resolve() if Path(name).exists() else name) for key, name in names.items()
        }
        if self._teaching.terms:
            data["terms"] = digest(kind.KEY, sorted(map(list, self._teaching.terms.items())), DIGEST_VERSION)
        return {"task_name": kind.KEY, **data, **models}

    def _records(self) -> Iterator[Record]:
        teaching, report = self._teaching, DataReport()
        in_dev, kept, left_out = KnownTexts(map(teaching.text_of, self._all_of_dev), teaching.language), 0, 0
        for source in teaching.files(sources_of(self._config.unlabelled or ())):
            for record in teaching.records(source, report):
                if record["text"] in in_dev:
                    left_out += 1
                else:
                    kept += 1
                    yield record
        report.show()
        also = f", besides {left_out:,} that are left out since the dev data has their text" if left_out else ""
        log(f"Unlabelled {counted(kept, 'example')}{also}")

    def _teacher(self, student: dict[str, Any], by_terms: list[Any]) -> str | Path:
        config, splits = self._config, self._splits
        if self._teacher_is_ready:
            return config.teacher or str(config.model)
        settings = dict.fromkeys(_OF_THE_STUDENT) | {"model": config.teacher} if config.teacher else student
        if by_terms:
            train = [*splits.train, *by_terms]
            splits = Splits(train, splits.dev or by_terms[:_TEXTS_TO_TIME], splits.dev_is_train or not splits.dev)
            settings = settings | {"epochs": config.epochs or epochs_with_terms(len(train))}
        return self._finetune("teacher", Stage(splits), **settings) if settings else self._models["labels alone"]

    def _pretrained(self) -> dict[str, Any]:
        """The settings that name the student after it has read the raw text. None, if that cannot help it."""
        config, out = self._config, self._folder.path / "pretraining"
        is_too_little = self._folder.text.stat().st_size < _LEAST_TEXT_TO_PRETRAIN
        if is_too_little or has_head_for(self._task, self._teaching, str(config.model), config.revision):
            return {}
        log("\nStage      pretraining. The flags that it names are those of `spanbert-fast pretrain`")
        values = values_of(in_time_left(config, self._started))
        settings = {name: values[name] for name in (*MAY_CHANGE, "model", "revision", "tokenizer", "seed")}
        settings = {name: value for name, value in settings.items() if value is not None and name != "micro_batch_size"}
        try:
            return _starting_from(pretrain(data=self._folder.text, format="text", out=out, **settings))
        except InputError as error:
            if out.exists():
                raise
            log(f"This stage is left out, since it does not suit the model or the text: {error}")
            return {}

    def _finetune(self, name: str, stage: Stage, **changes: Any) -> Path:
        log(f"\nStage      {name}")
        settings = values_of(in_time_left(self._config, self._started)) | dict.fromkeys(TEACHING) | changes
        config = type(self._config)(**{name: value for name, value in settings.items() if value is not None})
        return run_stage(self._task, self._kind, config, self._folder.path / name, stage)

    def _score_of(self, teacher: str | Path) -> float:
        """As a run would score it."""
        with suppressed():
            plan = plan_of(self._kind, self._config, DataReport(), None, 1, Stage(self._splits))
            training = self._kind(plan.config, plan.model, self._splits.train, DataReport())
        results = self._teaching.results(
            predictor_of(self._task, self._teaching, self._folder, teacher), self._splits.dev
        )
        return training.score(self._splits.dev, list(results))[self._kind.BEST_BY]

    def _done(self, stage: str, model: str | Path, score: float | None = None) -> None:
        """A stage that was done before a stop keeps its row."""
        now, metric = time.monotonic(), self._kind.BEST_BY
        self._models[stage], minutes, self._stage_began = model, (now - self._stage_began) / 60, now
        if stage not in self._rows and is_main_process():
            score = dev_scores(Path(model))[metric] if score is None else score
            self._rows[stage] = {"stage": stage, "metric": metric, "score": score, "minutes": round(minutes, 2)}
            self._folder.write_stages(list(self._rows.values()))

    def _finish(self) -> None:
        """The final model is the best on dev of those that began as --model. A later one wins a tie."""
        terms, in_train = self._teaching.terms, set(chain(*map(self._teaching.labels_in, self._teaching.train)))
        lacks_a_type = set(terms.values()) - in_train or Kept.read(self._folder.path / "labels-alone").rare
        is_another = self._config.teacher or self._teacher_is_ready
        # A teacher's score is with the list of terms beside it.
        left_out = {"labels alone": lacks_a_type, "teacher": is_another or terms or lacks_a_type}
        own = [stage for stage in self._rows if not left_out.get(stage)]
        best = max(reversed(own), key=lambda stage: self._rows[stage]["score"])
        for stage, row in self._rows.items():
            row |= self._measured(self._models[stage]) | {"is_final": stage == best}
        self._folder.write_stages(list(self._rows.values()))
        self._folder.publish(Path(self._models[best]))

    def _measured(self, model: str | Path) -> dict[str, float]:
        predictor, texts = (
            predictor_of(self._task, self._teaching, self._folder, model),
            self._splits.dev[:_TEXTS_TO_TIME],
        )
        list(self._teaching.results(predictor, texts[:1]))  # The first call checks the kernels.
        began = time.perf_counter()
        list(self._teaching.results(predictor, texts))
        speed = len(texts) / (time.perf_counter() - began)
        return {"megabytes": round(size_of(model) / 1e6, 1), "texts_per_second": round(speed, 1)}


def _starting_from(model: Path) -> dict[str, Any]:
    return {"model": model, "revision": None, "tokenizer": None}


def _teacher_in_words(config: FinetuneConfig) -> str:
    """For a card, which is published and so names no path."""
    if not config.teacher:
        return "It was its own teacher."
    return f"Its teacher was `{short_name(config.teacher) if Path(config.teacher).exists() else config.teacher}`."


def _table(stages: list[dict[str, Any]]) -> str:
    header = ["stage", f"dev {stages[0]['metric']}", "MB", "texts/s", "minutes", ""]
    rows = [
        [row["stage"], f"{row['score']:.1f}", f"{row['megabytes']:,.0f}", f"{row['texts_per_second']:,.0f}",
         f"{row['minutes']:.1f}", "final" if row["is_final"] else ""]
        for row in stages
    ]  # fmt: skip
    return "\n" + aligned([header, *rows])
