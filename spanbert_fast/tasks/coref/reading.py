"""Reading documents from files and folders: CoNLL-2012, JSON Lines and, for prediction, plain text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeGuard

from spanbert_fast.console import Tally
from spanbert_fast.data.offsets import whole_number
from spanbert_fast.data.paths import files_under, say_passed_over
from spanbert_fast.errors import InputError
from spanbert_fast.json_files import has_records, json_records, only_fields, text_unless_parquet
from spanbert_fast.parquet_files import PARQUET
from spanbert_fast.tasks.coref.conll import BEGIN, read_conll
from spanbert_fast.tasks.coref.document import Clusters, Document, genre_of
from spanbert_fast.tasks.coref.plain_text import split_text
from spanbert_fast.tasks.word_pieces import require_whole_words
from spanbert_fast.text_files import content_suffix, is_compressed, lines_of, require_prose

_SHAPE = (
    'A document looks like {"doc_key": "a", "sentences": [["Ann", "ran", "."], ["She", "won", "."]], "clusters": '
    "[[[0, 0], [3, 3]]]}: a mention is its first and last word, counted from 0 through the whole document."
)
_ENCODING_REMEDY = "Name the file's encoding with --encoding."


@dataclass(frozen=True)
class PlainText:
    encoding: str
    language: str


def read_documents(paths: Sequence[Path], plain: PlainText | None = None, is_response: bool = False) -> list[Document]:
    """With `plain`, the documents are to be predicted on: they may be plain text, and need no clusters."""
    documents: dict[str, Document] = {}
    files = document_files(paths, plain)
    for file, name in zip(files, _names(files), strict=True):
        if not (own := list(_read(file, name, plain, is_response))):
            raise InputError(f"{file}: it holds no document. Give CoNLL-2012 or JSON Lines.")
        for document in own:
            if (first := documents.setdefault(document.key, document)) is not document:
                pattern = ", or name fewer files with a pattern such as 'train/**/*gold_conll'" * (first not in own)
                raise InputError(
                    f"{document.place}: the name {document.key!r} is also that of {first.place}. Rename one{pattern}."
                )
    with Tally("document") as faults:
        for document in documents.values():
            if document.text is None:
                require_whole_words(document.sentences, document.place, faults)
    return list(documents.values())


def _names(files: Sequence[Path]) -> list[str]:
    """For nameless documents: each file's name, with as many of its folders as tell it from the others."""
    paths = [file.absolute().with_suffix("") if is_compressed(file) else file.absolute() for file in files]
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        if len(set(names := ["/".join(path.with_suffix("").parts[-depth:]) for path in paths])) == len(paths):
            break
    return names


def document_files(paths: Sequence[Path], plain: PlainText | None) -> list[Path]:
    return list(dict.fromkeys(file for path in paths for file in _files(path, plain)))


def _files(path: Path, plain: PlainText | None) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = list(files_under(path))
    # Beside annotated files, a .txt is usually their licence, and Parquet a copy of them.
    kinds = [("conll", ".jsonl", ".jsonlines", ".ndjson"), *[(".txt", ".text", ".md")] * bool(plain), PARQUET]
    choices = ([file for file in found if content_suffix(file).endswith(kind) and file.is_file()] for kind in kinds)
    chosen = next(filter(None, choices), [])
    if not chosen:
        raise InputError(
            f"{path}: no file in this folder ends in {'.txt, ' * bool(plain)}conll, .jsonl, .jsonlines or .parquet. "
            "Name other files outright, or with a pattern."
        )
    say_passed_over(sorted(set(found) - set(chosen)), "A pattern such as '*.txt' reads those.")
    return chosen


def _read(path: Path, name: str, plain: PlainText | None, is_response: bool) -> Iterator[Document]:
    if content_suffix(path) == ".conllu":
        raise InputError(f"{path}: CoNLL-U is not read. Convert it to CoNLL-2012 or JSON Lines. {_SHAPE}")
    formats = f"Give {'plain text, ' * bool(plain)}CoNLL-2012, JSON Lines or Parquet."
    text = text_unless_parquet(path, formats, *([plain.encoding, _ENCODING_REMEDY] if plain else []))
    if "\0" in text:
        raise InputError(
            f"{path}: it holds NUL characters, so it is UTF-16 or is not text. "
            f"{_ENCODING_REMEDY if plain else 'Save it as UTF-8.'}"
        )
    if has_records(path, text):
        for number, (place, record) in enumerate(json_records(path, _SHAPE, text), start=1):
            yield _from_json(record, f"{name}-{number}", place, plain, is_response)
    elif plain and not content_suffix(path).endswith("conll") and not BEGIN.search(text, endpos=10_000):
        require_prose(path, text, formats)
        yield split_text(text, name, plain.language, str(path))
    else:
        yield from read_conll(lines_of(text), path, name)


def _from_json(
    record: dict[str, Any], unnamed: str, place: str, plain: PlainText | None, is_response: bool
) -> Document:
    key = str(next((record[name] for name in ("doc_key", "id") if record.get(name) not in (None, "")), unnamed))
    genre = genre_of(str(record.get("genre")).lower()) or genre_of(key)
    if plain and "sentences" not in record and isinstance(record.get("text"), str):
        return replace(split_text(record["text"], key, plain.language, place), genre=genre)
    if "subtoken_map" in record:
        raise InputError(
            f"{place}: it has a subtoken_map, so it is in word pieces. Give whole words, or the CoNLL file."
        )
    if "sentences" not in record:
        raise InputError(f"{place}: this {only_fields(record)}, and no 'sentences'; that layout is not read. {_SHAPE}")
    sentences, speakers = record.get("sentences"), record.get("speakers")
    if not _is_nested(sentences, str):
        raise InputError(f"{place}: the field 'sentences' is not a list of lists of words. {_SHAPE}")
    words = sum(map(len, sentences))
    if speakers and not (_is_nested(speakers, object) and sum(map(len, speakers)) == words):
        raise InputError(f"{place}: the field 'speakers' is not a list for each sentence with a name for each word.")
    names = [str(name or "").strip("-_") for own in speakers or () for name in own]
    field = "predicted_clusters" if is_response and "predicted_clusters" in record else "clusters"
    return Document(
        key=key,
        is_named=key != unnamed,
        sentences=[sentence for sentence in sentences if sentence],
        clusters=None if plain else _clusters(record.get(field), words, f"{place}: the field {field!r}"),
        speakers=names if any(names) else None,
        genre=genre,
        place=place,
    )


def _clusters(clusters: Any, words: int, subject: str) -> Clusters:
    if not _is_nested(clusters, list):
        raise InputError(f"{subject} is missing, or is not a list of lists of mentions. {_SHAPE}")
    for mention in (mention for cluster in clusters for mention in cluster):
        if len(mention) != 2 or None in map(whole_number, mention) or not 0 <= mention[0] <= mention[1] < words:
            raise InputError(f"{subject} has the mention {str(mention)[:40]}, in a document of {words} words. {_SHAPE}")
    return [[(int(first), int(last)) for first, last in cluster] for cluster in clusters if cluster]


def _is_nested(value: Any, kind: type) -> TypeGuard[list[list[Any]]]:
    return isinstance(value, list) and all(
        isinstance(inner, list) and all(isinstance(item, kind) for item in inner) for inner in value
    )
