"""Loading a tokenizer, and telling one from another."""

import hashlib
import json
from pathlib import Path

from tokenizers import Tokenizer, models
from transformers import AutoTokenizer, BertTokenizer
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from spanbert_fast.console import say
from spanbert_fast.data.pieces import (
    HfTokenizer,
    check_maskable,
    continuation_mark,
    normalised,
    special_ids,
    split_words,
)
from spanbert_fast.errors import InputError
from spanbert_fast.hub import loading
from spanbert_fast.text_files import open_text

BERT_SPECIALS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_REMEDY = "Give --tokenizer a hub name, a folder that `save_pretrained` wrote, or a vocab.txt."


def load_tokenizer(name: str, remedy: str | None = None) -> HfTokenizer:
    remedy = remedy or _REMEDY
    if vocabulary_file := _bare_vocabulary(Path(name)):
        tokenizer = _from_vocabulary_file(vocabulary_file)
        tokenizer.name_or_path = name
        return tokenizer
    with loading("tokenizer", name, remedy):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"{name}: there is no vocabulary here. {remedy}")
        check_maskable(tokenizer)
        # With no saved settings Transformers lower-cases, which would waste a cased vocabulary.
        if continuation_mark(tokenizer) and lower_cases(tokenizer) and _is_cased(tokenizer.get_vocab()):
            if get_tokenizer_config(name).get("do_lower_case"):
                say(f"warning: {name} has a cased vocabulary, but its tokenizer_config.json says to lower-case.")
            else:
                tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, do_lower_case=False)
    return tokenizer


def _bare_vocabulary(path: Path) -> Path | None:
    if path.is_dir() and not any((path / name).exists() for name in ("tokenizer_config.json", "tokenizer.json")):
        path = path / "vocab.txt"
    return path if path.suffix.lower() in (".txt", ".vocab") and path.is_file() else None


def _from_vocabulary_file(path: Path) -> HfTokenizer:
    """One WordPiece on each line, whose number is its id. The pieces show whether case is kept."""
    with open_text(path) as file:
        pieces = file.read().rstrip("\n").split("\n")
    vocabulary = {piece.strip(" \t"): number for number, piece in enumerate(pieces)}
    if missing := [token for token in BERT_SPECIALS if token not in vocabulary]:
        raise InputError(
            f"{path}: no line holds {', '.join(missing)}. A vocab.txt has one WordPiece on each line, BERT's special "
            "tokens among them. Add those, or give --tokenizer a folder that `save_pretrained` wrote."
        )
    return BertTokenizer(vocab=vocabulary, do_lower_case=not _is_cased(vocabulary))


def lower_cases(tokenizer: HfTokenizer) -> bool:
    return normalised(tokenizer, "A").endswith("a")


def describe(tokenizer: HfTokenizer) -> str:
    return f"{vocabulary_size(tokenizer):,} pieces, {'lower-cased' if lower_cases(tokenizer) else 'case kept'}"


def identify(tokenizer: HfTokenizer) -> str:
    """What a checkpoint records of it, and compares on resuming."""
    return f"{describe(tokenizer)} ({fingerprint(tokenizer)[:12]})"


def vocabulary_size(tokenizer: HfTokenizer) -> int:
    """One more than the highest id. `len` is less where a vocab.txt repeats a piece."""
    return max(tokenizer.get_vocab().values()) + 1


def fingerprint(tokenizer: HfTokenizer) -> str:
    """Equal for tokenizers that give the same ids, whatever their names and whichever version saved them."""
    probe = "Paris HÔTEL, e\u0301 ﬁ 東京 3.14 don't\u200b\t"
    content = [sorted(tokenizer.get_vocab().items()), special_ids(tokenizer), split_words(tokenizer, probe)]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def plain_encoder(tokenizer: HfTokenizer) -> Tokenizer:
    """A copy of the back end that neither pads nor truncates, and reads "[MASK]" in a text as text."""
    saved = tokenizer.backend_tokenizer.to_str()
    if isinstance(tokenizer.backend_tokenizer.model, models.Unigram):
        # This model would find "<s>" among its own pieces. With a space in them, they are in no word.
        for token in tokenizer.convert_ids_to_tokens(special_ids(tokenizer)):
            spelled = json.dumps(token, ensure_ascii=False)
            saved = saved.replace(f"[{spelled},", f'[" {spelled[1:]},').replace(
                f'"content":{spelled}', f'"content":" {spelled[1:]}'
            )
    encoder = Tokenizer.from_str(saved)
    encoder.no_padding()
    encoder.no_truncation()
    encoder.encode_special_tokens = True
    if getattr(encoder.model, "dropout", None):  # It would make the ids random.
        encoder.model.dropout = None
    return encoder


def _is_cased(vocabulary: dict[str, int]) -> bool:
    words = [piece for piece in vocabulary if piece.isalpha() and piece.lower() != piece.upper()]
    return sum(word != word.lower() for word in words) > 0.05 * len(words)
