"""A sentence and its two entities as a row, with typed masks or with markers."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.console import counted, say
from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.errors import InputError
from spanbert_fast.tasks.classification.network import Row
from spanbert_fast.tasks.classification.task import Coder
from spanbert_fast.tasks.relation.reading import Relation
from spanbert_fast.tasks.text_encoder import TextEncoder

_ROLES = ("subject", "object")
_MARKERS = ("<subject>", "</subject>", "<object>", "</object>")


def marker_names(entities: str, relations: Sequence[Relation]) -> list[str]:
    """A role with no type stands for any type that training did not have."""
    if entities == "markers":
        return list(_MARKERS)
    return [*_ROLES, *sorted({name for relation in relations for name in _masks_of(relation)})]


def _masks_of(relation: Relation) -> list[str]:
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


class RelationCoder(Coder[Relation]):
    """The markers' ids are rows added to the embedding. The tokenizer lacks them, so no text can spell one."""

    def __init__(
        self, tokenizer: HfTokenizer, seq_len: int, entities: str, markers: Mapping[str, int], labels: Sequence[str]
    ) -> None:
        self._encoder, self._seq_len = TextEncoder(tokenizer), seq_len
        self.entities, self.markers, self.labels = entities, markers, labels

    @property
    def reads(self) -> int:
        return 1 if self.entities == "masks" else 2

    def check(self, relations: Sequence[Relation]) -> None:
        """Refuse what cannot be encoded before any work is done, and name the types that the model lacks."""
        if self.entities == "markers":
            # No character gives more pieces than its bytes, so only a long entity needs a look.
            spans = ((own, own.text[e.start : e.end]) for own in relations for e in (own.subject, own.object))
            self.rows([own for own, words in spans if 2 * len(words.encode(errors="replace")) + 8 > self._seq_len])
        elif new := [(own, name) for own in relations for name in _masks_of(own) if name not in self.markers]:
            say(
                f"warning: {counted(len(new), 'entity mask')} of a type never seen in training, which tells the model "
                f"nothing: {', '.join(sorted({repr(name) for _, name in new})[:20])}. The first is at "
                f"{new[0][0].place}."
            )

    def rows(self, examples: Sequence[Relation]) -> list[Row]:
        edges = [_edges(relation) for relation in examples]
        stretches = [
            relation.text[start:end]
            for relation, own in zip(examples, edges, strict=True)
            for start, end in pairwise([0, *(place for place, _ in own), len(relation.text)])
        ]
        pieces = self._encoder.ids(stretches)
        return [
            self._row(relation, [edge for _, edge in edges[number]], pieces[5 * number : 5 * number + 5])
            for number, relation in enumerate(examples)
        ]

    def _row(self, relation: Relation, edges: list[int], stretches: list[NDArray[np.int32]]) -> Row:
        masks = _masks_of(relation) if self.entities == "masks" else None
        ids, kinds, depth = stretches[0].tolist(), [-1] * len(stretches[0]), 0  # An edge, 4 inside an entity, or -1.
        for edge, stretch in zip(edges, stretches[1:], strict=True):
            role, closes = divmod(edge, 2)
            depth += -1 if closes else 1
            if not masks or not closes:
                ids.append(
                    self.markers.get(masks[role], self.markers[_ROLES[role]]) if masks else self.markers[_MARKERS[edge]]
                )
                kinds.append(edge)
            if not masks or not depth:
                ids += stretch.tolist()
                kinds += [4 if depth else -1] * len(stretch)
        if is_cut := len(ids) > self._seq_len - 2:
            kept = self._nearest(np.array(kinds) >= 0, relation)
            ids, kinds = [ids[place] for place in kept], [kinds[place] for place in kept]
        row = np.array([self._encoder.cls, *ids, self._encoder.sep], np.int32)
        return Row(row, len(row), (0,) if masks else (1 + kinds.index(0), 1 + kinds.index(2)), is_cut)

    def _nearest(self, is_entity: NDArray[np.bool_], relation: Relation) -> list[int]:
        """The places that fit in a row: both entities whole, and the pieces nearest to either."""
        if (needed := int(is_entity.sum()) + 2) > self._seq_len:
            raise InputError(
                "{}: the entities {!r} and {!r} need a row of {} tokens, and one holds {}. Shorten them, or raise "
                "--seq-len.".format(relation.place, *relation.fields, needed, self._seq_len)
            )
        distances = reduce(np.minimum, (np.abs(np.arange(len(is_entity)) - at) for at in is_entity.nonzero()[0]))
        return sorted(np.argsort(distances, kind="stable")[: self._seq_len - 2].tolist())


def _edges(relation: Relation) -> list[tuple[int, int]]:
    """Where each of the four markers stands, in the text's order. At one place, they nest."""
    ranked = []
    for role, (start, end, _) in enumerate((relation.subject, relation.object)):
        ranked += [(start, 1, -end, 2 * role), (end, 0, -start, 2 * role + 1)]
    return [(place, edge) for place, _, _, edge in sorted(ranked)]
