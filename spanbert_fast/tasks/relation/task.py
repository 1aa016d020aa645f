"""Relation extraction on the fine-tuning path."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from spanbert_fast.console import say
from spanbert_fast.tasks.classification.labels import Classification, labels_of
from spanbert_fast.tasks.classification.network import ClassifierNetwork
from spanbert_fast.tasks.classification.task import ClassificationTask
from spanbert_fast.tasks.relation import scoring
from spanbert_fast.tasks.relation.config import RelationConfig
from spanbert_fast.tasks.relation.reading import Relation, read_relations
from spanbert_fast.tasks.relation.rows import RelationCoder, marker_names


class RelationTask(ClassificationTask[Relation]):
    NAME, BEST_BY = "relation", "f1"
    CARD = (
        "Fine-tuned with spanbert-fast to name the relation between two entities. `spanbert_fast.RelationExtractor` "
        "opens all of it, and Transformers its encoder. The scores are on the dev data that chose it, in percent.",
        "feature-extraction",
        "AutoModel",
    )
    FIXED = ("entities", "metric", "negative_label")
    coder: RelationCoder

    @staticmethod
    def read(config: RelationConfig, paths: Sequence[Path], is_dev: bool) -> list[Relation]:
        return [relation for path in paths for relation in read_relations(path, needs_labels=True)]

    @staticmethod
    def source_of(example: Relation) -> Hashable:
        return example.text

    def coder_for(self, examples: Sequence[Relation]) -> RelationCoder:
        entities, reason = self.config.entities, "as asked"
        if entities == "auto":
            types = {entity.type for relation in examples for entity in (relation.subject, relation.object)}
            entities = "masks" if len(types) > 1 and None not in types else "markers"
            reason = "since some entities have no type" if None in types else f"since there are {len(types)} types"
            reason = "since all are of one type" if len(types) == 1 and None not in types else reason
        labels = labels_of(examples)
        self._metric = scoring.resolved(self.config, labels)
        say(
            f"Entities   {entities}, {reason} (--entities)\n"
            f"Metric     {self._metric.metric}'s F1, without {self._metric.negative_label!r}"
        )
        markers = dict(self.earlier_settings.get("markers", {}))
        new = [name for name in marker_names(entities, examples) if name not in markers]
        self._new_pieces = len(new)
        markers |= {name: number for number, name in enumerate(new, start=self.bert.vocab_size)}
        return RelationCoder(self.tokenizer, self.config.seq_len, entities, markers, labels)

    def check_dev(self, examples: Sequence[Relation]) -> None:
        self.coder.check(examples)
        super().check_dev(examples)

    def network(self, start: str) -> ClassifierNetwork:
        network = self.loaded(ClassifierNetwork(self.bert, self.coder.labels, self.coder.reads), start, "entities")
        network.add_pieces(self._new_pieces)
        return network

    def score(self, examples: Sequence[Relation], predictions: Sequence[Classification]) -> dict[str, Any]:
        gold, predicted = ([str(own.label) for own in side] for side in (examples, predictions))
        figures = scoring.score(gold, predicted, self._metric)
        return {name: figures[name] for name in ("precision", "recall", "f1")}

    def model_settings(self, dev_figures: dict[str, Any]) -> dict[str, Any]:
        return {"seq_len": self.config.seq_len, "entities": self.coder.entities, "markers": self.coder.markers}
