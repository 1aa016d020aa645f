"""Telling the user what a store holds, and what looks wrong with it."""

from spanbert_fast.data.characters import HAN
from spanbert_fast.data.store import TokenStore
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.data.words import UNITS
from spanbert_fast.io.messages import counted, say, warn

_MANY_UNKNOWN, _MUCH_CHINESE = 0.01, 0.2
_COMMONEST_TOKENS = 2000


def say_what_is_in(store: TokenStore, tokenizer: HfTokenizer) -> None:
    manifest, counts = store.manifest, store.token_counts
    phrases = f", {counted(manifest.phrases, 'phrase')}" if manifest.phrases else ""
    say(
        f"Store      {store.folder}: {counted(manifest.documents, 'document')}, {counted(manifest.tokens, 'token')}"
        f"{phrases}\n           words are {UNITS.get(manifest.words, manifest.words)} (--words {manifest.words})"
    )
    unknown = 0 if tokenizer.unk_token_id is None else counts[tokenizer.unk_token_id] / manifest.tokens
    if unknown > _MANY_UNKNOWN:
        warn(
            f"{unknown:.1%} of the tokens are unknown ({tokenizer.unk_token}), and teach nothing. Choose a "
            "--tokenizer for this language, train one with `spanbert-fast vocab`, or check --encoding."
        )
    common = counts.argsort()[-_COMMONEST_TOKENS:].tolist()
    chinese = sum(counts[token] for token in common if HAN.search(tokenizer.backend_tokenizer.decode([token])))
    if manifest.words == "tokenizer" and chinese > _MUCH_CHINESE * counts[common].sum():
        warn(
            "much of this text is Chinese, where each character or token now counts as a word. For spans "
            "of whole words, prepare it with --words jieba, or with --words spaces if it is already segmented."
        )
