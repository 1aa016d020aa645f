"""The settings of coreference."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from spanbert_fast.data.config import check_encoding
from spanbert_fast.documents.splitting import language_code
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.settings import flag, require
from spanbert_fast.io.sources import Names
from spanbert_fast.tasks.config import FinetuneConfig, LanguageConfig, PredictConfig, ScoreConfig

PLAIN_GENRE = "nw"
HeadKind = Literal["light", "paper"]
_OF_THE_PAPER_S_HEAD = ("antecedents", "refinements")


@dataclass(kw_only=True, frozen=True)
class SearchLimits:
    """These change no weight, so prediction may use others than training did."""

    window: int = 4096
    """Tokens that prediction holds at a time, which bounds its memory."""
    spans_per_piece: float = 0.4
    """The most spans that are kept as possible mentions, for each token."""
    max_spans: int = 3900
    """The most that are kept in one window."""
    antecedents: int | None = None
    """For the paper's head: how many earlier spans each one is scored against in full; by default 50."""

    def __post_init__(self) -> None:
        for name in ("window", "max_spans", "antecedents"):
            require(self, name, 1)
        require(self, "spans_per_piece", 1e-6, 100)


@dataclass(kw_only=True, frozen=True)
class HeadShape:
    width: int
    max_span: int
    refinements: int | None
    speakers: bool
    genres: bool
    kind: HeadKind = "paper"
    """The first releases had no other, and did not record it."""


@dataclass(kw_only=True, frozen=True)
class CorefConfig(LanguageConfig, SearchLimits, FinetuneConfig):
    """Fine-tune for coreference. The same command again resumes the run."""

    _LEANER: ClassVar[str] = "fewer --train-segments, a smaller --window, or a smaller --model"

    head: HeadKind | None = None
    """By default light, unless the run, the --model or a flag of the paper's head asks for that one."""
    seq_len: int | None = None
    """The most tokens in a segment; by default 384 for base, 512 for large and 256 for the smallest."""
    batch_size: int | None = None
    """Documents in one step, over all ranks together; by default, one for each."""
    micro_batch_size: int | None = 1
    """Documents that one rank holds at a time."""
    head_lr: float | None = None
    """The head's first learning rate; by default 1e-3, and 5e-4 for large. The paper's head has lower rates."""
    head_width: int | None = None
    """The head's hidden layer; by default 512. The paper's has 3000 for base, and less for small encoders."""
    head_dropout: float = 0.3
    """Dropout in the head."""
    max_span: int | None = None
    """The most tokens in a mention; by default 30, or more if the training data's mentions need it."""
    refinements: int | None = None
    """For the paper's head: rounds of higher-order refinement; by default 1."""
    train_segments: int | None = None
    """A step trains on so many consecutive segments, which bounds its memory; by default, 1,536 tokens' worth."""
    speakers: bool = True
    """Use the speakers, if the training data names any."""
    genres: bool = True
    """Use OntoNotes's genres, if the training data has any."""
    singletons: bool = True
    """Predict mentions that corefer with no other, if the training data has them."""
    cuda_graphs: bool = False
    """Not for coreference, which prunes spans on the host."""

    def __post_init__(self) -> None:
        FinetuneConfig.__post_init__(self)
        SearchLimits.__post_init__(self)
        LanguageConfig.__post_init__(self)
        for name in ("head_width", "train_segments"):
            require(self, name, 1)
        for name in ("head_lr", "refinements"):
            require(self, name, 0)
        require(self, "max_span", 1, 513)
        require(self, "head_dropout", 0, 1)
        if self.cuda_graphs:
            raise InputError("--cuda-graphs cannot record coreference, which prunes spans on the host. Leave it out.")
        if self.head == "light" and (given := self._of_the_paper_s_head()):
            raise InputError(
                f"--head is light, but the flags or the --recipe set {' and '.join(map(flag, given))}, which only the "
                "paper's head has. Remove that there, or give --head paper."
            )
        if self._of_the_paper_s_head():
            object.__setattr__(self, "head", "paper")

    def _of_the_paper_s_head(self) -> list[str]:
        return [name for name in _OF_THE_PAPER_S_HEAD if getattr(self, name) is not None]


@dataclass(kw_only=True, frozen=True)
class CorefPredictConfig(PredictConfig):
    """Find the clusters of plain text, CoNLL-2012, CoNLL-U or JSON Lines."""

    model: str | Path
    """A folder that `finetune coref` wrote."""
    input: Names
    """Files, folders, patterns, or - for standard input. A text file is one document."""
    out: str | Path | None = None
    """Left out: standard output."""
    format: Literal["jsonl", "conll", "conllu", "text", "resolved", "html"] | None = None
    """resolved has names for pronouns. By default: what --out ends in, coloured text in a terminal, or jsonl."""
    window: int | None = None
    """Tokens held at a time, which bounds the memory; by default, the model's own."""
    singletons: bool = True
    """Also give mentions that corefer with no other, if the model learned them."""
    language: str | None = None
    """Of plain text, for splitting it into sentences; by default, the model's own."""
    genre: str | None = None
    """For a model trained on OntoNotes, where the input names none: bc, bn, mz, nw (the default), pt, tc or wb."""
    encoding: str = "utf-8-sig"
    """Of plain text and CoNLL."""

    def __post_init__(self) -> None:
        super().__post_init__()
        language_code(self.language or "en")
        check_encoding(self.encoding)


@dataclass(kw_only=True, frozen=True)
class CorefScoreConfig(ScoreConfig):
    """Print MUC, B-cubed, CEAF-e and their mean, in percent, as the CoNLL reference scorer gives them."""

    gold: Names
    """CoNLL-2012, CoNLL-U or JSON Lines: files, folders or patterns."""
    pred: Names
    """Likewise."""
    singletons: bool = True
    """Count clusters of one mention, as the reference scorer does. Without, both sides drop them."""
