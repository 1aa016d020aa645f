"""The settings of question answering."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.settings import Count, TextEncoding, flag
from spanbert_fast.io.sources import Names
from spanbert_fast.tasks.config import FinetuneConfig, PickingConfig, PredictConfig, ScoreConfig
from spanbert_fast.tasks.qa.encoding import WindowConfig

F1Unit = Literal["auto", "words", "characters"]


@dataclass(kw_only=True, frozen=True)
class QaConfig(WindowConfig, FinetuneConfig):
    """Fine-tune for extractive question answering. The same command again resumes the run."""

    max_answer: Count | None = None  # type: ignore[assignment]
    """The most tokens in a predicted answer; by default 30, or more if the training data's answers need it."""
    train_windows: Annotated[int, Interval(ge=0)] = 4
    """How many of a long passage's windows a question takes in an epoch: its answer's, and others like the question.
    With 0, every window is a sample by itself, as in the paper."""
    f1_unit: F1Unit = "auto"
    """What F1 on dev counts. auto is characters if the questions are in a script with no spaces, such as Chinese."""


@dataclass(kw_only=True, frozen=True)
class QaPredictConfig(PickingConfig, PredictConfig):
    """Answer the questions in files, or your own about texts."""

    model: str | Path
    """A fine-tuned model's folder, or the hub name of any encoder that answers questions."""
    input: Names
    """Files, folders or patterns: questions as SQuAD, MRQA or flat rows; with --question, texts or rows with a text."""
    out: str | Path | None = None
    """JSON Lines, .csv or .parquet; as .json, SQuAD's {id: answer}; as .html, a page. Left out: standard output."""
    question: Sequence[str] | None = None
    """A question, in quotes, about each text file or row of --input. Repeat it to ask several."""
    best: Count | None = None
    """Give one ranked list of so many answers for each question: with --question, from all the texts together. The
    model then reads only the windows that share the most words with the question."""
    read_all: bool = False
    """With --best, read every window all the same."""
    top_k: Count | None = None
    """Also give so many of the best answers, as `candidates`."""
    seq_len: int | None = None
    """The most tokens in a window; by default, the model's own."""
    window_step: Count | None = None
    """Tokens from the start of one window to the start of the next: the step, not the overlap."""
    max_answer: Count | None = None
    """The most tokens in an answer."""
    null_threshold: float | None = None
    """Give no answer when its logits lead the best span's by more than this; inf always answers."""
    encoding: TextEncoding = "utf-8-sig"
    """Of the text files that --question is about."""
    tokenizer: str | Path | None = None
    """For a model that comes without one."""

    def _check(self) -> None:
        if not all(map(str.strip, self.question or ())):
            raise InputError("--question is empty. Is a shell variable unset?")
        for name in ("top_k", "to_label"):
            if self.best and getattr(self, name):
                raise InputError(f"--best gives one ranked list, and {flag(name)} is for each text. Leave one out.")


@dataclass(kw_only=True, frozen=True)
class QaScoreConfig(ScoreConfig):
    """Print exact match and F1, in percent, as the official SQuAD and MRQA evaluations give them."""

    gold: Names
    """The labelled questions."""
    pred: Names
    """What `predict qa` wrote, or any {id: answer} object."""
    f1_unit: F1Unit = "auto"
    """What F1 counts. auto is characters if the questions are in a script with no spaces, such as Chinese."""
