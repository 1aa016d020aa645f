"""From the names of a run's data to the corpora that it trains and validates on."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from spanbert_fast.data import demo
from spanbert_fast.data.cache import store_of_files, store_of_records, store_of_texts
from spanbert_fast.data.config import TextConfig
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.held_out import HeldOut
from spanbert_fast.data.store import TokenStore, looks_like_store
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.formats.folders import find_files
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import counted, log, suppressed
from spanbert_fast.io.settings import flag
from spanbert_fast.io.sources import Names, Records, paths_among, sources_of
from spanbert_fast.io.text_files import STANDARD_INPUT
from spanbert_fast.pretraining.config import PretrainConfig

VALIDATION_SEED = 0  # Not the run's, so that any two runs are scored on the same masks.


def corpus_paths(names: Names | None) -> list[Path]:
    paths = paths_among(sources_of(names or ()))
    for path in paths:
        if path == STANDARD_INPUT or not (path.is_file() or path.is_dir()):
            raise InputError(
                f"{path}: a pipe can be read only once, so ranks could not share it nor a run resume. Make a store of "
                "it first with `spanbert-fast prepare - --out store`."
            )
    return paths


def is_scored_on_training_text(config: PretrainConfig) -> bool:
    """Whether --val-data is all of --data, so that nothing would be left to train on without it."""
    data = _files(corpus_paths(config.data)) if config.val_data else {}
    return bool(data) and data.keys() <= _files(corpus_paths(config.val_data)).keys()


def _files(paths: Sequence[Path]) -> dict[Path, Path]:
    """With folders opened, but for stores; by their real paths."""
    with suppressed():
        files = (file for path in paths for file in ([path] if looks_like_store(path) else find_files([path])))
        return {file.resolve(): file for file in files}


def _training_paths(names: Names, config: PretrainConfig) -> list[Path]:
    """Without the files of --val-data."""
    paths = corpus_paths(names)
    if not config.val_data or is_scored_on_training_text(config):
        return paths
    files, held = _files(paths), _files(corpus_paths(config.val_data))
    if not (common := files.keys() & held.keys()):
        return paths
    if common == files.keys():
        raise InputError(f"{shown(names)} is in --val-data too, so it has nothing to weigh. Take it out of one.")
    log(f"{counted(len(common), 'file')} of --data, such as {files[min(common)]}, left out for being in --val-data")
    return [file for real, file in files.items() if real not in common]


class Stores(NamedTuple):
    stores: list[TokenStore]
    weights: list[float] | None = None


def training_stores(config: PretrainConfig, tokenizer: HfTokenizer) -> Stores:
    if not config.data:
        if config.data_weights:
            raise InputError("--data-weights has nothing to weigh. Name the corpora with --data.")
        return Stores([store_of_texts(demo.NAME, demo.demo_texts(), tokenizer)])
    if config.data_weights is None:
        return Stores(_stores(config.data, _training_paths(config.data, config), config, tokenizer))
    stores, weights = [], []
    for name, weight in zip(config.data, config.data_weights, strict=True):
        # The stores that one pattern matches share its weight by size.
        matched = _stores([name], _training_paths([name], config), config, tokenizer)
        tokens = sum(store.manifest.tokens for store in matched)
        stores += matched
        weights += [weight * store.manifest.tokens / tokens for store in matched]
    return Stores(stores, weights)


def training_corpora(config: PretrainConfig, tokenizer: HfTokenizer, text: Stores) -> tuple[Corpus, Corpus]:
    """The text in the run's sequences, and in those that it begins with, which may be the same."""
    assert config.seq_len
    in_sequences_of = partial(
        _corpus, config, tokenizer, text.stores, shown(config.data), seed=config.seed, weights=text.weights,
        held_out=_held_out(config), is_masked=config.mlm, has_questions=config.span_selection,
        question_share=config.question_share,
    )  # fmt: skip
    corpus = in_sequences_of(config.seq_len)
    if not config.short_seq_len or 2 * config.short_seq_len > config.seq_len:
        return corpus, corpus
    return corpus, in_sequences_of(config.short_seq_len)


def validation_corpora(config: PretrainConfig, tokenizer: HfTokenizer, text: Stores | None = None) -> list[Corpus]:
    """The text masked, and the text with questions, as far as the run has those objectives.

    They are apart, so that a loss means the same with and without the other objective.
    """
    options: dict[str, Any] = {"seed": VALIDATION_SEED}
    if config.val_data:
        stores, name = (
            _stores(config.val_data, corpus_paths(config.val_data), config, tokenizer),
            shown(config.val_data),
        )
    elif config.val_share:
        stores, name = (text or training_stores(config, tokenizer)).stores, f"the held-out part of {shown(config.data)}"
        options |= {"held_out": _held_out(config), "part": "held-out"}
    else:
        return []
    assert config.seq_len
    return [
        _corpus(config, tokenizer, stores, name, config.seq_len, is_masked=masks, has_questions=not masks, **options)
        for masks in [True] * config.mlm + [False] * config.span_selection
    ]


def refuse_ignored_flags(config: PretrainConfig) -> None:
    """A store holds the documents and the words that `prepare` gave it."""
    names = [*(config.data or ()), *(config.val_data or ())]
    paths = corpus_paths(names)
    stores = [TokenStore(path) for path in paths if looks_like_store(path)]
    for store, field in product(stores, ("words", "phrase_field")):
        asked, found = getattr(config, field), getattr(store.manifest, field)
        if found and asked not in (found, getattr(TextConfig, field)):
            raise InputError(
                f"{store.folder} was prepared with {flag(field)} {found}, so {flag(field)} {asked} cannot apply to it. "
                "Leave the flag out, or give it to `spanbert-fast prepare`."
            )
    if stores and len(stores) == len(paths) and config.documents != TextConfig.documents:
        raise InputError(
            f"{stores[0].folder} is already split into documents, so --documents {config.documents} cannot apply to "
            "it. Leave the flag out, or give it to `spanbert-fast prepare`."
        )


def shown(names: Names | None) -> str:
    return " ".join(map(str, names or [demo.NAME]))


def _held_out(config: PretrainConfig) -> HeldOut | None:
    assert config.seq_len
    return HeldOut(config.val_share, config.val_split, config.seq_len) if config.val_share else None


def _stores(names: Names, paths: Sequence[Path], config: PretrainConfig, tokenizer: HfTokenizer) -> list[TokenStore]:
    """The prepared stores, each once, then one store of all the raw files, then those of the names' records."""
    prepared = {path.resolve(): path for path in paths if looks_like_store(path)}
    stores = [TokenStore(path) for path in prepared.values()]
    if raw := [path for path in paths if not looks_like_store(path)]:
        stores.append(store_of_files(raw, tokenizer, config))
    return stores + [store_of_records(name, tokenizer, config) for name in names if isinstance(name, Records)]


def _corpus(
    config: PretrainConfig, tokenizer: HfTokenizer, stores: Sequence[TokenStore], name: str, length: int, *,
    is_masked: bool, **options: Any,
) -> Corpus:  # fmt: skip
    if is_masked and config.masking == "phrases" and not any(store.manifest.phrases for store in stores):
        raise InputError(
            f"--masking phrases: {name} has none. Give its JSON Lines or Parquet rows a field such as "
            f'"{config.phrase_field}": [[0, 13]] with character spans, or name another with --phrase-field.'
        )
    return Corpus(
        stores, tokenizer, length, masking=config, has_pairs=config.nsp, selects_boundaries=config.sbo and is_masked,
        is_masked=is_masked, name=name, **options,
    )  # fmt: skip
