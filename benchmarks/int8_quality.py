"""What int8 costs a model for questions or for entities.

python -m benchmarks.int8_quality qa dev-v1.1.json distilbert/distilbert-base-cased-distilled-squad
"""

import json
import random
import tempfile
from pathlib import Path
from typing import Any, Literal

import tyro

import spanbert_fast as sf
from spanbert_fast.formats.questions import read_questions
from spanbert_fast.formats.reading import read_documents

_ALONE = 50  # So many are predicted again, each by itself.


def _rows(task: str, gold: Path) -> list[Any]:
    if task == "entities":
        return [document.to_dict() for document in read_documents(gold, is_labelled=True)]
    return [
        {"id": own.id, "question": own.text, "context": own.passage, "answers": list(own.answers or ())}
        for own in read_questions(gold)
    ]


def main(task: Literal["qa", "entities"], gold: Path, model: str, /, count: int = 1000) -> None:
    """Print F1 on a seeded sample, the share of results that are fp32's, and how a batch changes those."""
    rows = _rows(task, gold)
    rows = random.Random(0).sample(rows, min(count, len(rows)))
    inputs = rows if task == "qa" else [row["text"] for row in rows]
    predictor: Any = sf.QuestionAnswerer if task == "qa" else sf.EntityTagger

    def spans(result: Any) -> dict[Any, float]:
        parts = [result] if task == "qa" else result.entities
        return {(own.start, own.end, getattr(own, "label", "")): own.score for own in parts}

    def record(row: Any, result: Any) -> dict[str, Any]:
        return ({"answer": result.text} if task == "qa" else result.to_dict()) | {"id": row["id"]}

    with tempfile.TemporaryDirectory() as folder:
        export = sf.export(model, folder, int8=True)
        ways = {"fp32": (model, "fp32"), "int8": (model, "int8"), "export": (export, "auto")}
        found = {}
        for name, (source, precision) in ways.items():
            own = predictor.from_pretrained(source, precision=precision, device="cpu")
            results = list(own.predict(inputs))
            found[name] = list(map(spans, results))
            alone = [spans(result) for one in inputs[:_ALONE] for result in own.predict([one])]
            pairs = list(zip(alone, found[name], strict=False))
            same = sum(a.keys() == b.keys() for a, b in zip(found[name], found["fp32"], strict=True))
            figures = {
                "f1": sf.score(task, rows, list(map(record, rows, results)))["f1"],
                "same_as_fp32": 100 * same / len(rows),
                "changed_alone": sum(a.keys() != b.keys() for a, b in pairs),
                "score_change_alone": max((abs(a[key] - b[key]) for a, b in pairs for key in a.keys() & b), default=0),
            }
            print(json.dumps({"way": name, **figures}), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
