"""The settings that a coreference model stores for its head."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval

from spanbert_fast.io.settings import Count, Settings

PLAIN_GENRE = "nw"
HeadKind = Literal["light", "paper"]


@dataclass(kw_only=True, frozen=True)
class SearchLimits(Settings):
    """These change no weight, so prediction may use others than training did."""

    window: Count = 4096
    """Tokens that prediction holds at a time, which bounds its memory."""
    spans_per_piece: Annotated[float, Interval(gt=0, lt=100)] = 0.4
    """The most spans that are kept as possible mentions, for each token."""
    max_spans: Count = 3900
    """The most that are kept in one window."""
    antecedents: Count | None = None
    """For the paper's head: how many earlier spans each one is scored against in full; by default 50."""


@dataclass(kw_only=True, frozen=True)
class HeadShape:
    width: int
    max_span: int
    refinements: int | None
    speakers: bool
    genres: bool
    kind: HeadKind = "paper"
    """A model of format 1 may not record it."""
