"""Telling the user what a store holds, and what looks wrong with it."""

from spanbert_fast.data.store import TokenStore
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.data.words import UNITS
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import counted, log, warn

_MANY_UNKNOWN, _TOO_MANY_UNKNOWN = 0.01, 0.2
_HINT = (
    "Choose an encoder or a --tokenizer for this language, such as FacebookAI/xlm-roberta-base; or train a vocabulary "
    "for a new model with `spanbert-fast vocab`; or check --encoding."
)


def log_what_is_in(store: TokenStore, tokenizer: HfTokenizer) -> None:
    manifest = store.manifest
    phrases = f", {counted(manifest.phrases, 'phrase')}" if manifest.phrases else ""
    log(
        f"Store      {store.folder}: {counted(manifest.documents, 'document')}, {counted(manifest.tokens, 'token')}"
        f"{phrases}\n           words are {UNITS.get(manifest.words, manifest.words)} (--words {manifest.words})"
    )
    if (unknown := _unknown_share(store, tokenizer)) > _MANY_UNKNOWN:
        warn(f"{unknown:.1%} of the tokens are unknown ({tokenizer.unk_token}), and teach nothing. {_HINT}")


def require_known_text(store: TokenStore, tokenizer: HfTokenizer, name: str) -> None:
    if (unknown := _unknown_share(store, tokenizer)) > _TOO_MANY_UNKNOWN:
        raise InputError(
            f"{name}: {unknown:.0%} of the tokens are unknown to {tokenizer.name_or_path}, so the model cannot read "
            f"this text. {_HINT}"
        )


def _unknown_share(store: TokenStore, tokenizer: HfTokenizer) -> float:
    return 0 if tokenizer.unk_token_id is None else store.token_counts[tokenizer.unk_token_id] / store.manifest.tokens
