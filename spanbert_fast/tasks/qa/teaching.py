"""Question answering from raw text. Where that has no questions, they are made of its sentences."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Any

from spanbert_fast.documents.document import Document
from spanbert_fast.documents.passages import PassageCutter
from spanbert_fast.documents.splitting import sentence_edges, word_offsets
from spanbert_fast.formats.questions import GivenAnswer, Question, read_passages
from spanbert_fast.formats.registry import PASSAGE_AND_QUESTION_INPUTS
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.sources import Source
from spanbert_fast.tasks.qa.decoding import Candidates
from spanbert_fast.tasks.teaching import Record, Teaching

# With no labelled question to learn them from.
_ENGLISH_OPENINGS = {
    "number": ["When", "How many", "In what year"],
    "name": ["Who", "Where", "What", "Which"],
    "other": ["What", "What is"],
}
_QUESTIONS_FOR_A_SENTENCE, _FEWEST_WORDS, _LONGEST_OPENING = 2, 6, 3
_WORDS_AROUND, _KEPT_SHARE = 7, 0.7


class QuestionMaker:
    """A made question opens as a labelled one does, and goes on with some of the words around a gap in a sentence.

    It need not be good language. The teacher decides what it asks for, and the student learns to decide alike
    (Krishna et al. 2020, "Thieves on Sesame Street!").
    """

    def __init__(self, labelled: Sequence[Question]) -> None:
        answered = [(q.answers[0], words) for q in labelled if q.answers and (words := _words_of(q.text))]
        counts = Counter(word for _, words in answered for word in set(words[:_LONGEST_OPENING]))
        openings: dict[str, list[str]] = defaultdict(list)
        for answer, (first, *others) in answered:  # A word that opens only one question is about its own topic.
            common = takewhile(lambda word: counts[word] > 1, others[: _LONGEST_OPENING - 1])
            openings[_kind_of(answer)].append(" ".join([first, *common]))
        self._openings = dict(openings) or _ENGLISH_OPENINGS

    def __call__(self, sentence: str) -> Iterator[str]:
        """They depend on nothing but the sentence."""
        words = _words_of(sentence)
        kinds, draw = ["other", *map(_kind_of, words[1:])], random.Random(sentence.encode(errors="replace"))
        present = [kind for kind in self._openings if kind in kinds]
        for _ in range(_QUESTIONS_FOR_A_SENTENCE if present and len(words) >= _FEWEST_WORDS else 0):
            [kind] = draw.choices(present, [len(self._openings[kind]) for kind in present])
            start = draw.choice([at for at in range(len(words)) if kinds[at] == kind])
            end = start + (draw.randint(1, 3) if kind == "other" else 1)
            while kind != "other" and start and kinds[start - 1] == kind:
                start -= 1
            while kind != "other" and end < len(words) and kinds[end] == kind:
                end += 1
            sides = [words[max(0, start - _WORDS_AROUND) : start], words[end : end + _WORDS_AROUND]]
            draw.shuffle(sides)
            kept = [word for side in sides for word in side if draw.random() < _KEPT_SHARE]
            yield " ".join([draw.choice(self._openings[kind]), *kept]) + "?"


def _kind_of(text: str) -> str:
    return "number" if any(map(str.isdigit, text)) else "name" if text.strip()[:1].isupper() else "other"


def _words_of(text: str) -> list[str]:
    return [word for start, end in word_offsets(text) if (word := text[start:end])[0].isalnum()]


class QaTeaching(Teaching[Question]):
    INPUTS, HUB_HEAD, PRETRAINS = PASSAGE_AND_QUESTION_INPUTS, "ForQuestionAnswering", True

    def __init__(self, config: Any, train: Sequence[Question], dev: Sequence[Question]) -> None:
        super().__init__(config, train, dev)
        self._cutter = PassageCutter.like([question.passage for question in train or dev], self.language)
        self._maker = QuestionMaker(train)

    def records(self, source: Source, report: DataReport) -> Iterator[Record]:
        """Of a made question the teacher reads only the sentence, which is several times quicker than the passage."""
        for given in read_passages(source, report):
            if given.text.strip():
                yield {"question": given.text, "context": given.passage, "text": given.passage}
                continue
            for first, last in self._cutter(Document(text=given.passage)):
                passage = given.passage[first:last]
                for start, end in pairwise(sentence_edges(Document(text=passage))):
                    for question in self._maker(passage[start:end]):
                        yield {"question": question, "context": passage[start:end], "text": passage, "start": start}

    @staticmethod
    def text_of(example: Question) -> str:
        return example.passage

    def labelled(self, record: Record, prediction: Record) -> Record | None:
        if not prediction["answer"] and "start" in record:
            return None
        answer = {"text": prediction["answer"], "answer_start": record.get("start", 0) + prediction["start"]}
        answers = [answer | {"score": round(prediction["score"], 4)}] if prediction["answer"] else []
        return {"id": prediction["id"], "question": record["question"], "context": record["text"], "answers": answers}

    def example(self, labelled: Record, place: str) -> Question:
        marks = tuple(GivenAnswer(answer["text"], answer["answer_start"]) for answer in labelled["answers"])
        answers = tuple(mark.text for mark in marks)
        return Question(labelled["id"], labelled["question"], labelled["context"], answers, marks, place)

    def results(self, teacher: Any, examples: Sequence[Question]) -> Iterator[Candidates]:
        return teacher.candidates(examples, report=DataReport())
