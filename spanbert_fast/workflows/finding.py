"""A line of `doctor`'s report."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    is_problem: bool = False

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
