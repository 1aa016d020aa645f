"""Reading documents from files and folders: CoNLL-2012, CoNLL-U, JSON Lines and, for prediction, plain text."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeGuard

from spanbert_fast.documents.document import Document, Origin, WordClusters
from spanbert_fast.documents.names import as_name
from spanbert_fast.documents.offsets import whole_number
from spanbert_fast.documents.splitting import offsets_in, sentences_of, split_text
from spanbert_fast.documents.words import check_whole_words, from_words, genre_of, mentions_in
from spanbert_fast.formats import conllu, draft
from spanbert_fast.formats.building import built, convention_of
from spanbert_fast.formats.conll import BEGIN, read_conll
from spanbert_fast.formats.draft import Draft
from spanbert_fast.formats.folders import files_in
from spanbert_fast.formats.records import draft_of
from spanbert_fast.formats.registry import LABELLED_COREF
from spanbert_fast.io.compression import is_compressed
from spanbert_fast.io.data_report import DataReport, Note, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import Input, open_input
from spanbert_fast.io.json_files import only_fields
from spanbert_fast.io.sources import Source

_SHAPE = (
    'A document looks like {"doc_key": "a", "sentences": [["Ann", "ran", "."], ["She", "won", "."]], "clusters": '
    "[[[0, 0], [3, 3]]]}: a mention is its first and last word, counted from 0 through the whole document."
)
_SHAPE_IN_CHARACTERS = (
    'A document looks like {"text": "Ann ran. She won.", "clusters": [[[0, 3], [9, 12]]]}: a mention is its start and '
    "its end in characters."
)
_ENCODING_HINT = "Name the file's encoding with --encoding."


@dataclass(frozen=True)
class PlainText:
    encoding: str
    language: str
    in_parts: bool = False
    """Whether a long file is several documents."""


def read_annotated(sources: Sequence[Source], language: str = "en", report: DataReport | None = None) -> list[Document]:
    return distinctly_named([document for _, document in read_all(sources, False, language, report)])


def read_all(
    sources: Sequence[Source], is_response: bool = False, language: str = "en", report: DataReport | None = None
) -> Iterator[tuple[Source, Document]]:
    """With their clusters, each beside its file."""
    for source, name in names_of(files_in(sources, LABELLED_COREF)).items():
        for document in read_split_documents(source, name, None, is_response, language, report):
            yield source, document


def distinctly_named(documents: list[Document]) -> list[Document]:
    firsts: dict[str, Document] = {}
    for document in documents:
        first = firsts.setdefault(document.id, document)
        if first is not document:
            raise InputError(
                f"{document.place}: the name {document.id!r} is also that of {first.place}. Rename one or, if "
                "two files are copies, name fewer with a pattern such as 'train/**/*gold_conll'."
            )
    return documents


def names_of(sources: Sequence[Source]) -> dict[Source, str]:
    """For nameless documents: each file's name, with as many of its folders as tell it from the others."""
    files = [Path(str(source)).absolute() for source in sources]
    paths = [(file.with_suffix("") if is_compressed(file) else file).with_suffix("").parts for file in files]
    names: list[str] = []
    for depth in range(1, max(map(len, paths), default=0) + 1):
        names = ["/".join(parts[-depth:]) for parts in paths]
        if len(set(names)) == len(names):
            break
    return dict(zip(sources, names, strict=True))


def read_split_documents(
    source: Source,
    name: str,
    plain: PlainText | None,
    is_response: bool = False,
    language: str = "en",
    report: DataReport | None = None,
) -> Iterator[Document]:
    """With `plain`, the documents are to be predicted on: they may be plain text, and need no clusters."""
    formats = f"Give {'plain text, ' if plain else ''}CoNLL-2012, CoNLL-U, JSON Lines or Parquet."
    encoding, hint = (plain.encoding, _ENCODING_HINT) if plain else ("utf-8-sig", "Save it as UTF-8.")
    document = None
    with (
        open_input(source, formats, encoding, hint, newline="") as file,
        noting("document", report) as note,
        noting("case", report) as cases,
    ):
        if "\0" in file.start:
            raise InputError(f"{file}: it holds NUL characters, so it is UTF-16 or is not text. {hint}")
        if file.has_records:
            documents = _from_records(file, name, plain, is_response, plain.language if plain else language, cases)
        elif file.suffix == conllu.SUFFIX or conllu.is_conllu(file.start):
            documents = conllu.read_conllu(file.lines(), file, name, None if plain else cases)
        elif plain and not (file.suffix.endswith("conll") or BEGIN.search(file.start)):
            texts = file.prose_in_parts(formats) if plain.in_parts else [file.prose(formats)]
            documents = (split_text(text, name, plain.language, str(file)) for text in texts)
        else:
            documents = read_conll(file.lines(), file, name, cases)
        for document in documents:
            if document.origin.is_joined:
                check_whole_words(document.sentence_words, document.place, note)
            yield document
    if document is None:
        raise InputError(f"{source}: it holds no document. Give CoNLL-2012, CoNLL-U or JSON Lines.")


