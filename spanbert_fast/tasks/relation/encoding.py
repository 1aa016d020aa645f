"""A sentence as one sequence, with its two entities masked or marked."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import counted, warn
from spanbert_fast.model.sequence import EncodedText
from spanbert_fast.tasks.labelling.encoding import ExampleEncoder
from spanbert_fast.tasks.labelling.labels import listed
from spanbert_fast.tasks.relation.reading import Relation

_ROLES = ("subject", "object")
_MARKERS = ("<subject>", "</subject>", "<object>", "</object>")
# What a token is. A marker is its number in _MARKERS instead.
_CONTEXT, _IN_ENTITY = -1, 4


def marker_names(entities: str, relations: Sequence[Relation]) -> list[str]:
    """A role with no type stands for any type that training did not have."""
    if entities == "markers":
        return list(_MARKERS)
    return [*_ROLES, *sorted({name for relation in relations for name in masks_of(relation)})]


def masks_of(relation: Relation) -> list[str]:
    entities = (relation.subject, relation.object)
    for name, entity in zip(relation.fields, entities, strict=True):
        if entity.type is None:
            raise InputError(
                f"{relation.place}: the field '{name}_type' is missing or empty, and typed masks need it. Give each "
                "entity's type, or train with `finetune relation --entities markers`."
            )
    if max(entity.start for entity in entities) < min(entity.end for entity in entities):
        raise InputError(
            "{}: the entities {!r} and {!r} overlap, so they cannot both be masked. Correct them, or train with "
            "`finetune relation --entities markers`.".format(relation.place, *relation.fields)
        )
    return [f"{role}:{entity.type}" for role, entity in zip(_ROLES, entities, strict=True)]


class RelationEncoder(ExampleEncoder[Relation]):
    """The markers' ids are embeddings added to the model. The tokenizer lacks them, so no text can spell one."""

    def __init__(self, tokenizer: HfTokenizer, seq_len: int, entities: str, markers: Mapping[str, int]) -> None:
        self._encoder, self._seq_len = TextEncoder(tokenizer), seq_len
        self.entities, self.markers = entities, markers

    def checked(self, relations: Iterable[Relation]) -> Iterator[Relation]:
        """Pass them on, refusing any that cannot be encoded. At the end, name the types that the model lacks."""
        new_types: Counter[str] = Counter()
        first_place = None
        for relation in relations:
            if self.entities == "masks":
                new_types.update(name for name in masks_of(relation) if name not in self.markers)
                first_place = first_place or (new_types and relation.place)
            elif self._may_not_fit(relation):
                self.sequences([relation])
            yield relation
        if new_types:
            warn(
                f"{counted(new_types.total(), 'entity mask')} of a type never seen in training, which tells the model "
                f"nothing: {listed(sorted(new_types), 20)}. The first is at {first_place}."
            )

    def _may_not_fit(self, relation: Relation) -> bool:
        """No character gives more tokens than its bytes, so only a long entity needs a look."""
        words = (relation.text[entity.start : entity.end] for entity in (relation.subject, relation.object))
        return 2 * max(len(text.encode(errors="replace")) for text in words) + 8 > self._seq_len

    def sequences(self, examples: Sequence[Relation]) -> list[EncodedText]:
        all_edges = [_edges(relation) for relation in examples]
        stretches = [
            relation.text[start:end]
            for relation, edges in zip(examples, all_edges, strict=True)
            for start, end in pairwise([0, *(place for place, _ in edges), len(relation.text)])
        ]
        ids = self._encoder.ids(stretches)
        return [
            self._sequence(relation, [edge for _, edge in all_edges[number]], ids[5 * number : 5 * number + 5])
            for number, relation in enumerate(examples)
        ]

    def _sequence(self, relation: Relation, edges: list[int], stretches: list[NDArray[np.int32]]) -> EncodedText:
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
                ids.append(self.markers.get(masks[role], self.markers[_ROLES[role]]))
                kinds.append(edge)
            if not masks or not depth:
                ids += stretch.tolist()
                kinds += [_IN_ENTITY if depth else _CONTEXT] * len(stretch)
        is_cut = len(ids) > self._seq_len - 2
        if is_cut:
            kept = self._nearest(np.array(kinds) != _CONTEXT, relation)
            ids, kinds = [ids[place] for place in kept], [kinds[place] for place in kept]
        whole = np.array([self._encoder.cls, *ids, self._encoder.sep], np.int32)
        selected = (0,) if masks else (1 + kinds.index(0), 1 + kinds.index(2))  # [CLS], or the opening markers.
        return EncodedText(whole, len(whole), selected, is_cut)

    def _nearest(self, is_entity: NDArray[np.bool_], relation: Relation) -> list[int]:
        """The places that fit in a sequence: both entities whole, and the tokens nearest to either."""
        needed, (first, second) = int(is_entity.sum()) + 2, relation.fields
        if needed > self._seq_len:
            raise InputError(
                f"{relation.place}: the entities {first!r} and {second!r} need a sequence of {needed} tokens, and one "
                f"holds {self._seq_len}. Shorten them, or raise --seq-len."
            )
        distances = reduce(np.minimum, (np.abs(np.arange(len(is_entity)) - at) for at in is_entity.nonzero()[0]))
        return sorted(np.argsort(distances, kind="stable")[: self._seq_len - 2].tolist())


def _edges(relation: Relation) -> list[tuple[int, int]]:
    """Where each of the four markers stands, in the text's order. At one place, they nest."""
    ranked = []
    for role, (start, end, _) in enumerate((relation.subject, relation.object)):
        ranked += [(start, 1, -end, 2 * role), (end, 0, -start, 2 * role + 1)]
    return [(place, edge) for place, _, _, edge in sorted(ranked)]
