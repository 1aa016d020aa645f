"""What int8 costs a question-answering model.

python -m benchmarks.int8_quality dev-v1.1.json
"""

import json
import random
import tempfile
from pathlib import Path

import tyro

import spanbert_fast as sf
from spanbert_fast.formats.questions import read_questions


def main(gold: Path, /, model: str = "distilbert/distilbert-base-cased-distilled-squad", count: int = 2000) -> None:
    """Print the scores on a seeded sample of the questions, and the share of answers that are those of fp32."""
    questions = list(read_questions(gold))
    rows = [
        {"id": own.id, "question": own.text, "context": own.passage, "answers": list(own.answers or ())}
        for own in random.Random(0).sample(questions, min(count, len(questions)))
    ]
    with tempfile.TemporaryDirectory() as folder:
        ways = {
            "fp32": (model, "fp32"),
            "int8": (model, "int8"),
            "int8 export": (sf.export(model, folder, int8=True), "auto"),
        }
        answers = {}
        for name, (source, precision) in ways.items():
            found = sf.predict("qa", source, rows, precision=precision, device="cpu")  # type: ignore[arg-type]
            answers[name] = [record["answer"] for record in found]  # type: ignore[union-attr]
            same = 100 * sum(map(str.__eq__, answers[name], answers["fp32"])) / len(rows)
            print(json.dumps({"way": name, **sf.score("qa", rows, found), "same_as_fp32": same}), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
