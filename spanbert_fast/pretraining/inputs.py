"""From a run's flags to its tokenizer, its model's config and its corpus."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from transformers import BertConfig

from spanbert_fast.console import say
from spanbert_fast.data import demo
from spanbert_fast.data.cache import store_of_files, store_of_texts
from spanbert_fast.data.config import DEFAULT_TOKENIZER, TextConfig
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.paths import expand
from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.data.store import TokenStore, looks_like_store
from spanbert_fast.data.tokenizer import load_tokenizer, vocabulary_size
from spanbert_fast.errors import InputError
from spanbert_fast.model.sizes import SIZES, size_settings
from spanbert_fast.pretraining.config import PretrainConfig
from spanbert_fast.settings import flag
from spanbert_fast.text_files import STANDARD_INPUT
from spanbert_fast.training.starting_model import open_trained, set_dropout

VALIDATION_SEED = 0  # Not the run's, so that any two runs are scored on the same masks.


def is_from_scratch(config: PretrainConfig) -> bool:
    return config.model in SIZES


def open_model(config: PretrainConfig, resumed: Path | None = None, *, trains: bool) -> tuple[BertConfig, HfTokenizer]:
    """A run that resumes from a checkpoint does not need the model that it started from."""
    if resumed or not is_from_scratch(config):
        bert, tokenizer = open_trained(resumed.absolute() if resumed else config.model, config.tokenizer, trains=trains)
    else:
        tokenizer = _tokenizer_for_new_model(config)
        size = size_settings(str(config.model))
        bert = BertConfig(vocab_size=vocabulary_size(tokenizer), pad_token_id=tokenizer.pad_token_id, **size)
        tokenizer.model_max_length = bert.max_position_embeddings
    if config.nsp and bert.type_vocab_size < 2:
        raise InputError(f"--nsp needs two token types, and the model {config.model} has one. Use another model.")
    set_dropout(bert, config.dropout)
    return bert, tokenizer


def _tokenizer_for_new_model(config: PretrainConfig) -> HfTokenizer:
    if config.tokenizer is not None:
        return load_tokenizer(str(config.tokenizer))
    if not config.data:
        return demo.demo_tokenizer()
    store = next(filter(looks_like_store, corpus_paths(config.data)), None)
    return TokenStore(store).load_tokenizer() if store else load_tokenizer(DEFAULT_TOKENIZER)


def corpus_paths(names: Sequence[str | Path]) -> list[Path]:
    paths = [path for name in names for path in expand(name)]
    for path in paths:
        if path == STANDARD_INPUT or not (path.is_file() or path.is_dir()):
            raise InputError(
                f"{path}: a pipe can be read only once, so ranks could not share it nor a run resume. Make a store of "
                "it first with `spanbert-fast prepare - --out store`."
            )
    return paths


def warn_of_overlap(data: Sequence[Path], val_data: Sequence[Path]) -> None:
    trained = {path.resolve() for path in data}
    for path in val_data:
        if trained & {path.resolve(), *(() if looks_like_store(path) else path.resolve().parents)}:
            say(f"warning: {path} is also part of --data, so its scores will flatter. Move it, or use --val-share.")
            return


def open_stores(names: Sequence[str | Path], tokenizer: HfTokenizer, config: TextConfig) -> list[TokenStore]:
    """The prepared stores among the names, each once, and then one store of all the raw files."""
    paths = corpus_paths(names)
    stores = [TokenStore(path) for path in {path.resolve(): path for path in paths if looks_like_store(path)}.values()]
    for store, (field, kept) in product(stores, {"words": "words", "phrase_field": "phrases"}.items()):
        asked, prepared = getattr(config, field), getattr(store.manifest, field)
        if prepared and asked not in (prepared, getattr(TextConfig, field)):
            say(f"warning: {store.folder} was prepared with {flag(field)} {prepared}, and keeps those {kept}.")
    if raw := [path for path in paths if not looks_like_store(path)]:
        stores.append(store_of_files(raw, tokenizer, config))
    return stores


def open_corpora(config: PretrainConfig, tokenizer: HfTokenizer, row_length: int) -> tuple[Corpus, Corpus | None]:
    """The one to train on, and the one to validate on."""
    stores, weights = _training_stores(config, tokenizer)
    training = _corpus(config, tokenizer, row_length, stores, _shown(config.data), seed=config.seed, weights=weights)
    return training, open_validation(config, tokenizer, row_length, stores)


def open_validation(
    config: PretrainConfig, tokenizer: HfTokenizer, row_length: int, training: Sequence[TokenStore] = ()
) -> Corpus | None:
    corpus = partial(_corpus, config, tokenizer, row_length, seed=VALIDATION_SEED)
    if config.val_data:
        return corpus(open_stores(config.val_data, tokenizer, config), _shown(config.val_data))
    if not config.val_share:
        return None
    stores = training or _training_stores(config, tokenizer)[0]
    return corpus(stores, f"the held-out part of {_shown(config.data)}", part="held-out")


def _shown(names: Sequence[str | Path] | None) -> str:
    return " ".join(map(str, names or [demo.NAME]))


def _corpus(
    config: PretrainConfig, tokenizer: HfTokenizer, row_length: int, stores: Sequence[TokenStore], name: str,
    **options: Any,
) -> Corpus:  # fmt: skip
    if config.masking == "phrases" and not any(store.manifest.phrases for store in stores):
        raise InputError(
            f"--masking phrases: {name} has none. Give its JSON Lines or Parquet rows a field such as "
            f'"{config.phrase_field}": [[0, 13]] with character spans, or name another with --phrase-field.'
        )
    return Corpus(
        stores, tokenizer, row_length, masking=config, held_share=config.val_share, has_pairs=config.nsp,
        reads_boundaries=config.sbo, name=name, **options,
    )  # fmt: skip


def _training_stores(config: PretrainConfig, tokenizer: HfTokenizer) -> tuple[list[TokenStore], list[float] | None]:
    if not config.data:
        if config.data_weights:
            raise InputError("--data-weights has nothing to weigh. Name the corpora with --data.")
        return [store_of_texts(demo.NAME, demo.demo_texts(), tokenizer)], None
    if config.data_weights is None:
        return open_stores(config.data, tokenizer, config), None
    stores, weights = [], []
    for name, weight in zip(config.data, config.data_weights, strict=True):
        # The stores that one pattern matches share its weight by size.
        stores += (matched := open_stores([name], tokenizer, config))
        tokens = sum(store.manifest.tokens for store in matched)
        weights += [weight * store.manifest.tokens / tokens for store in matched]
    return stores, weights
