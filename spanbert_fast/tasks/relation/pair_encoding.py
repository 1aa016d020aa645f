"""A sentence as one sequence, with its two entities masked or marked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.documents.document import Document
from spanbert_fast.formats.pairs import ROLES, ends_of
from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.sequence import EncodedText
from spanbert_fast.tasks.label_prediction import ExampleEncoder

_MARKERS = ("<subject>", "</subject>", "<object>", "</object>")
# What a token is. A marker is its number in _MARKERS instead.
_CONTEXT, _IN_ENTITY = -1, 4


def marker_names(entities: str, relations: Sequence[Document]) -> list[str]:
    """A role with no type stands for any type that training did not have."""
    if entities == "markers":
        return list(_MARKERS)
    return [*ROLES, *sorted({name for relation in relations for name in masks_of(relation)})]


def known_types(markers: Iterable[str]) -> dict[str, str]:
    """For an example, a `subject_type` and an `object_type` that the model has masks for. With markers, none."""
    return {f"{role}_type": kind for role, _, kind in (name.partition(":") for name in markers) if kind}


def masks_of(relation: Document) -> list[str]:
    entities, hint = ends_of(relation), "or train with `finetune relation --entities markers`."
    for role, entity in zip(ROLES, entities, strict=True):
        if not entity.label:
            raise InputError(
                f"{relation.place}: its {role} has no type, and typed masks need one. Give each entity's, as in the "
                f"field '{role}_type', {hint}"
            )
    if max(entity.start for entity in entities) < min(entity.end for entity in entities):
        raise InputError(f"{relation.place}: its two entities overlap, so both cannot be masked. Correct them, {hint}")
    return [f"{role}:{entity.label}" for role, entity in zip(ROLES, entities, strict=True)]


class RelationEncoder(ExampleEncoder[Document]):
    """The markers' ids are embeddings added to the model. The tokenizer lacks them, so no text can spell one."""

    def __init__(self, encoder: TextEncoder, seq_len: int, entities: str, markers: Mapping[str, int]) -> None:
        self.text_encoder, self._seq_len = encoder, seq_len
        self._room = encoder.template.room(seq_len, 1)
        self.entities, self.markers = entities, markers
        self.selected = 1 if entities == "masks" else 2
        """How many states the head reads: that of [CLS], or those of the two opening markers."""

    def checked(self, relations: Iterable[Document], report: DataReport | None = None) -> Iterator[Document]:
        """Pass them on, refusing any that cannot be encoded. At the end, name the types that the model lacks."""
        with noting("entity mask", report) as note:
            for relation in relations:
                if self.entities == "masks":
                    for name in (name for name in masks_of(relation) if name not in self.markers):
                        note(f"{name!r} is a type never seen in training, and tells the model nothing", relation.place)
                elif self._may_not_fit(relation):
                    self.sequences([relation])
                yield relation

    def _may_not_fit(self, relation: Document) -> bool:
        """No character gives more tokens than its bytes, so only a long entity needs a look."""
        words = (relation.text[entity.start : entity.end] for entity in ends_of(relation))
        return 2 * max(len(text.encode(errors="replace")) for text in words) + 8 > self._seq_len

    def sequences(self, examples: Sequence[Document]) -> list[EncodedText]:
        all_edges = [_edges(relation) for relation in examples]
        cuts = [[index for index, _ in edges] for edges in all_edges]
        stretches: list[Any] = [None] * len(examples)
        if self.text_encoder.follows_tokenizer:
            encoded = self.text_encoder.ids_and_offsets([relation.text for relation in examples])
            stretches = [_split(r.text, *tokens, at) for r, tokens, at in zip(examples, encoded, cuts, strict=True)]
        # Where an entity begins or ends inside a token, or with input format 1, each stretch is tokenised alone.
        left = [number for number, found in enumerate(stretches) if found is None]
        ids = iter(self.text_encoder.ids([text for n in left for text in self._texts(examples[n].text, cuts[n])]))
        for number in left:
            stretches[number] = list(islice(ids, 5))
        return [
            self._sequence(relation, [edge for _, edge in edges], found)
            for relation, edges, found in zip(examples, all_edges, stretches, strict=True)
        ]

    def _texts(self, text: str, cuts: list[int]) -> list[str]:
        if self.text_encoder.follows_tokenizer:  # A space goes with the word after it, as byte-level BPE expects.
            cuts = [cut - 1 if text[:cut].endswith(" ") else cut for cut in cuts]
        return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]

    def _sequence(self, relation: Document, edges: list[int], stretches: list[NDArray[np.int32]]) -> EncodedText:
        """The four `edges` cut the text into five `stretches`."""
        masks = masks_of(relation) if self.entities == "masks" else None
        ids, kinds, depth = stretches[0].tolist(), [_CONTEXT] * len(stretches[0]), 0
        for edge, stretch in zip(edges, stretches[1:], strict=True):
            role, closes = divmod(edge, 2)
            depth += -1 if closes else 1
            if not masks:
                ids.append(self.markers[_MARKERS[edge]])
                kinds.append(edge)
            elif not closes:
                ids.append(self.markers.get(masks[role], self.markers[ROLES[role]]))
                kinds.append(edge)
            if not masks or not depth:
                ids += stretch.tolist()
                kinds += [_IN_ENTITY if depth else _CONTEXT] * len(stretch)
        template = self.text_encoder.template
        is_cut = len(ids) > self._room
        if is_cut:
            kept = self._nearest(np.array(kinds) != _CONTEXT, relation)
            ids, kinds = [ids[index] for index in kept], [kinds[index] for index in kept]
        whole = np.array([*template.before, *ids, *template.after], np.int32)
        # [CLS], or the opening markers.
        selected = (0,) if masks else tuple(len(template.before) + kinds.index(edge) for edge in (0, 2))
        return EncodedText(whole, len(whole), selected, is_cut)

    def _nearest(self, is_entity: NDArray[np.bool_], relation: Document) -> list[int]:
        """The positions that fit in a sequence: both entities whole, and the tokens nearest to either."""
        needed = int(is_entity.sum()) + self._seq_len - self._room
        if needed > self._seq_len:
            raise InputError(
                f"{relation.place}: its two entities need a sequence of {needed} tokens, and one "
                f"holds {self._seq_len}. Shorten them, or raise --seq-len."
            )
        distances = reduce(np.minimum, (np.abs(np.arange(len(is_entity)) - at) for at in is_entity.nonzero()[0]))
        return sorted(np.argsort(distances, kind="stable")[: self._room].tolist())


def _split(text: str, ids: NDArray[np.int32], offsets: NDArray[np.int32], cuts: list[int]) -> list[Any] | None:
    """The sentence's own tokens, parted at these characters. None if one of those lies inside a token."""
    counts = np.searchsorted(offsets[:, 1], cuts, side="right").tolist()
    for cut, count in zip(cuts, counts, strict=True):
        if count < len(ids) and text[offsets[count, 0] : cut].strip():  # Some tokens count the space before them in.
            return None
    return np.split(ids, counts)


def _edges(relation: Document) -> list[tuple[int, int]]:
    """Where each of the four markers stands, in the text's order. At one place, they nest."""
    ranked = []
    for role, entity in enumerate(ends_of(relation)):
        start, end = entity.start, entity.end
        ranked += [(start, 1, -end, 2 * role), (end, 0, -start, 2 * role + 1)]
    return [(index, edge) for index, _, _, edge in sorted(ranked)]
