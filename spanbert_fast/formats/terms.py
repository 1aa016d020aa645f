"""A list of terms with their types, and finding them in texts."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from pathlib import Path

import regex

from spanbert_fast.documents.document import Entity
from spanbert_fast.documents.names import as_name, folded
from spanbert_fast.documents.splitting import LETTERS
from spanbert_fast.formats.tables import TableConfig, open_table, read_columns
from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.sources import sources_of

# Spacing makes no difference, so 5-FU is found in a text that was split into words. In Chinese, each character is one.
_WORD = regex.compile(rf"{LETTERS}+|[^\s\p{{C}}]", regex.VERSION1)
_BLANK_LINE = regex.compile(r"\n\s*\n")
_SHORT = 3


def read_terms(name: str | Path, encoding: str, known: Iterable[str], report: DataReport) -> dict[str, str]:
    """Each term's type, which is spelled as among the `known` labels if it is one."""
    spellings, types, places = {folded(label): label for label in known}, defaultdict(set), {}
    with noting("term", report) as note:
        for source in sources_of([name]):
            with open_table(source, encoding) as file:
                hint = "Give it a header with the names term and type"
                table = read_columns(file, ["term", "type"], TableConfig(encoding=encoding), hint, report=report)
                for location, cells in table.rows:
                    term, label = map(as_name, cells)
                    if not (term and label and _WORD.search(term)):
                        raise InputError(f"{location}: its term or its type is empty. Fill it in, or remove the row.")
                    words = " ".join(_words_of(term))
                    types[words].add(spellings.setdefault(folded(label), label))
                    places[words] = location
        for term in [term for term in types if len(types[term]) > 1]:
            note(
                f"it has the types {' and '.join(map(repr, sorted(types.pop(term))))}, and is left out",
                places[term],
                term,
            )
    if not types:
        raise InputError(f"{name}: it has no terms. Give it a row for each, such as: aspirin,Chemical")
    return {term: labels.pop() for term, labels in types.items()}


class TermMatcher:
    """It finds whole words, and of terms that overlap the first, or else the longest."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        from ahocorasick_rs import AhoCorasick  # Prediction does without it.

        self.terms, self._names = terms, set[str]()
        by_pattern = defaultdict(list)
        for term in terms:
            by_pattern[f" {term.casefold()} "].append(term)
        self._spellings, self._automaton = list(by_pattern.values()), AhoCorasick(list(by_pattern))

    def learn_case(self, texts: Iterable[str]) -> None:
        """A type's terms are names if most of those with a capital have it inside the texts' sentences too.

        So Bill is not found in a bill, and a list that begins every line with a capital still finds aspirin.
        """
        seen: dict[str, dict[str, bool]] = defaultdict(dict)
        for text in texts:
            words = _words_of(text)
            for first, end, spellings in self._matches(words):
                for term in (term for term in spellings if term[0].isupper() and not _is_exact(term)):
                    if first and words[first - 1] not in ".!?:":
                        has_capital = seen[self.terms[term]]
                        has_capital[term] = has_capital.get(term, False) or " ".join(words[first:end]) == term
        self._names = {label for label, has_capital in seen.items() if 2 * sum(has_capital.values()) > len(has_capital)}

    def __call__(self, text: str) -> list[Entity]:
        words, offsets, entities, done = _words_of(text), [word.span() for word in _WORD.finditer(text)], [], 0
        for first, end, spellings in sorted(self._matches(words), key=lambda match: (match[0], -match[1])):
            written, start, stop = " ".join(words[first:end]), offsets[first][0], offsets[end - 1][1]
            fitting = [written] if written in spellings else [term for term in spellings if self._fits(term, written)]
            if fitting and done <= first and not _BLANK_LINE.search(text, start, stop):
                done = end
                entities.append(Entity(start, stop, text[start:stop], self.terms[fitting[0]]))
        return entities

    def _fits(self, term: str, written: str) -> bool:
        """Where they differ in case."""
        is_name = self.terms[term] in self._names and term[0].isupper()
        return not _is_exact(term) and (written[0].isupper() or not is_name)

    def _matches(self, words: list[str]) -> Iterator[tuple[int, int, list[str]]]:
        """Each one's first word, the word after its last, and the terms that are spelled so in some case."""
        spaced = [f" {word.casefold()}" for word in words]
        numbers = {offset: number for number, offset in enumerate(accumulate(map(len, spaced), initial=0))}
        for pattern, start, end in self._automaton.find_matches_as_indexes("".join(spaced) + " ", overlapping=True):
            yield numbers[start], numbers[end - 1], self._spellings[pattern]


def _words_of(text: str) -> list[str]:
    return [unicodedata.normalize("NFC", word).replace("\u2019", "'") for word in _WORD.findall(text)]


def _is_exact(term: str) -> bool:
    """NO and As are chemicals, and no and as are none. A long word in capitals is just the list's way of writing."""
    letters = len(term.replace(" ", ""))
    return not term.islower() and (letters <= _SHORT or (term.isupper() and letters <= 2 * _SHORT))
