"""The report of some data: what was read, corrected and left out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import atomic, write_json, writing
from spanbert_fast.io.messages import counted, log, warn

FORMAT_VERSION = 1
FILE = "data-report.json"


class Finding(NamedTuple):
    """One thing that reading corrected, left out or doubts."""

    noun: str
    what: str
    place: str
    name: str
    """The example's id, or the part of it that is wrong."""
    lost: str
    """What is left out, if anything: an "example", or one of its "entities" or "relations"."""


class Total(NamedTuple):
    """Of the findings of one kind."""

    noun: str
    what: str
    cases: int
    first: str


class DataReport:
    """Readers add their findings. Unless it `keeps_all`, it holds only their totals, and so stays small."""

    def __init__(self, keeps_all: bool = False) -> None:
        self._keeps_all = keeps_all
        self.clear()

    def clear(self) -> None:
        self.findings: list[Finding] = []
        self._totals: dict[tuple[str, str], Total] = {}
        self._stages: list[dict[str, Any]] = []
        self._lost_in_stage: Counter[str] = Counter()

    def add(self, noun: str, what: str, location: str = "", name: str = "", *, lost: str = "") -> None:
        if self._keeps_all:
            self.findings.append(Finding(noun, what, location, name, lost))
        self._lost_in_stage[lost] += 1
        first = ", ".join(filter(None, [name and repr(name[:60]), location and f"at {location}"]))
        self.add_totals([Total(noun, what, 1, first)])

    def add_totals(self, totals: Iterable[Total]) -> None:
        for total in totals:
            earlier = self._totals.get(total[:2])
            self._totals[total[:2]] = earlier._replace(cases=earlier.cases + total.cases) if earlier else total

    def totals(self) -> list[Total]:
        return list(self._totals.values())

    def close_stage(self, stage: str, counts: Mapping[str, int], includes_lost: bool = False) -> None:
        """A stage, such as the reading of --train, says how much it had. `counts` are by the units of `lost`."""
        for unit, count in counts.items():
            lost = self._lost_in_stage[unit]
            total = count if includes_lost else count + lost
            self._stages.append({"stage": stage, "unit": unit, "total": total, "left_out": lost})
        self._lost_in_stage.clear()

    def show(self, on_any_rank: bool = False) -> None:
        for noun, what, cases, first in self.totals():
            which = f" The first is {first}." if first else ""
            warn(f"{counted(cases, noun)}: {what}.{which}", on_any_rank=on_any_rank)

    def write(self, folder: Path) -> None:
        findings = [
            {"location": finding.place, "name": finding.name, "what": finding.what, "left_out": finding.lost or None}
            for finding in self.findings
        ]
        with writing(folder / FILE, "Make room, or give --out another folder."):
            folder.mkdir(parents=True, exist_ok=True)
            with atomic(folder / FILE) as temporary:
                write_json(temporary, {"format_version": FORMAT_VERSION, "read": self._stages, "findings": findings})
        if findings:
            log(f"All of these are listed in {folder / FILE}")

    def refuse_loss(self, most: float) -> None:
        """Of more than that share in any stage. One slip alone is let pass, however small the data."""
        for stage in self._stages:
            lost, total = stage["left_out"], stage["total"]
            if lost > max(1, most * total):
                unit = "examples" if stage["unit"] == "example" else stage["unit"]
                raise InputError(
                    f"{stage['stage']}: {lost:,} of its {total:,} {unit} are left out, for the reasons above. Correct "
                    f"them, or go on without them with --max-left-out {min(1, round(lost / total + 0.005, 2)):g}."
                )


class Note(Protocol):
    """Adds a finding about one kind of thing to a report."""

    def __call__(self, what: str, location: str = "", name: str = "", *, lost: str = "") -> None: ...


@contextmanager
def noting(noun: str, report: DataReport | None = None, *, on_any_rank: bool = False) -> Iterator[Note]:
    """With no `report`, the findings are shown as warnings at the end."""
    target = report or DataReport()
    try:
        yield partial(target.add, noun)
    finally:
        if not report:
            target.show(on_any_rank)
