"""Writing relations: as JSON Lines, or as SemEval's scorer takes them."""

from collections.abc import Sequence
from pathlib import Path

from spanbert_fast.json_files import json_lines
from spanbert_fast.tasks.classification.labels import Classification
from spanbert_fast.tasks.relation.reading import Relation
from spanbert_fast.text_files import content_suffix


def formatted(relations: Sequence[Relation], results: Sequence[Classification], out: Path | None) -> bytes:
    pairs = zip(relations, results, strict=True)
    if out and content_suffix(out) == ".txt":
        rows = ([" ".join(str(cell).split()) for cell in (own.id, result.label)] for own, result in pairs)
        return "".join("\t".join(row) + "\n" for row in rows).encode(errors="replace")
    return json_lines({"id": own.id, "relation": it.label, "probabilities": it.probabilities} for own, it in pairs)
