"""What a long text costs follows the work, and the result is that of the whole text."""

import numpy as np
import pytest

from spanbert_fast.data import text_encoder
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.formats.labelled_texts import Texts
from spanbert_fast.tasks.classification.encoding import TextsEncoder
from tests.support import text


@pytest.fixture
def given_to_the_tokenizer(monkeypatch):
    """The characters of each call."""
    sizes, batches = [], text_encoder._batches

    def noted(texts):
        for batch in batches(texts):
            sizes.append(sum(len(part) for part, _, _ in batch))
            yield batch

    monkeypatch.setattr(text_encoder, "_batches", noted)
    return sizes


@pytest.mark.slow
@pytest.mark.parametrize("start", ["", " " * 30_000, "mill" * 9000 + " "], ids=["words", "spaces", "one word"])
def test_a_row_is_the_tokenizer_s_own_and_most_of_a_long_cell_is_never_read(tokenizer, given_to_the_tokenizer, start):
    cell = start + " ".join(text.documents(3000))
    [row] = TextsEncoder(TextEncoder(tokenizer), 128).sequences([Texts("", (cell,))])
    assert row.ids.tolist() == tokenizer(cell, truncation=True, max_length=128).input_ids and row.is_cut
    assert sum(given_to_the_tokenizer) < 6 * len(start) + 2000 < len(cell) / 4


@pytest.mark.parametrize("between", [" ", ","])
def test_a_long_passage_is_tokenised_in_parts_with_the_same_offsets(tokenizer, given_to_the_tokenizer, between):
    passage = between.join(" ".join(text.documents(2000)).split())
    [_, (ids, offsets), _] = TextEncoder(tokenizer).ids_and_offsets(["", passage, "a"])
    whole = tokenizer(passage, add_special_tokens=False, return_offsets_mapping=True)
    assert np.array_equal(ids, whole.input_ids) and np.array_equal(offsets, whole.offset_mapping)
    assert max(given_to_the_tokenizer) < 200_000 < len(passage) / 2
