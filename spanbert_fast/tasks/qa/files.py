"""What `predict qa` reads and writes."""

from collections.abc import Iterable, Iterator
from itertools import groupby, tee
from pathlib import Path
from typing import Any, ClassVar

from spanbert_fast.documents.document import Document, MarkedAnswer
from spanbert_fast.documents.splitting import sentence_near
from spanbert_fast.formats.labelling_tools import Suggestion, doubts_in
from spanbert_fast.formats.page import page
from spanbert_fast.formats.questions import Question, questions_about, read_questions
from spanbert_fast.formats.registry import PASSAGE_INPUTS, RECORD_INPUTS
from spanbert_fast.formats.rows import Row, Rows
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.json_files import json_bytes
from spanbert_fast.io.sources import Source
from spanbert_fast.io.text_files import content_suffix
from spanbert_fast.tasks.qa.config import QaPredictConfig
from spanbert_fast.tasks.qa.decoding import Answer, RankedAnswer
from spanbert_fast.tasks.qa.index import Search
from spanbert_fast.tasks.task import Picking, Predicted, TaskFiles, Writer

_COLUMNS = {
    **dict.fromkeys(["id", "file", "text_id", "question", "answer"], str),
    **{"start": int, "end": int, "score": float, "sentence": str},
}


def _official(results: Iterable[Predicted]) -> Iterator[bytes]:
    """SQuAD's object of ids and answers."""
    yield b"{"
    for number, (_, record) in enumerate(results):
        yield b"%s\n %s: %s" % (b"," if number else b"", json_bytes(record["id"]), json_bytes(record["answer"]))
    yield b"\n}\n"


def _passages(results: Iterable[Predicted]) -> Iterator[Document]:
    """One for each run of questions about the same passage."""

    def passage_of(result: Predicted) -> tuple[str, str]:
        question, file = result.example, result.record.get("file", "")
        is_whole_file = question.place == file
        return file if is_whole_file else f"{file} #{question.text_id}".lstrip(), question.passage

    for (name, passage), group in groupby(results, passage_of):
        answers = []
        for question, record in group:
            for found in record.get("candidates", [record]):
                start, end = (found["start"], found["end"]) if found["answer"] else (None, None)
                answers.append(MarkedAnswer(question.text, start, end, found["answer"], found["score"]))
        yield Document(id=name, text=passage, answers=answers)


class QaFiles(TaskFiles):
    NOUN = "question"
    WRITERS: ClassVar = {".json": Writer(_official, True), ".html": Writer(lambda results: page(_passages(results)))}

    def __init__(self, config: QaPredictConfig) -> None:
        super().__init__(config, "spanbert_fast.tasks.qa.predictor:QuestionAnswerer.from_pretrained")
        self.options = {"top_k": config.top_k or 1}
        self.accepted = PASSAGE_INPUTS if config.question else RECORD_INPUTS
        several = "--top-k" if config.top_k else "--best" if (config.best or 1) > 1 else None
        if several and config.out and content_suffix(Path(config.out)) == ".json":
            raise InputError(f"--out {config.out}: it can hold one answer for each id. For {several}, name a .jsonl.")

    def read(self, source: Source, report: DataReport) -> Iterator[Question]:
        if self.config.question:
            return questions_about(source, self.config.question, self.config.encoding)
        return read_questions(source, report)

    def record(self, example: Question, result: list[Answer], file: dict[str, str]) -> dict[str, Any]:
        answers = [{"answer": a.text, "start": a.start, "end": a.end, "score": a.score} for a in result]
        record = {"id": example.id, **file, "text_id": example.text_id, "question": example.text, **answers[0]}
        return record | ({"candidates": answers} if self.config.top_k else {})

    def picking(self) -> Picking:
        def suggestions(result: Predicted) -> list[Suggestion]:
            question, record = result
            answer = MarkedAnswer(question.text, record["start"], record["end"], record["answer"])
            document = Document(id=question.place, text=question.passage, answers=[answer])
            return [Suggestion(document, doubts_in([(question.text, 1 - record["score"])]), question.text)]

        return Picking("answers", suggestions, has_pairs=True)

    def table(self, results: Iterator[Predicted]) -> Rows:
        """A row for each candidate."""

        def rows() -> Iterator[Row]:
            for question, record in results:
                for found in record.get("candidates", [record]):
                    around = (
                        sentence_near(question.passage, found["start"], found["end"]) if found["answer"] else (0, 0)
                    )
                    yield {"file": None, **record, **found, "sentence": question.passage[slice(*around)]}

        return Rows(_COLUMNS, rows())


