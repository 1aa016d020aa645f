"""The model card: a README.md that says how a model was made and what it scored."""

import re
import zlib
from pathlib import Path
from typing import Any

import huggingface_hub

CARD = "README.md"
_MARK = "\n<!-- Written by spanbert-fast, which leaves an edited card alone: {:08x} -->\n"


def write_card(
    folder: Path, summary: str, pipeline: str, auto_class: str, recipe: str, scores: dict[str, Any], code: str = ""
) -> None:
    """`code` runs the model in `folder`. Users' text, in that or in the recipe, stays inside a code block."""
    rows = [
        f"| `{name}` | {value:,.4g} |" if isinstance(value, float) else f"| `{name}` | {value:,} |"
        for name, value in scores.items()
        if isinstance(value, int | float) and not isinstance(value, bool)
    ]
    if scores.get("training_scores"):
        rows += ["", "These are **training scores**, which say little of how it does on new texts."]
    elif interval := scores.get("interval"):
        rows += [
            "",
            "They are on dev, in percent. The main one's 95% interval is about {:g} to {:g}.".format(*interval),
        ]
    opening = f"from transformers import {auto_class}\n\nmodel = {auto_class}.from_pretrained(folder)"
    opens = "opens only its encoder" if auto_class == "AutoModel" else "opens it too"
    body = [
        *[summary, "", *(_use(code) if code else []), f"Transformers {opens}:", "", *_block("python", opening)],
        *["## Scores", "", "| Figure | Value |", "|---|---|", *rows, "", "## Recipe", "", *_block("toml", recipe)],
    ]
    _write(folder, {"library_name": "transformers", "pipeline_tag": pipeline, "tags": ["spanbert-fast"]}, body)


def write_export_card(folder: Path, precision: str, agreement: str, code: str) -> None:
    summary = f"Exported to ONNX in {precision}. ONNX Runtime runs it, with no PyTorch."
    body = [summary, "", *_use(code), "## Agreement", "", f"It was checked against the original: {agreement}.", ""]
    _write(folder, {"library_name": "onnx", "tags": ["spanbert-fast", "onnx"]}, body)


def _use(code: str) -> list[str]:
    imports, _, rest = code.partition("\n")
    return _block("python", f'{imports}\n\nfolder = "."  # Where this card is.\n{rest}')


def _block(language: str, text: str) -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return [fence + language, text.rstrip(), fence, ""]


def _write(folder: Path, metadata: dict[str, Any], body: list[str]) -> None:
    if has_edited_card(folder):
        return
    method = "The method: Joshi et al., *SpanBERT: Improving Pre-training by Representing and Predicting Spans*, 2020."
    lines = [
        "---",
        huggingface_hub.ModelCardData(**metadata).to_yaml(),
        "---",
        "",
        "# A model made with spanbert-fast",
        "",
        *body,
        method,
        "",
    ]
    card = "\n".join(lines).encode(errors="replace")
    (folder / CARD).write_bytes(card + _MARK.format(zlib.crc32(card)).encode())


def has_edited_card(folder: Path) -> bool:
    if not (folder / CARD).exists():
        return False
    content, length = (folder / CARD).read_bytes(), len(_MARK.format(0))
    return content[-length:] != _MARK.format(zlib.crc32(content[:-length])).encode()
