"""Extractive question answering, for the commands."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

from spanbert_fast.documents.document import Document, MarkedAnswer
from spanbert_fast.documents.splitting import sentence_around, sentence_edges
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
from spanbert_fast.tasks.qa.config import QaConfig, QaPredictConfig, QaScoreConfig
from spanbert_fast.tasks.qa.decoding import Answer
from spanbert_fast.tasks.qa.scoring import score_files
from spanbert_fast.tasks.task import Picking, Predicted, Task, TaskFiles, Writer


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
        if config.top_k and config.out and content_suffix(Path(config.out)) == ".json":
            raise InputError(f"--out {config.out}: it can hold one answer for each id. For --top-k, name a .jsonl.")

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
            for passage, group in groupby(results, lambda result: result.example.passage):
                edges = sentence_edges(Document(text=passage))
                for record, found in ((r, found) for _, r in group for found in r.get("candidates", [r])):
                    around = (
                        sentence_around(passage, edges, found["start"], found["end"]) if found["answer"] else (0, 0)
                    )
                    yield {"file": None, **record, **found, "sentence": passage[slice(*around)]}

        texts = dict.fromkeys(["id", "file", "text_id", "question", "answer"], str)
        return Rows({**texts, "start": int, "end": int, "score": float, "sentence": str}, rows())


def _code(settings: Mapping[str, Any]) -> str:
    return """from spanbert_fast import QuestionAnswerer
answerer = QuestionAnswerer.from_pretrained(folder)
print(answerer("Who owns the mill?", "The miller owns the mill by the river."))"""


QA = Task(
    name="qa",
    summary="Extractive question answering.",
    finetune_config=QaConfig,
    training="spanbert_fast.tasks.qa.training:QaTraining",
    predict_config=QaPredictConfig,
    files=QaFiles,
    score_config=QaScoreConfig,
    score=score_files,
    code=_code,
    usage='--input FILE --question "..."',
)
