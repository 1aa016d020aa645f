"""The encoder with a head that names the relation."""

from collections.abc import Sequence

from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.tasks.labelling.head import LabelNetwork


class RelationNetwork(LabelNetwork):
    """With masks in the entities' places the head reads [CLS], and with markers the two opening ones."""

    def __init__(self, spec: EncoderSpec, labels: Sequence[str], entities: str) -> None:
        super().__init__(spec, labels, selected=1 if entities == "masks" else 2)
