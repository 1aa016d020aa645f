"""Records that come in words: Hugging Face's rows of tags, and SpERT's, DyGIE's and PURE's JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

from spanbert_fast.documents.offsets import as_span, is_whole_words, whole_number
from spanbert_fast.documents.words import check_whole_words, unescaped
from spanbert_fast.formats.draft import Annotation, Draft, Link, UnreadLabels, first, listed, unread
from spanbert_fast.formats.tags import joined, located, with_entities
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.errors import InputError

_WORDS = ("tokens", "words", "token")
_TAGS = ("ner_tags", "tags", "ner", "labels")


def counts_words(record: Mapping[str, Any], location: str, is_labelled: bool) -> bool:
    """Beside a text, words are used only if the labels are of them."""
    if "sentences" in record:
        return "text" not in record or "ner" in record
    words, text = first(record, *_WORDS), record.get("text")
    if words is None or not isinstance(text, str):
        return words is not None
    match record:
        case {"entities": [{"type": _} as entity, *_] as entities} if "label" not in entity and isinstance(words, list):
            spans = [isinstance(item, dict) and as_span(item.get("start"), item.get("end")) for item in entities]
            if not all(span and is_whole_words(text, span) for span in spans):
                return True
            if is_labelled and "text" not in entity and all(span and span[1] <= len(words) for span in spans):
                raise InputError(
                    f"{location}: its entities' offsets may count the characters of 'text', or its words. Remove the "
                    "field that they do not count."
                )
            return False
        case {"entities": [_, *_]}:
            return False
    return _field_of_tags(record) is not None


def text_of(record: Mapping[str, Any], location: str, is_labelled: bool, note: Note) -> Draft:
    """A record's own text is kept, if the words are its own or are not needed."""
    is_nested = "sentences" in record
    sentences = record["sentences"] if is_nested else [first(record, *_WORDS)]
    if not isinstance(sentences, list) or not all(
        isinstance(words, list) and all(isinstance(word, str) for word in words) for words in sentences
    ):
        wanted = "'sentences' is not a list of lists of words" if is_nested else "'tokens' is not a list of words"
        raise InputError(f"{location}: the field {wanted}. Make it one, or give the text as a string in 'text'.")
    check_whole_words(sentences, location, note)
    sentences, text = [[unescaped(word) for word in words] for words in sentences], record.get("text")
    if isinstance(text, str):
        if (draft := located(sentences, text)) or not is_labelled:
            return draft or Draft(text)
        note("a record's words do not spell its text, so they are read in its place", location)
    return joined(sentences)


def inclusive(first_word: Any, last_word: Any, label: Any = None) -> Annotation:
    last = whole_number(last_word)
    end = last_word if last is None else last + 1
    return Annotation(first_word, end, label, key=f"{whole_number(first_word)} to {last}")


def with_tags(draft: Draft, record: Mapping[str, Any], location: str, is_labelled: bool) -> Draft:
    if draft.entities or not (name := _field_of_tags(record)):
        return draft
    tags, words = record[name], len(draft.words or ())
    if all(isinstance(tag, str) and tag.strip() and not tag.isdecimal() for tag in tags):
        if len(tags) != words:
            raise UnreadLabels(
                f"{location}: it has {words} words and {len(tags)} tags in {name!r}. Give each word one."
            )
        with_entities(draft, [[tag.strip() for tag in tags]])
    elif is_labelled:
        raise UnreadLabels(
            f"{location}: the field {name!r} has {repr(tags)[:40]}, and nothing says which tags those are. Give their "
            'names, such as "B-PER" and "O", or give the dataset itself or its Parquet files, which have the names.'
        )
    return draft


def _field_of_tags(record: Mapping[str, Any]) -> str | None:
    words = first(record, *_WORDS)
    for name in _TAGS:
        tags = record.get(name)
        if not isinstance(tags, list) or any(isinstance(tag, list | dict) for tag in tags):
            continue
        if name == "ner_tags" or "text" not in record or (isinstance(words, list) and len(tags) == len(words)):
            return name
    return None


def as_in_dygie(draft: Draft, record: Mapping[str, Any], location: str) -> Draft:
    """Each field has a list for each sentence. Words count through the whole document, and ends are inclusive."""
    marks = [inclusive(*row) for row in _rows(record.get("ner"), "ner", 3, location)]
    links = [
        Link(inclusive(*row[:2]).key, inclusive(*row[2:4]).key, row[4])
        for row in _rows(record.get("relations"), "relations", 5, location)
    ]
    for event in _rows(record.get("events"), "events", None, location):
        word, kind = next(_rows([event[:1] or [[]]], "events", 2, location))
        marks.append(inclusive(word, word, kind)._replace(key=f"trigger {word}"))
        links += [Link(marks[-1].key, inclusive(*row).key, row[2]) for row in _rows([event[1:]], "events", 3, location)]
    draft.entities = None if first(record, "ner", "events") is None else marks
    draft.relations = None if first(record, "relations", "events") is None else links
    if record.get("clusters") is not None:
        clusters = listed(record["clusters"], "clusters", location, list)
        draft.clusters = [[inclusive(*row) for row in _rows([rows], "clusters", 2, location)] for rows in clusters]
    draft.is_exported = True
    return draft


def _rows(groups: Any, name: str, length: int | None, location: str) -> Iterator[list[Any]]:
    for group in listed(groups, name, location, list):
        for row in listed(group, name, location, list):
            if len(row) < (length or 0):
                raise unread(row, name, location)
            yield row[:length]
