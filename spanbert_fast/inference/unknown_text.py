"""How much of a text a model cannot read, since its vocabulary lacks the script."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spanbert_fast.data.text_encoder import TextEncoder

HINT = "Choose an encoder for this language, such as FacebookAI/xlm-roberta-base, or check the file's encoding."
UNREADABLE = "most of its text is unknown to the model's vocabulary, so its result means nothing"
_MOSTLY = 0.5
_CHARACTERS = 2000  # Of each text.


def text_in(item: Any) -> str:
    """Of any task's example, or of what a program gives to a predictor."""
    if isinstance(item, str):
        return item
    if isinstance(item, list | tuple):
        return " ".join(filter(None, map(text_in, item)))
    if isinstance(item, Mapping):
        return text_in([item.get(name) for name in ("question", "context", "text", "pair", "tokens", "sentences")])
    if hasattr(item, "passage"):
        return f"{item.text} {item.passage}"
    return text_in(getattr(item, "text", None) or getattr(item, "texts", None) or "")


def unknown_share(texts: Sequence[str], encoder: "TextEncoder") -> float:
    """Of their characters, since one unknown token may stand for a whole sentence. Any vocabulary spells ASCII."""
    starts = [text[:_CHARACTERS] for text in texts]
    unknown = total = 0
    for text, (ids, offsets) in zip(starts, encoder.ids_and_offsets(starts), strict=True):
        words = (text[start:end] for start, end in offsets[ids == encoder.unknown[0]].tolist())
        unknown += sum(len(word) for word in words if not word.isascii())
        total += len("".join(text.split()))
    return unknown / max(1, total)


def share_if_unreadable(item: Any, encoder: "TextEncoder") -> float | None:
    """None unless it is most of the text."""
    text = text_in(item)
    share = 0.0 if text.isascii() else unknown_share([text], encoder)
    return round(share, 2) if share > _MOSTLY else None
