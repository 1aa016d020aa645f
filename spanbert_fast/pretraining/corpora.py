"""From the names of a run's data to the corpora that it trains and validates on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from spanbert_fast.data import demo
from spanbert_fast.data.cache import store_of_files, store_of_records, store_of_texts
from spanbert_fast.data.config import TextConfig
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.store import TokenStore, looks_like_store
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import say, warn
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


def warn_of_overlap(data: Sequence[Path], val_data: Sequence[Path]) -> None:
    trained = {path.resolve() for path in data}
    for path in val_data:
        if trained & {path.resolve(), *(() if looks_like_store(path) else path.resolve().parents)}:
            say(f"warning: {path} is also part of --data, so its scores will flatter. Move it, or use --val-share.")
            return


@dataclass(frozen=True)
class Corpora:
    config: PretrainConfig
    """With its sequence length resolved."""
    tokenizer: HfTokenizer

    def training(self) -> tuple[Corpus, Corpus]:
        """The text in the run's sequences, and in those that it begins with, which may be the same."""
        config, (stores, weights) = self.config, self._training_stores()
        options: dict[str, Any] = {
            "seed": config.seed, "weights": weights, "is_masked": config.mlm, "has_questions": config.span_selection
        }  # fmt: skip
        corpus = self._corpus(stores, _shown(config.data), **options)
        if not config.short_seq_len or 2 * config.short_seq_len > corpus.sequence_length:
            return corpus, corpus
        short = replace(self, config=replace(config, seq_len=config.short_seq_len))
        return corpus, short._corpus(stores, _shown(config.data), **options)

    def validation(self, training_stores: Sequence[TokenStore] = ()) -> list[Corpus]:
        """The text masked, and the text with questions, as far as the run has those objectives.

        They are apart, so that a loss means the same with and without the other objective.
        """
        config, options = self.config, {}
        if config.val_data:
            stores, name = self._stores(config.val_data), _shown(config.val_data)
        elif config.val_share:
            stores, name = (
                list(training_stores or self._training_stores()[0]),
                f"the held-out part of {_shown(config.data)}",
            )
            options = {"part": "held-out"}
        else:
            return []
        return [
            self._corpus(stores, name, seed=VALIDATION_SEED, is_masked=masks, has_questions=not masks, **options)
            for masks in [True] * config.mlm + [False] * config.span_selection
        ]

    def _training_stores(self) -> tuple[list[TokenStore], list[float] | None]:
        config = self.config
        if not config.data:
            if config.data_weights:
                raise InputError("--data-weights has nothing to weigh. Name the corpora with --data.")
            return [store_of_texts(demo.NAME, demo.demo_texts(), self.tokenizer)], None
        if config.data_weights is None:
            return self._stores(config.data), None
        stores, weights = [], []
        for name, weight in zip(config.data, config.data_weights, strict=True):
            matched = self._stores([name])  # The stores that one pattern matches share its weight by size.
            tokens = sum(store.manifest.tokens for store in matched)
            stores += matched
            weights += [weight * store.manifest.tokens / tokens for store in matched]
        return stores, weights

    def _stores(self, names: Names) -> list[TokenStore]:
        """The prepared stores among the names, each once, then one store of all the raw files, then the records'."""
        paths = corpus_paths(names)
        prepared = {path.resolve(): path for path in paths if looks_like_store(path)}
        stores = [TokenStore(path) for path in prepared.values()]
        for store, (field, kept) in product(stores, {"words": "words", "phrase_field": "phrases"}.items()):
            asked, found = getattr(self.config, field), getattr(store.manifest, field)
            if found and asked not in (found, getattr(TextConfig, field)):
                warn(f"{store.folder} was prepared with {flag(field)} {found}, and keeps those {kept}.")
        if raw := [path for path in paths if not looks_like_store(path)]:
            stores.append(store_of_files(raw, self.tokenizer, self.config))
        stores += [store_of_records(name, self.tokenizer, self.config) for name in names if isinstance(name, Records)]
        return stores

    def _corpus(self, stores: Sequence[TokenStore], name: str, *, is_masked: bool, **options: Any) -> Corpus:
        config = self.config
        assert config.seq_len
        if is_masked and config.masking == "phrases" and not any(store.manifest.phrases for store in stores):
            raise InputError(
                f"--masking phrases: {name} has none. Give its JSON Lines or Parquet rows a field such as "
                f'"{config.phrase_field}": [[0, 13]] with character spans, or name another with --phrase-field.'
            )
        return Corpus(
            stores, self.tokenizer, config.seq_len, masking=config, held_share=config.val_share, has_pairs=config.nsp,
            selects_boundaries=config.sbo and is_masked, is_masked=is_masked, name=name, **options,
        )  # fmt: skip


def _shown(names: Names | None) -> str:
    return " ".join(map(str, names or [demo.NAME]))
