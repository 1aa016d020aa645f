from itertools import pairwise

from spanbert_fast.data.prepare import prepare_fragments


def store_of(texts, tokenizer, folder):
    return prepare_fragments([part for text in texts for part in (text, None)], tokenizer, folder, "the test")


def documents_of(store):
    return [store.tokens[first:end].tolist() for first, end in pairwise(store.document_offsets)]


def original_sequences(batch):
    ids = batch["token_ids"].copy()
    real = batch["labels"] >= 0
    ids[batch["queries"][batch["target_queries"][real]]] = batch["labels"][real]
    return [tuple(ids[first:end].tolist()) for first, end in pairwise(batch["sequence_offsets"])]
