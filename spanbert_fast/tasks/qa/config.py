"""The settings of question answering."""

from dataclasses import dataclass
from typing import Literal

from spanbert_fast.settings import require
from spanbert_fast.tasks.config import FinetuneConfig

F1Unit = Literal["words", "characters"]


@dataclass(kw_only=True, frozen=True)
class WindowConfig:
    window_step: int = 128
    """Pieces from the start of one window on a long passage to the start of the next: the step, not the overlap."""
    max_question: int = 64
    """A question is cut to this many pieces, or to half of the row."""
    max_answer: int = 30
    """The most pieces in a predicted answer."""

    def __post_init__(self) -> None:
        for name in ("window_step", "max_question", "max_answer"):
            require(self, name, 1)


@dataclass(kw_only=True, frozen=True)
class QaConfig(WindowConfig, FinetuneConfig):
    """Fine-tune for extractive question answering. The same command again resumes the run."""

    f1_unit: F1Unit = "words"
    """What F1 on dev counts. Chinese needs characters."""

    def __post_init__(self) -> None:
        FinetuneConfig.__post_init__(self)
        WindowConfig.__post_init__(self)
