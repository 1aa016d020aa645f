"""From the texts of a task to tokens."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models

from spanbert_fast.data.passages import parts_of
from spanbert_fast.data.tokens import HfTokenizer, special_ids
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.text_files import without_surrogates

_TEXTS_AT_ONCE, _CHARACTERS_AT_ONCE = 1024, 1 << 17
_CHARACTERS_FOR_A_TOKEN = 8  # Ample for most text.
_TOKENS_IN_A_WORD = 100  # WordPiece gives up on a longer one.


def plain_encoder(tokenizer: HfTokenizer) -> Tokenizer:
    """A copy of the back end that neither pads nor truncates, and reads "[MASK]" in a text as text."""
    return _plain(tokenizer.backend_tokenizer, _special_tokens(tokenizer))


def _special_tokens(tokenizer: HfTokenizer) -> list[str]:
    return list(tokenizer.convert_ids_to_tokens(special_ids(tokenizer)))


def _plain(backend: Tokenizer, special_tokens: Sequence[str]) -> Tokenizer:
    saved = backend.to_str()
    if isinstance(backend.model, models.Unigram):
        # This model would find "<s>" among its own tokens. With a space in them, they are in no word.
        for token in special_tokens:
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


@dataclass(frozen=True)
class Template:
    """The special tokens around one text, and around and between two."""

    before: list[int]
    between: list[int]
    after: list[int]
    second_type_from: int | None
    """Where the tokens of type 1 begin, counted from the first text's end. None if all are of type 0."""

    @classmethod
    def of_bert(cls, tokenizer: HfTokenizer) -> Self:
        if None in (tokenizer.cls_token_id, tokenizer.sep_token_id):
            raise InputError(
                f"{tokenizer.name_or_path}: the tokenizer puts no special tokens around a pair of texts, and has no "
                "cls_token and sep_token to put there. Add those with `add_special_tokens`, and save it."
            )
        return cls([tokenizer.cls_token_id], [tokenizer.sep_token_id], [tokenizer.sep_token_id], 1)

    @classmethod
    def of(cls, tokenizer: HfTokenizer) -> Self:
        """Read off what the tokenizer gives a model for a pair. One that adds nothing around it is given BERT's."""
        pair = tokenizer("a", "a", verbose=False)
        ids, origins = pair["input_ids"], pair.sequence_ids()
        if origins[0] is not None or origins[-1] is not None or not {0, 1} <= set(origins):
            return cls.of_bert(tokenizer)
        first_end, second_end = (len(origins) - origins[::-1].index(text) for text in (0, 1))
        types = pair.get("token_type_ids", [])
        second_type_from = types.index(1) - first_end if 1 in types else None
        return cls(ids[: origins.index(0)], ids[first_end : origins.index(1)], ids[second_end:], second_type_from)

    def room(self, seq_len: int, texts: int) -> int:
        """The tokens that a sequence has left for one text, or for two."""
        return seq_len - len(self.before) - len(self.after) - (len(self.between) if texts == 2 else 0)

    def second_start(self, first_length: int) -> int:
        """The place of a pair's first token of type 1. It is past any sequence's end if there is none."""
        return sys.maxsize if self.second_type_from is None else len(self.before) + first_length + self.second_type_from


