"""A released model and a few labelled rows for each task."""

import json

import numpy as np
import pytest

from tests.support.runs import RELEASED

MODELS = {task: RELEASED / "finetuned" / task for task in ("qa", "coref", "relation", "glue")}
_TEXTS = ["the old mill turns", "the slow river turns", "the old stone grinds", "the old Hotel turns"]
ROWS = {
    "qa": [
        {"id": str(n), "question": "a mill", "context": text, "answers": {"text": ["the"], "answer_start": [0]}}
        for n, text in enumerate(_TEXTS)
    ],
    "coref": [
        {"doc_key": str(n), "sentences": [text.split()], "clusters": [[[0, 0], [2, 2]]]}
        for n, text in enumerate(_TEXTS)
    ],
    "relation": [
        {
            "id": str(n),
            "text": text,
            "subject": [0, 3],
            "object": [text.rindex(" ") + 1, len(text)],
            "relation": ["before", "after"][n % 2],
        }
        for n, text in enumerate(_TEXTS)
    ],
    "glue": [{"text": text, "label": "ab"[n % 2]} for n, text in enumerate(_TEXTS)],
}


def alike(found, expected, rel=None):
    """Records, whose numbers may be rounded differently."""

    def parts(records):
        numbers = []
        return json.loads(json.dumps(records), parse_float=lambda text: numbers.append(float(text))), numbers

    (found, found_numbers), (expected, numbers) = parts(found), parts(expected)
    return bool(found) and found == expected and found_numbers == pytest.approx(numbers, rel=rel, abs=2e-4)


PADDING = ["turn", "grind", "slow", "and", "the", "a", "old"]


def rows_of(task, count, seed):
    """In the small invented language. What is wanted is always told by a mill or a river."""
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        words, thing = random.choice(PADDING, 9).tolist(), ["mill", "river"][number % 2]
        first, second = sorted(random.choice(9, 2, replace=False).tolist())
        words[first] = thing
        words[second] = thing if task == "coref" else words[second]
        text, start = " ".join(words), len(" ".join([*words[:first], ""]))
        rows.append({
            "qa": {"question": "a stone", "context": text, "answers": {"text": [thing], "answer_start": [start]}},
            "classify": {"text": text, "label": thing},
            "relation": {"text": f"{text} stone", "subject": thing, "object": "stone", "relation": thing},
            "coref": {"doc_key": f"d{seed}-{number}", "sentences": [words], "clusters": [[[first] * 2, [second] * 2]]},
        }[task])  # fmt: skip
    return rows
