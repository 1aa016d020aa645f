"""The report of a run's data: what was read, corrected and left out."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import atomic, write_json, writing
from spanbert_fast.io.messages import Finding, added_up, say, warn_of

FORMAT_VERSION = 1
FILE = "data-report.json"


class DataReport(list[Finding]):
    """Readers add their findings. Each stage, such as the reading of --train, then says how much it had to go on."""

    def __init__(self) -> None:
        self._stages: list[dict[str, Any]] = []
        self._closed = 0

    def clear(self) -> None:
        super().clear()
        self._stages, self._closed = [], 0

    def close_stage(self, stage: str, counts: Mapping[str, int], includes_lost: bool = False) -> None:
        """`counts` are by the units of `Finding.lost`."""
        lost = Counter(finding.lost for finding in self[self._closed :])
        self._closed = len(self)
        for unit, count in counts.items():
            total = count if includes_lost else count + lost[unit]
            self._stages.append({"stage": stage, "unit": unit, "total": total, "left_out": lost[unit]})

    def show(self) -> None:
        warn_of(added_up(finding.as_fault() for finding in self))

    def write(self, folder: Path) -> None:
        findings = [
            {"place": finding.place, "name": finding.name, "what": finding.what, "left_out": finding.lost or None}
            for finding in self
        ]
        with writing(folder / FILE, "Make room, or give --out another folder."):
            folder.mkdir(parents=True, exist_ok=True)
            with atomic(folder / FILE) as temporary:
                write_json(temporary, {"format_version": FORMAT_VERSION, "read": self._stages, "findings": findings})
        if self:
            say(f"All of these are listed in {folder / FILE}")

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
