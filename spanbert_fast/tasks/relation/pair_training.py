"""Relation extraction on the fine-tuning path."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from spanbert_fast.documents.document import Document
from spanbert_fast.formats.pairs import ends_of, read_relations
from spanbert_fast.formats.reading import holds_documents
from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.messages import log
from spanbert_fast.io.sources import Source
from spanbert_fast.model.opening import LoadedModel
from spanbert_fast.tasks.label_head import LabelNetwork
from spanbert_fast.tasks.label_prediction import Classification
from spanbert_fast.tasks.label_training import LabelTraining
from spanbert_fast.tasks.labels import label_of, labels_of
from spanbert_fast.tasks.relation import scoring
from spanbert_fast.tasks.relation.config import RelationConfig, refuse_for_documents, refuse_for_pairs
from spanbert_fast.tasks.relation.document_training import DocumentRelationTraining
from spanbert_fast.tasks.relation.pair_encoding import RelationEncoder, marker_names
from spanbert_fast.tasks.relation.pair_predictor import RelationExtractor
from spanbert_fast.tasks.relation.teaching import PairTeaching
from spanbert_fast.tasks.training import Training


class RelationTraining(LabelTraining[Document]):
    KEY, BEST_BY = "relation", "f1"
    CARD = (
        "Fine-tuned with spanbert-fast to name the relation between two entities. `spanbert_fast.RelationExtractor` "
        "opens all of it, and Transformers its encoder.",
        "feature-extraction",
        "AutoModel",
    )
    FIXED = ("entities", "metric", "negative_label")
    TEACHING = PairTeaching
    encoder: RelationEncoder

    def __init__(
        self, config: RelationConfig, model: LoadedModel, examples: Sequence[Document], report: DataReport
    ) -> None:
        super().__init__(config, model, examples, report)
        entities, reason = _entities_for(examples) if config.entities == "auto" else (config.entities, "as asked")
        self._known = self.known_labels(["relation"], {"entities": entities})
        self.labels = labels_of(examples, self._known)
        self._metric = scoring.resolved(config, [*(str(label_of(example)) for example in examples), *self._known])
        log(
            f"Entities   {entities}, {reason} (--entities)\n"
            f"Metric     {self._metric.metric}'s F1, without {self._metric.negative_label!r}"
        )
        known = model.saved.task_settings.get("markers", {})
        self._new_markers = [name for name in marker_names(entities, examples) if name not in known]
        new = {name: number for number, name in enumerate(self._new_markers, start=model.spec.vocab_size)}
        self.encoder = RelationEncoder(model.text_encoder(), self.config.seq_len, entities, known | new)

    @classmethod
    def for_data(cls, config: Any) -> tuple[type[Training[Any]], Any]:
        """Single pairs train this head, and whole documents the other."""
        if holds_documents(config.train):
            refuse_for_documents(config, "entities", "metric", "negative_label")
            return DocumentRelationTraining, config
        refuse_for_pairs(config, "max_distance", "language")
        return cls, config

    @staticmethod
    def read(config: RelationConfig, sources: Sequence[Source], is_dev: bool, report: DataReport) -> list[Document]:
        return [relation for source in sources for relation in read_relations(source, True, report)]

    @staticmethod
    def content(example: Document) -> list[Any]:
        entities = ([entity.start, entity.end, entity.label or None] for entity in ends_of(example))
        return [example.id, example.text, *entities, label_of(example)]

    @staticmethod
    def text_of(example: Document) -> Hashable:
        return example.text

    @staticmethod
    def input_of(example: Document) -> Hashable:
        return example.text, *((entity.start, entity.end) for entity in ends_of(example))

    def network(self) -> LabelNetwork:
        network = LabelNetwork(self.model.spec, self.labels, self.encoder.selected)
        self.loaded(network, self._known).add_tokens(len(self._new_markers))
        return network

    def check_dev(self, examples: Sequence[Document]) -> None:
        super().check_dev(list(self.encoder.checked(examples, self.report)))

    def predict(self, runtime: TorchRuntime[Any], examples: Sequence[Document]) -> Iterator[Classification]:
        return RelationExtractor(runtime, self.encoder, self.labels).predict(examples, report=DataReport())

    def score(self, examples: Sequence[Document], predictions: Sequence[Classification]) -> dict[str, Any]:
        gold, predicted = (
            [str(label_of(example)) for example in examples],
            [str(result.label) for result in predictions],
        )
        metrics = scoring.score(gold, predicted, self._metric)
        return {name: metrics[name] for name in ("precision", "recall", "f1")}

    def model_settings(self, dev_metrics: dict[str, Any]) -> dict[str, Any]:
        marking = {"entities": self.encoder.entities, "markers": self.encoder.markers}
        return {"seq_len": self.config.seq_len, **marking, "negative_label": self._metric.negative_label}


def _entities_for(examples: Sequence[Document]) -> tuple[str, str]:
    """Masks or markers, and the reason."""
    types = {entity.label for relation in examples for entity in ends_of(relation)}
    if "" in types:
        return "markers", "since some entities have no type"
    if len(types) == 1:
        return "markers", "since all are of one type"
    return "masks", f"since there are {len(types)} types"
