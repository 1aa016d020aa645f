"""Extractive question answering."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from spanbert_fast.cli.flags import MachineFlags, occurrences, parse
from spanbert_fast.console import counted, say
from spanbert_fast.data.config import check_encoding
from spanbert_fast.data.paths import one_file
from spanbert_fast.errors import InputError
from spanbert_fast.outputs import check_output, write_output
from spanbert_fast.settings import check_types
from spanbert_fast.tasks.qa.config import F1Unit, QaConfig
from spanbert_fast.tasks.qa.reading import questions_about, read_questions, require_distinct_ids

CONFIG, TASK_CLASS, EXAMPLE_INPUT = QaConfig, "spanbert_fast.tasks.qa.task:QaTask", '--input FILE --question "..."'


@dataclass(kw_only=True, frozen=True)
class _TaskFlags:
    model: str
    """A fine-tuned model's folder, or the hub name of a BertForQuestionAnswering."""
    input: str
    """Questions in SQuAD's or MRQA's format or as flat rows; with --question, a text file or rows with a text."""
    question: str | None = None
    """A question, in quotes, about the whole of --input or about each of its rows. Repeat it to ask several."""
    out: str | None = None
    """JSON Lines with offsets and scores, or for a .json file the official {id: answer}. Left out: standard output."""
    seq_len: int | None = None
    """The most tokens in a window; by default, the model's own."""
    window_step: int | None = None
    """Pieces from the start of one window to the start of the next: the step, not the overlap."""
    max_answer: int | None = None
    """The most pieces in an answer."""
    null_threshold: float | None = None
    """Give no answer when its logits lead the best span's by more than this; inf always answers."""
    encoding: str = "utf-8-sig"
    """Of the text file that --question is about."""
    tokenizer: str | None = None
    """For a model that comes without one."""


@dataclass(kw_only=True, frozen=True)
class PredictFlags(MachineFlags, _TaskFlags):
    """Answer the questions of a file, or your own about a text."""


@dataclass(kw_only=True, frozen=True)
class ScoreFlags:
    """Print exact match and F1, in percent, as the official SQuAD and MRQA evaluations give them."""

    gold: str
    """The labelled questions."""
    pred: str
    """What `predict qa` wrote, or any {id: answer} object."""
    f1_unit: F1Unit = "words"
    """What F1 counts. characters is for Chinese."""


def predict(arguments: Sequence[str]) -> None:
    flags = parse(PredictFlags, "predict qa", arguments)
    check_types(flags)
    source = one_file(flags.input)
    out = check_output(flags.out, [source], (".jsonl", ".json"))
    if flags.question is None:
        questions, asked = read_questions(source), []
    else:
        asked = [words[1] for words in occurrences(arguments)["question"]]
        if not all(map(str.strip, asked)):
            raise InputError("--question is empty. Is a shell variable unset?")
        questions = questions_about(source, asked, check_encoding(flags.encoding))

    from spanbert_fast.tasks.qa.predictions import formatted, is_official
    from spanbert_fast.tasks.qa.predictor import QuestionAnswerer

    if is_official(out):
        require_distinct_ids(questions)
    names = ("tokenizer", "seq_len", "window_step", "max_answer", "null_threshold")
    options = {name: getattr(flags, name) for name in names}
    answerer = QuestionAnswerer.from_pretrained(flags.model, **options, **flags.machine())
    answers = answerer._answer(questions)
    write_output(out, formatted(questions, answers, is_official(out), shows_questions=len(asked) > 1))
    if out:
        say(f"Wrote {counted(len(answers), 'answer')} to {out}")


def score(arguments: Sequence[str]) -> None:
    flags = parse(ScoreFlags, "score qa", arguments)
    check_types(flags)

    from spanbert_fast.tasks.qa.scoring import score_files

    print(json.dumps(score_files(one_file(flags.gold), one_file(flags.pred), flags.f1_unit)))
