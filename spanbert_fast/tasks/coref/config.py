"""The settings of coreference."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Interval

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.settings import Count, Natural, NonNegative, Share, TextEncoding, flag
from spanbert_fast.io.sources import Names
from spanbert_fast.tasks.config import FinetuneConfig, Language, LanguageConfig, PredictConfig, ScoreConfig
from spanbert_fast.tasks.coref.shape import HeadKind, SearchLimits

_OF_THE_PAPER_HEAD = ("antecedents", "refinements")


@dataclass(kw_only=True, frozen=True)
class CorefConfig(LanguageConfig, SearchLimits, FinetuneConfig):
    """Fine-tune for coreference. The same command again resumes the run."""

    _LEANER: ClassVar[str] = "fewer --train-segments, a smaller --window, or a smaller --model"

    head: HeadKind | None = None
    """By default that of the --model, if it has one, and otherwise light."""
    seq_len: Annotated[int, Interval(ge=8)] | None = None
    """The most tokens in a segment; by default 384 for base, 512 for large and 256 for the smallest."""
    batch_size: Count | None = None
    """Documents in one step, over all ranks together; by default, one for each."""
    micro_batch_size: Count | None = 1
    """Documents that one rank holds at a time."""
    head_lr: NonNegative | None = None
    """The head's first learning rate; by default 1e-3, and 5e-4 for large. The paper's head has lower rates."""
    head_width: Count | None = None
    """The head's hidden layer; by default 512. The paper's has 3000 for base, and less for small encoders."""
    head_dropout: Share = 0.3
    """Dropout in the head."""
    max_span: Annotated[int, Interval(ge=1, le=512)] | None = None
    """The most tokens in a mention; by default 30, or more if the training data's mentions need it."""
    refinements: Natural | None = None
    """For the paper's head: rounds of higher-order refinement; by default 1."""
    train_segments: Count | None = None
    """A step trains on so many consecutive segments, which bounds its memory; by default, 1,536 tokens' worth."""
    speakers: bool = True
    """Use the speakers, if the training data names any."""
    genres: bool = True
    """Use OntoNotes's genres, if the training data has any."""
    singletons: bool = True
    """Predict mentions that corefer with no other, if the training data has them."""
    cuda_graphs: bool = False
    """Not for coreference, which prunes spans on the host."""

    def _check(self) -> None:
        if self.cuda_graphs:
            raise InputError("--cuda-graphs cannot record coreference, which prunes spans on the host. Leave it out.")
        given = [flag(name) for name in _OF_THE_PAPER_HEAD if getattr(self, name) is not None]
        if self.head == "light" and given:  # A run checks again once it has chosen its head.
            raise InputError(
                f"only the paper's head has {' and '.join(given)}, and this run has the light one. Remove that from "
                "the flags or the --recipe, or give --head paper."
            )

    @classmethod
    def migrated(cls, recipe: dict[str, Any]) -> dict[str, Any]:
        return {"head": "paper", **recipe} if recipe.keys() & set(_OF_THE_PAPER_HEAD) else recipe


@dataclass(kw_only=True, frozen=True)
class CorefPredictConfig(PredictConfig):
    """Find the clusters of plain text, CoNLL-2012, CoNLL-U or JSON Lines."""

    model: str | Path
    """A folder that `finetune coref` wrote, or its export."""
    input: Names
    """Files, folders, patterns, or - for standard input. A text file is one document."""
    out: str | Path | None = None
    """In the --format, or as .csv or .parquet a table of mentions. Left out: standard output."""
    format: Literal["jsonl", "conll", "conllu", "text", "resolved", "html"] | None = None
    """resolved has names for pronouns. By default: what --out ends in, coloured text in a terminal, or jsonl."""
    window: Count | None = None
    """Tokens held at a time, which bounds the memory; by default, the model's own."""
    singletons: bool = True
    """Also give mentions that corefer with no other, if the model learned them."""
    language: Language | None = None
    """Of plain text, for splitting it into sentences; by default, the model's own."""
    genre: str | None = None
    """For a model trained on OntoNotes, where the input names none: bc, bn, mz, nw (the default), pt, tc or wb."""
    encoding: TextEncoding = "utf-8-sig"
    """Of plain text and CoNLL."""


@dataclass(kw_only=True, frozen=True)
class CorefScoreConfig(ScoreConfig):
    """Print MUC, B-cubed, CEAF-e and their mean, in percent, as the CoNLL reference scorer gives them."""

    gold: Names
    """CoNLL-2012, CoNLL-U or JSON Lines: files, folders or patterns."""
    pred: Names
    """Likewise."""
    singletons: bool = True
    """Count clusters of one mention, as the reference scorer does. Without, both sides drop them."""
