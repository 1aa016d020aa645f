"""Relation extraction on the fine-tuning path."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.io.messages import Finding, say
from spanbert_fast.io.sources import Source
from spanbert_fast.model.opening import OpenModel
from spanbert_fast.tasks.labelling.decoding import Classification
from spanbert_fast.tasks.labelling.labels import labels_of
from spanbert_fast.tasks.labelling.training import LabelTraining
from spanbert_fast.tasks.relation import scoring
from spanbert_fast.tasks.relation.config import RelationConfig
from spanbert_fast.tasks.relation.encoding import RelationEncoder, marker_names
from spanbert_fast.tasks.relation.head import RelationNetwork
from spanbert_fast.tasks.relation.predictor import RelationExtractor
from spanbert_fast.tasks.relation.reading import Relation, read_relations


class RelationTraining(LabelTraining[Relation]):
    KEY, BEST_BY = "relation", "f1"
    CARD = (
        "Fine-tuned with spanbert-fast to name the relation between two entities. `spanbert_fast.RelationExtractor` "
        "opens all of it, and Transformers its encoder.",
        "feature-extraction",
        "AutoModel",
    )
    FIXED = ("entities", "metric", "negative_label")
    encoder: RelationEncoder

    def __init__(
        self, config: RelationConfig, model: OpenModel, examples: Sequence[Relation], report: list[Finding]
    ) -> None:
        super().__init__(config, model, examples, report)
        entities, reason = _entities_for(examples) if config.entities == "auto" else (config.entities, "as asked")
        self._known = self.known_labels(["relation"], {"entities": entities})
        self.labels = labels_of(examples, self._known)
        self._metric = scoring.resolved(config, [*(str(example.label) for example in examples), *self._known])
        say(
            f"Entities   {entities}, {reason} (--entities)\n"
            f"Metric     {self._metric.metric}'s F1, without {self._metric.negative_label!r}"
        )
        known = model.saved.task_settings.get("markers", {})
        self._new_markers = [name for name in marker_names(entities, examples) if name not in known]
        new = {name: number for number, name in enumerate(self._new_markers, start=model.spec.vocab_size)}
        self.encoder = RelationEncoder(model.text_encoder(), self.config.seq_len, entities, known | new)

    @staticmethod
    def read(config: RelationConfig, sources: Sequence[Source], is_dev: bool, report: list[Finding]) -> list[Relation]:
        return [relation for source in sources for relation in read_relations(source, True, report)]

    @staticmethod
    def content(example: Relation) -> list[Any]:
        entities = ([entity.start, entity.end, entity.type] for entity in (example.subject, example.object))
        return [example.id, example.text, *entities, example.label]

    @staticmethod
    def text_of(example: Relation) -> Hashable:
        return example.text

    @staticmethod
    def input_of(example: Relation) -> Hashable:
        return example.text, example.subject[:2], example.object[:2]

    def network(self) -> RelationNetwork:
        network = RelationNetwork(self.model.spec, self.labels, self.encoder.entities)
        self.loaded(network, self._known).add_tokens(len(self._new_markers))
        return network

    def check_dev(self, examples: Sequence[Relation]) -> None:
        super().check_dev(list(self.encoder.checked(examples, self.report)))

    def predict(self, runtime: TorchRuntime[Any], examples: Sequence[Relation]) -> Iterator[Classification]:
        return RelationExtractor(runtime, self.encoder, self.labels).predict(examples)

    def score(self, examples: Sequence[Relation], predictions: Sequence[Classification]) -> dict[str, Any]:
        gold, predicted = [str(example.label) for example in examples], [str(result.label) for result in predictions]
        metrics = scoring.score(gold, predicted, self._metric)
        return {name: metrics[name] for name in ("precision", "recall", "f1")}

    def model_settings(self, dev_metrics: dict[str, Any]) -> dict[str, Any]:
        marking = {"entities": self.encoder.entities, "markers": self.encoder.markers}
        return {"seq_len": self.config.seq_len, **marking, "negative_label": self._metric.negative_label}


def _entities_for(examples: Sequence[Relation]) -> tuple[str, str]:
    """Masks or markers, and the reason."""
    types = {entity.type for relation in examples for entity in (relation.subject, relation.object)}
    if None in types:
        return "markers", "since some entities have no type"
    if len(types) == 1:
        return "markers", "since all are of one type"
    return "masks", f"since there are {len(types)} types"
