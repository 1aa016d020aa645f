"""What each pre-training head would put in the place of masked pieces."""

from dataclasses import dataclass
from pathlib import Path

import torch

from spanbert_fast.console import say
from spanbert_fast.data.config import DEFAULT_TOKENIZER
from spanbert_fast.data.pieces import special_ids
from spanbert_fast.data.tokenizer import vocabulary_size
from spanbert_fast.errors import InputError
from spanbert_fast.model.batch import IGNORED_LABEL, pack_targets, pack_tokens
from spanbert_fast.model.pretrained import TASK_KEY
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.ops.backend import Backends
from spanbert_fast.training.starting_model import open_trained


@dataclass(frozen=True)
class Guess:
    piece: str
    probability: float


def default_model() -> str:
    """The newest that was pre-trained under runs/, or else plain BERT."""
    configs = sorted(Path("runs").glob("*/model/config.json"), key=lambda path: path.stat().st_mtime)
    files = [path for path in configs if TASK_KEY.encode() not in path.read_bytes()]
    return str(files[-1].parent) if files else DEFAULT_TOKENIZER


@torch.no_grad()
def fill(text: str, model: str, tokenizer_name: str | None, top: int) -> dict[str, list[list[Guess]]]:
    """For each trained head, and each mask in turn, the best pieces. A run of masks is one span."""
    bert, tokenizer = open_trained(model, tokenizer_name)
    text = text.encode(errors="replace").decode().replace("[MASK]", tokenizer.mask_token)
    pieces = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    ids = torch.tensor([[tokenizer.cls_token_id, *pieces, tokenizer.sep_token_id]])
    if tokenizer.mask_token_id not in pieces:
        raise InputError("the text has no [MASK]. Write one for each piece to fill in, and put the text in quotes.")
    if ids.shape[1] > bert.max_position_embeddings:
        raise InputError(
            f"the text has {ids.shape[1]:,} tokens, and {model} takes {bert.max_position_embeddings}. Shorten it."
        )
    network = PreTrainingNetwork(bert).eval()
    untrained = network.load_trained(model)
    if len(untrained) == len(network.TERMS):
        raise InputError(
            f"{model}: it has no trained MLM or SBO head, so its guesses would be noise. Give --model a pre-trained "
            "model that has its heads, or train them with `pretrain --model`."
        )
    for head in untrained:
        say(f"{model} has no trained {head} head, so that head is not shown. `pretrain --model` would train it.")
    real, labels = torch.ones_like(ids, dtype=torch.bool), ids.where(ids == tokenizer.mask_token_id, IGNORED_LABEL)
    batch, plain = pack_targets(pack_tokens(ids, real, None), real, labels), Backends()
    hidden_KMD = network.head_states(network.encoder(batch.tokens, batch.reads, plain), batch, plain)
    logits_KMV = network.logits(hidden_KMD, plain)
    chances_KMV = logits_KMV.softmax(2)[..., : vocabulary_size(tokenizer)]
    chances_KMV[..., special_ids(tokenizer)] = 0
    best = chances_KMV.topk(min(top, chances_KMV.shape[2]))
    return {
        head: [
            list(map(Guess, tokenizer.convert_ids_to_tokens(own), chances)) for own, chances in zip(*pair, strict=True)
        ]
        for head, *pair in zip(map(str.upper, network.TERMS), best.indices.tolist(), best.values.tolist(), strict=True)
        if head not in untrained
    }