class TextEncoder:
    """Adds no special token, and reads none out of a text. `template` says which a sequence needs."""

    def __init__(self, tokenizer: HfTokenizer, follows_tokenizer: bool = True) -> None:
        self._special_tokens, self.follows_tokenizer = _special_tokens(tokenizer), follows_tokenizer
        self._encoder = _plain(tokenizer.backend_tokenizer, self._special_tokens)
        self.template = Template.of(tokenizer) if follows_tokenizer else Template.of_bert(tokenizer)
        self.unknown = np.array([tokenizer.unk_token_id or 0], np.int32)

    def settings(self) -> dict[str, Any]:
        """What only Transformers can tell of a tokenizer, as plain values. An export stores them."""
        return {
            "follows_tokenizer": self.follows_tokenizer,
            "template": asdict(self.template),
            "unknown_id": int(self.unknown[0]),
            "special_tokens": self._special_tokens,
        }

    @classmethod
    def restored(cls, backend: Tokenizer, settings: Mapping[str, Any]) -> Self:
        """From those, with no need of Transformers."""
        self = cls.__new__(cls)
        self._special_tokens, self.follows_tokenizer = settings["special_tokens"], settings["follows_tokenizer"]
        self._encoder, self.template = _plain(backend, self._special_tokens), Template(**settings["template"])
        self.unknown = np.array([settings["unknown_id"]], np.int32)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._encoder.encode_special_tokens = True  # A tokenizer is pickled without this.

    def ids(self, texts: Sequence[str], most: int | None = None) -> list[NDArray[np.int32]]:
        """With `most`, only so many of each text's first tokens are wanted, though some more may come."""
        if most is None:
            return [ids for ids, _ in self._encoded(texts, False)]
        length = _CHARACTERS_FOR_A_TOKEN * (most + _TOKENS_IN_A_WORD)
        found = self.ids([text[:length] for text in texts])
        for number, text in enumerate(texts):
            if len(text) > length and len(found[number]) < most + _TOKENS_IN_A_WORD:  # The last word may be cut.
                [found[number]] = self.ids([text], 2 * (most + _TOKENS_IN_A_WORD))
        return found

    def ids_and_offsets(self, texts: Sequence[str]) -> list[tuple[NDArray[np.int32], NDArray[np.int32]]]:
        return list(self._encoded(texts, True))

    @property
    def splits_at_punctuation(self) -> bool:
        """SentencePiece's words end only at spaces."""
        return not isinstance(self._encoder.model, models.Unigram)

    def go_on(self, ids: NDArray[np.int32]) -> NDArray[np.bool_]:
        """Whether each token is marked as the rest of a word, as WordPiece's are with ##."""
        prefix = getattr(self._encoder.model, "continuing_subword_prefix", None) or ()
        return np.array(
            [str(self._encoder.id_to_token(number)).startswith(prefix) for number in ids.tolist()], np.bool_
        )

    def spellings(self, ids: NDArray[np.int32]) -> list[str]:
        """Each token's text, with no case and no mark of a word's start."""
        return [text.strip().casefold() for text in self._encoder.decode_batch(ids[:, None].tolist())]

    def _encoded(self, texts: Sequence[str], with_offsets: bool) -> Iterator[tuple[NDArray[np.int32], Any]]:
        """The tokenizer takes hundreds of bytes for each token, so it gets a bounded amount of text at a time."""
        encode = self._encoder.encode_batch if with_offsets else self._encoder.encode_batch_fast
        ids, offsets = [], []
        for batch in _batches(texts):
            encodings = encode([without_surrogates(part) for part, _, _ in batch], add_special_tokens=False)
            for (_, start, is_last), encoding in zip(batch, encodings, strict=True):
                ids.append(np.array(encoding.ids, np.int32))
                if with_offsets:
                    offsets.append(np.array(encoding.offsets, np.int32).reshape(-1, 2) + start)
                if is_last:
                    yield np.concatenate(ids), np.concatenate(offsets) if with_offsets else None
                    ids, offsets = [], []


def _batches(texts: Sequence[str]) -> Iterator[list[tuple[str, int, bool]]]:
    """Of the texts' parts, each with its start in its text and whether it is the last."""
    batch, size = [], 0
    for text in texts:
        for start, end in parts_of(text):
            batch.append((text[start:end], start, end == len(text)))
            size += end - start
            if size >= _CHARACTERS_AT_ONCE or len(batch) >= _TEXTS_AT_ONCE:
                yield batch
                batch, size = [], 0
    yield batch
