"""The model card: a README.md that says how a model was made and what it scored."""

import re
import zlib
from pathlib import Path
from typing import Any

CARD = "README.md"
_MARK = "\n<!-- Written by spanbert-fast, which leaves an edited card alone: {:08x} -->\n"


def write_card(folder: Path, summary: str, pipeline: str, auto_class: str, recipe: str, scores: dict[str, Any]) -> None:
    """The recipe is the only text of the user's, and stays inside a code block."""
    if has_edited_card(folder):
        return
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", recipe))])
    rows = [
        f"| `{name}` | {value:,.4g} |" if isinstance(value, float) else f"| `{name}` | {value:,} |"
        for name, value in scores.items()
        if isinstance(value, int | float)
    ]
    lines = [
        *["---", "library_name: transformers", f"pipeline_tag: {pipeline}", "tags: [spanbert-fast]", "---", ""],
        *["# A model made with spanbert-fast", "", summary, ""],
        *["```python", f"from transformers import {auto_class}", "", f"model = {auto_class}.from_pretrained(folder)"],
        *["```", "", "## Scores", "", "| Figure | Value |", "|---|---|", *rows, ""],
        *["## Recipe", "", f"{fence}toml", recipe.rstrip(), fence, ""],
        "The method: Joshi et al., *SpanBERT: Improving Pre-training by Representing and Predicting Spans*, 2020.",
        "",
    ]
    card = "\n".join(lines).encode(errors="replace")
    (folder / CARD).write_bytes(card + _MARK.format(zlib.crc32(card)).encode())


def has_edited_card(folder: Path) -> bool:
    if not (folder / CARD).exists():
        return False
    content, length = (folder / CARD).read_bytes(), len(_MARK.format(0))
    return content[-length:] != _MARK.format(zlib.crc32(content[:-length])).encode()
