"""Loading a tokenizer, and telling one from another."""

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer, BertTokenizer
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from spanbert_fast.data.token_classes import check_maskable
from spanbert_fast.data.tokens import HfTokenizer, continuation_mark, normalised, special_ids, split_words
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.hub import loading
from spanbert_fast.io.messages import warn
from spanbert_fast.io.text_files import open_text

BERT_SPECIALS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_HINT = "Give --tokenizer a hub name, a folder that `save_pretrained` wrote, or a vocab.txt."


def load_tokenizer(
    name: str, hint: str | None = None, revision: str | None = None, *, may_mask: bool = True
) -> HfTokenizer:
    """Unless it `may_mask`, it needs no mask token and no known word boundaries."""
    hint = hint or _HINT
    if vocabulary_file := _bare_vocabulary(Path(name)):
        tokenizer = _from_vocabulary_file(vocabulary_file)
        tokenizer.name_or_path = name
        return tokenizer
    with loading("tokenizer", name, hint):
        load = partial(AutoTokenizer.from_pretrained, name, revision=revision, trust_remote_code=False)
        tokenizer = load()
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"{name}: there is no vocabulary here. {hint}")
        if may_mask or not hasattr(tokenizer, "backend_tokenizer"):
            check_maskable(tokenizer)
        # With no saved settings Transformers lower-cases, which would waste a cased vocabulary.
        if continuation_mark(tokenizer) and lower_cases(tokenizer) and _is_cased(tokenizer.get_vocab()):
            if get_tokenizer_config(name, revision=revision).get("do_lower_case"):
                warn(f"{name} has a cased vocabulary, but its tokenizer_config.json says to lower-case.")
            else:
                tokenizer = load(do_lower_case=False)
    return tokenizer


def _bare_vocabulary(path: Path) -> Path | None:
    if path.is_dir() and not any((path / name).exists() for name in ("tokenizer_config.json", "tokenizer.json")):
        path = path / "vocab.txt"
    return path if path.suffix.lower() in (".txt", ".vocab") and path.is_file() else None


def _from_vocabulary_file(path: Path) -> HfTokenizer:
    """One WordPiece on each line, whose number is its id. The entries show whether case is kept."""
    with open_text(path) as file:
        tokens = file.read().rstrip("\n").split("\n")
    vocabulary = {token.strip(" \t"): number for number, token in enumerate(tokens)}
    if missing := [token for token in BERT_SPECIALS if token not in vocabulary]:
        raise InputError(
            f"{path}: no line holds {', '.join(missing)}. A vocab.txt has one WordPiece on each line, BERT's special "
            "tokens among them. Add those, or give --tokenizer a folder that `save_pretrained` wrote."
        )
    return BertTokenizer(vocab=vocabulary, do_lower_case=not _is_cased(vocabulary))


def lower_cases(tokenizer: HfTokenizer) -> bool:
    return normalised(tokenizer, "A").endswith("a")


def describe(tokenizer: HfTokenizer) -> str:
    return f"{vocabulary_size(tokenizer):,} tokens, {'lower-cased' if lower_cases(tokenizer) else 'case kept'}"


def identify(tokenizer: HfTokenizer) -> dict[str, Any]:
    """What a checkpoint records of it, and compares on resuming."""
    return {
        "size": vocabulary_size(tokenizer),
        "lower_case": lower_cases(tokenizer),
        "fingerprint": fingerprint(tokenizer)[:12],
    }


def vocabulary_size(tokenizer: HfTokenizer) -> int:
    """One more than the highest id. `len` is less where a vocab.txt repeats a token."""
    return max(tokenizer.get_vocab().values()) + 1


def fingerprint(tokenizer: HfTokenizer) -> str:
    """Equal for tokenizers that give the same ids, whatever their names and whichever version saved them."""
    probe = "Paris HÔTEL, e\u0301 ﬁ 東京 3.14 don't\u200b\t"
    content = [sorted(tokenizer.get_vocab().items()), special_ids(tokenizer), split_words(tokenizer, probe)]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _is_cased(vocabulary: dict[str, int]) -> bool:
    words = [token for token in vocabulary if token.isalpha() and token.lower() != token.upper()]
    return sum(word != word.lower() for word in words) > 0.05 * len(words)
