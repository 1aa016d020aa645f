"""The config and the tokenizer of a trained model that a command starts from."""

from pathlib import Path

from transformers import BertConfig

from spanbert_fast.console import say
from spanbert_fast.data.config import DEFAULT_TOKENIZER
from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.data.tokenizer import load_tokenizer, vocabulary_size
from spanbert_fast.errors import InputError
from spanbert_fast.model.pretrained import folder_of, read_config

_CASED_BERT_PIECES = 28_996


def open_trained(model: str | Path, tokenizer_name: str | Path | None) -> tuple[BertConfig, HfTokenizer]:
    bert = read_config(str(model))
    try:
        own = load_tokenizer(folder_of(str(model)))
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
    if vocabulary_size(tokenizer) > bert.vocab_size:
        raise InputError(
            f"{tokenizer.name_or_path}: its {vocabulary_size(tokenizer):,} pieces are more than the "
            f"{bert.vocab_size:,} of the model {model}. Use the tokenizer that the model was trained with."
        )
    if own is not None and own is not tokenizer and own.get_vocab() != tokenizer.get_vocab():
        raise InputError(
            f"{tokenizer_name}: its vocabulary differs from that of the model {model}, whose embeddings would then "
            "mean other pieces. Leave --tokenizer out."
        )
    tokenizer.model_max_length = bert.max_position_embeddings
    return bert, tokenizer


def set_dropout(bert: BertConfig, dropout: float) -> None:
    bert.hidden_dropout_prob = bert.attention_probs_dropout_prob = float(dropout)


def row_length(seq_len: int | None, default: int, bert: BertConfig, model: str | Path) -> int:
    positions = bert.max_position_embeddings
    if seq_len is not None and seq_len > positions:
        raise InputError(
            f"--seq-len {seq_len} is past the {positions} positions of the model {model}. Use {positions} or less."
        )
    return seq_len or min(positions, default)
