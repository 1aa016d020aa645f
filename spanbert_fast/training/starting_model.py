"""The config and the tokenizer of a trained model that a command starts from."""

from pathlib import Path

from transformers import BertConfig

from spanbert_fast.console import counted, say
from spanbert_fast.data.config import DEFAULT_TOKENIZER
from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.data.tokenizer import load_tokenizer, vocabulary_size
from spanbert_fast.errors import InputError
from spanbert_fast.model.pretrained import TASK_KEY, folder_of, read_config

_CASED_BERT_PIECES = 28_996


def open_trained(
    model: str | Path, tokenizer_name: str | Path | None, *, trains: bool = False, takes_tokenizer: bool = True
) -> tuple[BertConfig, HfTokenizer]:
    """A command that `trains` grows the config for added tokens. One may have no flag to name a tokenizer."""
    bert = read_config(str(model))
    try:
        own = load_tokenizer(folder_of(str(model)), None if takes_tokenizer else "Restore the model's folder.")
    except InputError as error:
        own = None
        if tokenizer_name is None:
            is_damaged = any(Path(folder_of(str(model)), name).exists() for name in ("tokenizer.json", "vocab.txt"))
            if is_damaged or bert.vocab_size != _CASED_BERT_PIECES:
                raise error from None
            # The authors' archives hold no vocabulary.
            say(f"{model} comes with no tokenizer, and has the size of {DEFAULT_TOKENIZER}'s, so that one is used.")
            tokenizer_name = DEFAULT_TOKENIZER
    tokenizer = own if tokenizer_name is None else load_tokenizer(str(tokenizer_name))
    assert tokenizer is not None
    _fit_vocabulary(bert, tokenizer, own, model, trains)
    tokenizer.model_max_length = bert.max_position_embeddings
    return bert, tokenizer


def _fit_vocabulary(
    bert: BertConfig, tokenizer: HfTokenizer, own: HfTokenizer | None, model: str | Path, trains: bool
) -> None:
    name, pieces, size = tokenizer.name_or_path, tokenizer.get_vocab(), vocabulary_size(tokenizer)
    known = pieces if own is None or own is tokenizer else own.get_vocab()
    new = {piece for piece, number in pieces.items() if number >= bert.vocab_size or piece not in known}
    are_added = new <= tokenizer.get_added_vocab().keys()
    if size > bert.vocab_size and not are_added:
        raise InputError(
            f"{name}: its {size:,} pieces are more than the {bert.vocab_size:,} of the model {model}. Use the "
            "tokenizer that the model was trained with."
        )
    if not (are_added and known.items() <= pieces.items()):
        raise InputError(
            f"{name}: its vocabulary differs from that of the model {model}, whose embeddings would then "
            "mean other pieces. Leave --tokenizer out."
        )
    if not new:
        return
    added = f"{name} has {counted(len(new), 'added token')} that the model {model} lacks, such as {min(new)!r}"
    if not trains:
        raise InputError(f"{added}. Use the tokenizer that it was trained with, or first train it with this one.")
    if getattr(bert, TASK_KEY, {}).get("markers"):
        raise InputError(f"{added}, and its entities' markers have those ids. Start from its pre-trained model.")
    if size > bert.vocab_size:
        say(f"{added}, so its embedding grows from {bert.vocab_size:,} to {size:,} rows. The new ones start untrained.")
        bert.vocab_size = size
    else:
        say(f"{added}. They take spare rows of its embedding, and start untrained.")


def set_dropout(bert: BertConfig, dropout: float) -> None:
    bert.hidden_dropout_prob = bert.attention_probs_dropout_prob = float(dropout)


def row_length(seq_len: int | None, default: int, bert: BertConfig, model: str | Path) -> int:
    positions = bert.max_position_embeddings
    if seq_len is not None and seq_len > positions:
        raise InputError(
            f"--seq-len {seq_len} is past the {positions} positions of the model {model}. Use {positions} or less."
        )
    return seq_len or min(positions, default)
