"""Reading documents from files and folders: CoNLL-2012, JSON Lines and, for prediction, plain text."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeGuard

from spanbert_fast.data.paths import files_under
from spanbert_fast.errors import InputError
from spanbert_fast.json_files import JSON_SUFFIXES, json_records
from spanbert_fast.tasks.coref.config import GENRES
from spanbert_fast.tasks.coref.conll import BEGIN, read_conll
from spanbert_fast.tasks.coref.document import Clusters, Document, genre_of
from spanbert_fast.tasks.coref.plain_text import split_text
from spanbert_fast.text_files import content_suffix, open_text

_SHAPE = (
    'A document looks like {"doc_key": "a", "sentences": [["Ann", "ran", "."], ["She", "won", "."]], "clusters": '
    "[[[0, 0], [3, 3]]]}: a mention is its first and last word, counted from 0 through the whole document."
)


@dataclass(frozen=True)
class PlainText:
    encoding: str
    language: str


def read_documents(paths: Sequence[Path], plain: PlainText | None = None, is_response: bool = False) -> list[Document]:
    """With `plain`, the documents are to be predicted on: they may be plain text, and need no clusters."""
    documents: dict[str, Document] = {}
    for file in document_files(paths, plain):
        if not (own := list(_read(file, plain, is_response))):
            raise InputError(f"{file}: it holds no document. Give CoNLL-2012 or JSON Lines.")
        for document in own:
            if not document.header and document.key in documents and file.stem == document.key:
                document = replace(document, key=str(file))  # Files of one name in different folders.
            if (first := documents.setdefault(document.key, document)) is not document:
                raise InputError(
                    f"{document.place}: the name {document.key!r} is also that of {first.place}. Rename one, or "
                    "name fewer files with a pattern such as 'train/**/*gold_conll'."
                )
    return list(documents.values())


def document_files(paths: Sequence[Path], plain: PlainText | None) -> list[Path]:
    return [file for path in paths for file in _files(path, plain)]


def _files(path: Path, plain: PlainText | None) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = list(files_under(path))
    chosen = [file for file in files if content_suffix(file).endswith(("conll", ".jsonl", ".jsonlines", ".ndjson"))]
    if plain and not chosen:  # Beside annotated files, a .txt is their licence.
        chosen = [file for file in files if content_suffix(file) in (".txt", ".text", ".md")]
    if not chosen:
        raise InputError(
            f"{path}: no file in this folder ends in {'.txt, ' * bool(plain)}conll, .jsonl or .jsonlines. "
            "Name other files outright, or with a pattern."
        )
    return chosen


def _read(path: Path, plain: PlainText | None, is_response: bool) -> Iterator[Document]:
    if content_suffix(path) in JSON_SUFFIXES:
        for number, (place, record) in enumerate(json_records(path, _SHAPE), start=1):
            yield _from_json(record, f"{path.name.partition('.')[0]}-{number}", place, plain, is_response)
        return
    remedy = "Name the file's encoding with --encoding." if plain else "Save it as UTF-8."
    with open_text(path, plain.encoding if plain else "utf-8-sig", remedy=remedy) as file:
        text = file.read()
    if plain and not content_suffix(path).endswith("conll") and not BEGIN.match(text.lstrip()):
        yield split_text(text, path.stem, plain.language, str(path))
    else:
        yield from read_conll(io.StringIO(text), path)


def _from_json(
    record: dict[str, Any], unnamed: str, place: str, plain: PlainText | None, is_response: bool
) -> Document:
    key = str(next((record[name] for name in ("doc_key", "id") if record.get(name) not in (None, "")), unnamed))
    genre = record["genre"] if record.get("genre") in GENRES else genre_of(key)
    if plain and "sentences" not in record and isinstance(record.get("text"), str):
        return replace(split_text(record["text"], key, plain.language, place), genre=genre)
    if "subtoken_map" in record:
        raise InputError(
            f"{place}: it has a subtoken_map, so it is in word pieces. Give whole words, or the CoNLL file."
        )
    sentences, speakers = record.get("sentences"), record.get("speakers")
    if not _is_nested(sentences, str):
        raise InputError(f"{place}: the field 'sentences' is missing, or is not a list of lists of words. {_SHAPE}")
    words = sum(map(len, sentences))
    if speakers and not (_is_nested(speakers, object) and sum(map(len, speakers)) == words):
        raise InputError(f"{place}: the field 'speakers' is not a list for each sentence with a name for each word.")
    names = [str(name or "").strip("-_") for own in speakers or () for name in own]
    field = "predicted_clusters" if is_response and "predicted_clusters" in record else "clusters"
    return Document(
        key=key,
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
        if [type(word) for word in mention] != [int, int] or not 0 <= mention[0] <= mention[1] < words:
            raise InputError(f"{subject} has the mention {str(mention)[:40]}, in a document of {words} words. {_SHAPE}")
    return [[(first, last) for first, last in cluster] for cluster in clusters if cluster]


def _is_nested(value: Any, kind: type) -> TypeGuard[list[list[Any]]]:
    return isinstance(value, list) and all(
        isinstance(inner, list) and all(isinstance(item, kind) for item in inner) for inner in value
    )
