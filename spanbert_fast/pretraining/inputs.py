"""From a run's flags to its tokenizer, its model's config and its corpus."""

from pathlib import Path

from transformers import BertConfig

from spanbert_fast.data import demo
from spanbert_fast.data.cache import store_of_files, store_of_texts
from spanbert_fast.data.config import DEFAULT_TOKENIZER
from spanbert_fast.data.store import TokenStore, is_store
from spanbert_fast.data.tokenizer import HfTokenizer, load_tokenizer, vocabulary_size
from spanbert_fast.errors import InputError
from spanbert_fast.model.exchange import read_config
from spanbert_fast.model.sizes import SIZES, size_settings
from spanbert_fast.pretraining.config import PretrainConfig


def is_from_scratch(config: PretrainConfig) -> bool:
    return config.model in SIZES


def open_model(config: PretrainConfig) -> tuple[BertConfig, HfTokenizer]:
    if is_from_scratch(config):
        tokenizer = _tokenizer_for_new_model(config)
        size = size_settings(str(config.model))
        bert = BertConfig(vocab_size=vocabulary_size(tokenizer), pad_token_id=tokenizer.pad_token_id, **size)
    else:
        bert = read_config(str(config.model))
        tokenizer = _tokenizer_for_trained_model(config, bert)
    bert.hidden_dropout_prob = bert.attention_probs_dropout_prob = float(config.dropout)
    tokenizer.model_max_length = bert.max_position_embeddings
    return bert, tokenizer


def _tokenizer_for_new_model(config: PretrainConfig) -> HfTokenizer:
    if config.tokenizer is not None:
        return load_tokenizer(str(config.tokenizer))
    if not config.data:
        return demo.demo_tokenizer()
    store = next(filter(is_store, map(Path, config.data)), None)
    return TokenStore(store).load_tokenizer() if store else load_tokenizer(DEFAULT_TOKENIZER)


def _tokenizer_for_trained_model(config: PretrainConfig, bert: BertConfig) -> HfTokenizer:
    tokenizer = load_tokenizer(str(config.tokenizer or config.model))
    if vocabulary_size(tokenizer) > bert.vocab_size:
        raise InputError(
            f"{tokenizer.name_or_path}: its {vocabulary_size(tokenizer):,} pieces are more than the "
            f"{bert.vocab_size:,} of the model {config.model}. Use the tokenizer that the model was trained with."
        )
    if config.tokenizer is not None:
        try:
            own = load_tokenizer(str(config.model))
        except InputError:  # The model comes without one.
            return tokenizer
        if own.get_vocab() != tokenizer.get_vocab():
            raise InputError(
                f"{config.tokenizer}: its vocabulary differs from that of the model {config.model}, whose "
                "embeddings would then mean other pieces. Leave --tokenizer out, or give --model a size."
            )
    return tokenizer


def open_stores(config: PretrainConfig, tokenizer: HfTokenizer) -> list[TokenStore]:
    if not config.data:
        return [store_of_texts(demo.NAME, demo.demo_texts(), tokenizer)]
    paths = [Path(path) for path in config.data]
    stores = [TokenStore(path) for path in paths if is_store(path)]
    if raw := [path for path in paths if not is_store(path)]:
        stores.append(store_of_files(raw, tokenizer, config))
    return stores