def _sentences(results: Iterable[Predicted]) -> Iterator[Document]:
    """One for each answer of a ranked list."""
    for _, record in results:
        start, end = (
            record[edge] - record["sentence_start"] if record["answer"] else None for edge in ("start", "end")
        )
        parts = [record["file"], None if record["text_id"] in (None, "1") else f"#{record['text_id']}"]
        place = " ".join(filter(None, parts)) + (f" at character {record['start']:,}" if record["answer"] else "")
        answer = MarkedAnswer(record["question"], start, end, record["answer"], record["score"])
        yield Document(id=f"{record['rank']}. {place.strip()}", text=record["sentence"], answers=[answer])


class RankedFiles(QaFiles):
    """For --best: a record for each of a question's best answers."""

    WRITERS: ClassVar = {".json": Writer(_official, True), ".html": Writer(lambda results: page(_sentences(results)))}

    def __init__(self, config: QaPredictConfig) -> None:
        super().__init__(config)
        self.options = {"best": config.best, "read_all": config.read_all}
        self._origins: list[dict[str, str | None]] = []

    def writer(self, out: Path | None) -> Writer:
        writer = super().writer(out)
        return writer._replace(needs_distinct_ids=False) if self.config.question else writer

    def read(self, source: Source, report: DataReport) -> Iterator[Question]:
        if self.config.question:  # Only the texts are wanted.
            return questions_about(source, self.config.question[:1], self.config.encoding)
        return read_questions(source, report)

    def gathered(self, examples: Iterator[tuple[str | None, Question]]) -> Iterator[tuple[str | None, Search]]:
        if not self.config.question:
            named, asked = tee(examples)
            yield from zip((file for file, _ in named), self.predictor._searches(q for _, q in asked), strict=True)
            return
        read = list(examples)
        self._origins = [{"file": file, "text_id": question.text_id} for file, question in read]
        texts = self.predictor._index([(question.place, question.passage) for _, question in read])
        for number, text in enumerate(self.config.question, start=1):
            yield None, Search(str(number), text, "", place="--question", texts=texts)

    def count(self, examples: int) -> int:
        return len(self.config.question or ()) or examples

    def record(self, example: Question, result: list[RankedAnswer], file: dict[str, str]) -> dict[str, Any]:  # type: ignore[override]
        answers = [
            {"answer": a.text, "start": a.start, "end": a.end, "score": a.score, "sentence": a.sentence,
             "sentence_start": a.sentence_start, "text_index": a.text_index}
            for a in result
        ]  # fmt: skip
        return {"file": None, **file, "text_id": example.text_id or None, "answers": answers}

    def parted(self, result: Predicted) -> Iterator[Predicted]:
        """A text's name is added only now, since a result from before knows the texts by their content alone."""
        question, shared = result.example, dict(result.record)
        for rank, answer in enumerate(map(dict, shared.pop("answers")), start=1):
            number = answer.pop("text_index")
            origin = self._origins[number] if self.config.question and number is not None else {}
            own = {"id": question.id, "rank": rank, **shared, **origin, "question": question.text, **answer}
            yield Predicted(question, own)

    def table(self, results: Iterator[Predicted]) -> Rows:
        return Rows({"id": str, "rank": int, **_COLUMNS}, (result.record for result in results))
