"""A small invented language, whose words have one to three tokens."""

import json

import numpy as np
import pyarrow.parquet
from transformers import BertTokenizer

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PAD, UNK, CLS, SEP, MASK = range(5)
STEMS = ["the", "a", "river", "mill", "stone", "turn", "grind", "slow", "old", "and", "Paris", "Hotel", ".", ","]
ENDINGS = ["##s", "##ing", "##er", "##ly"]
PIECES = SPECIALS + STEMS + ENDINGS + ["[", "]", "MASK"]
WORD_IDS = [PIECES.index(token) for token in STEMS]
ENDING_IDS = [PIECES.index(token) for token in ENDINGS]


def tokenizer(tokens=PIECES, **settings):
    vocabulary = {token: number for number, token in enumerate(tokens)}
    return BertTokenizer(vocab=vocabulary, **{"do_lower_case": False, **settings})


def documents(count, seed=0):
    """Each stem is mostly followed by the next, so that there is something to learn."""
    random = np.random.default_rng(seed)
    texts = []
    for length in [1, 2, 3, *random.integers(1, 120, count - 3)]:
        stems = np.cumsum(random.random(length) < 0.95) + random.integers(12)
        endings = random.choice(["", "s", "ers"], length, p=[0.85, 0.1, 0.05])
        texts.append(" ".join(STEMS[stem % 12] + ending for stem, ending in zip(stems, endings, strict=True)))
    return texts


def write_json_lines(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts), encoding="utf-8")
    return path


def write_rows(path, rows):
    """As JSON Lines, a JSON list or Parquet, by the extension."""
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    else:
        path.write_text(
            json.dumps(rows, indent=1) if path.suffix == ".json" else "".join(json.dumps(row) + "\n" for row in rows)
        )
    return path