def as_split_document(item: Any, location: str, language: str) -> Document:
    """What a program gives to a predictor."""
    match item:
        case Document(words=[*_], sentences=[*_]):
            return item
        case str():
            return split_text(item, "", language, location)
        case Document(text=str()):
            return split_text(item.text, item.id, language, location)
        case dict():
            return _from_json(item, "", location, PlainText("", language), False, language)
    raise InputError(
        f"{location}: this is of type {type(item).__name__}. Give a string, a dict or a Document. {_SHAPE}"
    )


def _from_records(
    file: Input, name: str, plain: PlainText | None, is_response: bool, language: str, note: Note
) -> Iterator[Document]:
    records: Iterable[tuple[str, dict[str, Any]]] = file.records(_SHAPE)
    drafts: dict[str, Draft] = {}
    if not plain:
        records = list(records)
        drafts = {
            location: _draft(record, location, note) for location, record in records if _counts_characters(record)
        }
    convention = convention_of(list(drafts.values()), str(file), note)
    for number, (location, record) in enumerate(records, start=1):
        unnamed = f"{name}-{number}"
        if record.get("complete") and not plain:
            raise InputError(
                f"{location}: it has 'complete', but coreference needs every mention. Label it fully, or remove it."
            )
        if location in drafts:
            split = _from_json(record, unnamed, location, PlainText("", language), False, language)
            yield _with_clusters_of(built(drafts[location], unnamed, location, note, convention), split, note)
        else:
            yield _from_json(record, unnamed, location, plain, is_response, language)


def _counts_characters(record: dict[str, Any]) -> bool:
    """Whether its mentions do, as `extract` writes them."""
    return not _has_words(record) and "text" in record and record.get("clusters") is not None


def _draft(record: dict[str, Any], location: str, note: Note) -> Draft:
    try:
        return draft_of({field: record[field] for field in ("text", "clusters")}, location, True, note)
    except InputError as error:
        raise InputError(str(error).replace(draft.SHAPE, _SHAPE_IN_CHARACTERS)) from None


def _is_raw_text(record: dict[str, Any]) -> bool:
    """To predict on, a text is better than tokens beside it, unless they are what its clusters count."""
    return not (record.get("clusters") and _is_nested([record.get("tokens")], str))


def _has_words(record: dict[str, Any]) -> bool:
    return any(record.get(field) is not None for field in ("sentences", "tokens"))


def _with_clusters_of(document: Document, split: Document, note: Note) -> Document:
    """`split` is its text, split as in prediction."""
    location = document.place
    starts, ends = [start for start, _ in split.words or ()], [end for _, end in split.words or ()]
    clusters: WordClusters = []
    for mentions in document.clusters or ():
        clusters.append([])
        for mention in mentions:
            first, last = bisect_right(ends, mention.start), bisect_left(starts, mention.end) - 1
            if first > last:
                note("a mention that covers no word is left out", location, mention.text, lost="mentions")
                continue
            if starts[first] < mention.start or mention.end < ends[last]:
                note("a mention is widened to whole words", location, mention.text)
            clusters[-1].append((first, last))
    return replace(split, clusters=mentions_in(split, (dict.fromkeys(cluster) for cluster in clusters if cluster)))


def _from_json(
    record: dict[str, Any], unnamed: str, location: str, plain: PlainText | None, is_response: bool, language: str
) -> Document:
    key = str(next((record[name] for name in ("doc_key", "id") if record.get(name) not in (None, "")), unnamed))
    genre = genre_of(str(record.get("genre")).lower()) or genre_of(key)
    text = record.get("text") if plain and record.get("sentences") is None else None
    if plain and isinstance(text, str) and _is_raw_text(record):
        return replace(split_text(text, key, plain.language, location), genre=genre)
    if "subtoken_map" in record:
        raise InputError(
            f"{location}: it has a subtoken_map, so it is in word pieces. Give whole words, or the CoNLL file."
        )
    if not _has_words(record):
        raise InputError(
            f"{location}: this {only_fields(record)}, and no 'sentences', 'tokens' or labelled 'text'. {_SHAPE}"
        )
    sentences, speakers = record.get("sentences"), record.get("speakers")
    if sentences is None:
        if not _is_nested([record["tokens"]], str):
            raise InputError(f"{location}: the field 'tokens' is not a list of words. {_SHAPE}")
        sentences = sentences_of(record["tokens"], language)
        speakers = [speakers] if speakers and not _is_nested(speakers, object) else speakers
    if not _is_nested(sentences, str):
        raise InputError(f"{location}: the field 'sentences' is not a list of lists of words. {_SHAPE}")
    words = sum(map(len, sentences))
    if speakers and not (_is_nested(speakers, object) and sum(map(len, speakers)) == words):
        raise InputError(f"{location}: the field 'speakers' is not a list for each sentence with a name for each word.")
    names = [str(name or "").strip("-_") for sentence in speakers or () for name in sentence]
    field = "predicted_clusters" if is_response and "predicted_clusters" in record else "clusters"
    offsets = offsets_in(text, record["tokens"]) if isinstance(text, str) else None
    return from_words(
        sentences,
        None if plain else _clusters(record.get(field), words, f"{location}: the field {field!r}"),
        text if offsets else None,
        offsets or (),
        Origin(is_named=key != unnamed, predicted_for=as_name(record.get("file")) if is_response else None),
        id=key,
        speakers=names if any(names) else None,
        genre=genre,
        place=location,
    )


def _clusters(clusters: Any, words: int, subject: str) -> WordClusters:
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
