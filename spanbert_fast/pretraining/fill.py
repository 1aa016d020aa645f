"""What each pre-training head would put in the place of masked tokens."""

import os
from pathlib import Path

import torch

from spanbert_fast.data.config import DEFAULT_TOKENIZER
from spanbert_fast.data.tokenizer import vocabulary_size
from spanbert_fast.data.tokens import special_ids
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import log
from spanbert_fast.model.batch import IGNORED_LABEL, pack_targets, pack_tokens
from spanbert_fast.model.opening import load_model
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.model.saved import TASK_KEY
from spanbert_fast.ops.backend import Backends


def default_model() -> str:
    """The newest that was pre-trained under runs/, or else plain BERT."""
    configs = sorted(Path("runs").glob("*/model/config.json"), key=lambda path: path.stat().st_mtime)
    files = [path for path in configs if TASK_KEY.encode() not in path.read_bytes()]
    return str(files[-1].parent) if files else DEFAULT_TOKENIZER


@torch.no_grad()
def fill(
    text: str, model: str | os.PathLike[str], *, tokenizer: str | os.PathLike[str] | None = None, top: int = 3
) -> dict[str, list[dict[str, float]]]:
    """For each trained head ("MLM", "SBO"), and each [MASK] in turn, the `top` tokens with their probabilities.

    A run of masks is one span.
    """
    if top < 1:
        raise InputError(f"--top is {top}, but it must be at least 1.")
    opened = load_model(model, tokenizer)
    vocabulary, longest = opened.tokenizer, opened.spec.max_length
    text = text.encode(errors="replace").decode().replace("[MASK]", vocabulary.mask_token)
    inner = vocabulary(text, add_special_tokens=False, verbose=False)["input_ids"]
    ids = torch.tensor([[vocabulary.cls_token_id, *inner, vocabulary.sep_token_id]])
    if vocabulary.mask_token_id not in inner:
        raise InputError("the text has no [MASK]. Write one for each token to fill in, and put the text in quotes.")
    if ids.shape[1] > longest:
        raise InputError(f"the text has {ids.shape[1]:,} tokens, and {model} takes {longest}. Shorten it.")
    network = PreTrainingNetwork(opened.spec).eval()
    untrained = network.load_for_prediction(opened.saved)
    if len(untrained) == len(network.TERMS):
        raise InputError(
            f"{model}: it has no trained MLM or SBO head, so its guesses would be noise. Give --model a pre-trained "
            "model that has its heads, or train them with `pretrain --model`."
        )
    for head in untrained:
        log(f"{model} has no trained {head} head, so that head is not shown. `pretrain --model` would train it.")
    real, labels = torch.ones_like(ids, dtype=torch.bool), ids.where(ids == vocabulary.mask_token_id, IGNORED_LABEL)
    batch, plain = pack_targets(pack_tokens(ids, real, None), real, labels), Backends()
    hidden_KMD = network.head_states(network.encoder(batch.tokens, batch.queries, plain), batch, plain)
    logits_KMV = network.logits(hidden_KMD, plain)
    chances_KMV = logits_KMV.softmax(2)[..., : vocabulary_size(vocabulary)]
    chances_KMV[..., special_ids(vocabulary)] = 0
    best = chances_KMV.topk(min(top, chances_KMV.shape[2]))
    guesses = {}
    for term, ids_MK, chances_MK in zip(network.TERMS, best.indices.tolist(), best.values.tolist(), strict=True):
        if term.upper() not in untrained:
            tokens_MK = map(vocabulary.convert_ids_to_tokens, ids_MK)
            guesses[term.upper()] = [dict(zip(*mask, strict=True)) for mask in zip(tokens_MK, chances_MK, strict=True)]
    return guesses
