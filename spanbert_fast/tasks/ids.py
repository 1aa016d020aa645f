"""Examples' ids: reading one, keeping them distinct, and matching predictions with gold examples by them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Protocol, TypeVar

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.text_files import without_surrogates


class Identified(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def place(self) -> str: ...


_Example = TypeVar("_Example", bound=Identified)
_Answer = TypeVar("_Answer", bound=Identified)


def note_id(example: Identified, locations: dict[str, str], hint: str = "Change one.") -> None:
    """Add it to the `locations` of the ids so far, unless it is there."""
    if example.id in locations:
        raise InputError(f"{example.place}: the id {example.id!r} is also that of {locations[example.id]}. {hint}")
    locations[example.id] = example.place


def by_id(examples: Sequence[_Example]) -> dict[str, _Example]:
    positions: dict[str, str] = {}
    for example in examples:
        note_id(example, positions)
    return {example.id: example for example in examples}


def require_known_ids(predicted: Sequence[Identified], gold: Mapping[str, Identified]) -> None:
    for example in predicted:
        if example.id not in gold:
            raise InputError(
                f"{example.place}: the id {example.id!r} is not in the gold data, whose first is "
                f"{next(iter(gold))!r}. Give --pred the predictions for this --gold."
            )


def matched_by_file(
    gold: Sequence[tuple[str | None, _Example]],
    predicted: Sequence[tuple[str | None, _Answer]],
    text_of: Callable[[Any], str | None],
) -> tuple[list[_Example], list[_Answer]]:
    """Each comes with the file that it is of. An id may be only a row's number, so the texts are compared too.

    Predictions that are for the same texts in another order get the gold examples' ids.
    """
    examples, answers = _with_distinct_ids(gold, predicted)
    texts = {example.id: _plain(text_of(example)) for example in examples}
    compared = [(answer, _plain(text_of(answer))) for answer in answers if texts.get(answer.id) and text_of(answer)]
    if not (strays := [answer for answer, text in compared if text != texts[answer.id]]):
        return examples, answers
    ids = {text: name for name, text in texts.items()}
    answer_texts = [_plain(text_of(answer)) for answer in answers]
    if len(ids) == len(examples) and len(set(answer_texts)) == len(answers) and ids.keys() >= set(answer_texts):
        renamed: Any = zip(answers, answer_texts, strict=True)
        return examples, [replace(answer, id=ids[text]) for answer, text in renamed]
    raise InputError(
        f"{strays[0].place}: its text is not that of the gold example with its id, {strays[0].id!r}. Give --pred "
        "the predictions for this --gold, with its examples in the same order."
    )


def _plain(text: str | None) -> str:
    """White space does not survive every format."""
    return "".join(without_surrogates(text or "").split())


def _with_distinct_ids(
    gold: Sequence[tuple[str | None, _Example]], predicted: Sequence[tuple[str | None, _Answer]]
) -> tuple[list[_Example], list[_Answer]]:
    """If several files use one id, every id gets its file's name before it.

    Predictions for files that are not among the gold ones are then left out.
    """
    real_path = cache(os.path.realpath)
    gold_names = {real_path(file): file for file, _ in gold if file}
    if not predicted or not (_files_share_an_id(gold) or _files_share_an_id(predicted)):
        return [example for _, example in gold], [answer for _, answer in predicted]
    answers = [
        _in_file(answer, gold_names[real_path(file)])
        for file, answer in predicted
        if file and real_path(file) in gold_names
    ]
    if not answers:
        file, first = predicted[0]
        found = f"is for {file}, which is no gold file" if file else "names no file"
        raise InputError(
            f"{first.place}: several files use the same ids, so predictions are matched by their field 'file' too, "
            f"and this one {found}. Give --gold the files that `predict` read, from the same working directory."
        )
    return [_in_file(example, file) for file, example in gold], answers


def files_side_by_side(
    gold: Sequence[tuple[str | None, _Example]], predicted: Sequence[tuple[str | None, _Answer]]
) -> Iterator[tuple[str | None, list[_Example], list[_Answer]]]:
    """For each file that the predictions name: that, its gold examples and its predictions."""
    answers_by_file, gold_by_file = defaultdict(list), defaultdict(list)
    for file, answer in predicted:
        answers_by_file[file].append(answer)
    for file, example in gold:
        gold_by_file[file].append(example)
    by_real_path = {os.path.realpath(file): examples for file, examples in gold_by_file.items() if file}
    for file, answers in answers_by_file.items():
        if len(answers_by_file) == len(gold_by_file) == 1:
            yield file, [example for _, example in gold], answers
        else:
            yield file, by_real_path.get(os.path.realpath(file), []) if file else [], answers


def _files_share_an_id(examples: Sequence[tuple[str | None, Identified]]) -> bool:
    return len({(file, example.id) for file, example in examples}) > len({example.id for _, example in examples})


def _in_file(example: Any, file: str | None) -> Any:
    return replace(example, id=f"{file}: {example.id}")
