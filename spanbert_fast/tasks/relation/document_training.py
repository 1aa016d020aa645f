"""Relations on whole documents, on the fine-tuning path."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from spanbert_fast.data.tokenised import Tokenised, tokenised
from spanbert_fast.documents.document import Complete, Document
from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.io.data_report import DataReport, Note, noting
from spanbert_fast.io.messages import counted, log
from spanbert_fast.model.exchange import rows_from
from spanbert_fast.model.opening import LoadedModel
from spanbert_fast.model.saved import SavedModel
from spanbert_fast.ops.cross_entropy import NO_LABEL
from spanbert_fast.tasks.labels import listed
from spanbert_fast.tasks.relation.document_encoding import PairRules, windows_with_pairs
from spanbert_fast.tasks.relation.document_head import HEAD_WIDTH, PairNetwork
from spanbert_fast.tasks.relation.document_predictor import RelationFinder
from spanbert_fast.tasks.relation.partial import PartialRelations
from spanbert_fast.tasks.relation.scoring import score_documents
from spanbert_fast.tasks.relation.teaching import DocumentRelationTeaching
from spanbert_fast.tasks.span_training import THRESHOLDS, Sample, SpanTraining


class DocumentRelationTraining(SpanTraining):
    KEY, PART, HEAD = "document-relations", "relations", "pairs"
    CARD = (
        "Fine-tuned with spanbert-fast to find the relations among a document's entities. `spanbert_fast.Extractor` "
        "opens all of it, and Transformers its encoder.",
        "feature-extraction",
        "AutoModel",
    )
    FIXED = ("max_distance", "language")
    LABELS = "labels"
    TEACHING, PARTIAL = DocumentRelationTeaching, PartialRelations()

    def __init__(self, config: Any, model: LoadedModel, examples: Sequence[Document], report: DataReport) -> None:
        super().__init__(config, model, examples, report)
        texts = tokenised(examples, self.encoder, language=config.language)
        room = self.encoder.template.room(self.config.seq_len, 1)
        rules = PairRules.of(texts, config.max_distance, room)
        if self.known and config.keep_labels:
            farthest = room // 2 if config.max_distance is None else config.max_distance
            rules = rules.with_pairs_of(PairRules(**model.saved.task_settings["rules"]), farthest)
        self._rules = rules
        with noting("relation", self.report) as note:
            samples = [sample for text in texts for sample in self._samples_of(text, note)]
            count = sum(len(document.relations or ()) for document in examples)
            log(
                f"Relations  {count:,} with {counted(len(self.labels), 'label')}: {listed(self.labels, 6)}\n"
                f"Pairs      {sum(len(targets) for _, targets in samples):,} of {counted(len(rules.pairs), 'kind')}, "
                f"at most {rules.max_distance} tokens apart (--max-distance)"
                + ("" if rules.max_sentences else " and within a sentence")
            )
        self.keep_samples(samples, self.config.seq_len - room + 4 * rules.max_distance)

    @classmethod
    def settings_of(cls, start: SavedModel) -> Mapping[str, Any]:
        return start.task_settings if start.task_settings.get("name") == "relation" else {}

    def _samples_of(self, text: Tokenised, note: Note) -> Iterator[Sample]:
        waiting: dict[tuple[int, int], str] = {}
        for relation in text.document.relations or ():
            if waiting.setdefault((relation.subject, relation.object), relation.label) != relation.label:
                note(
                    "its pair has another label, which alone is learned",
                    text.document.place,
                    relation.label,
                    lost="relations",
                )
        entities, complete = text.document.entities or (), text.document.complete or Complete()
        are_labelled = np.array([complete.has_span(entity.start, entity.end) for entity in entities], np.bool_)
        for sequence, pairs in windows_with_pairs(text, self._rules, self.encoder.template, self.config.seq_len):
            targets = np.where(are_labelled[pairs].all(1), self.no_label(text.document), NO_LABEL).astype(np.int16)
            for row, pair in enumerate(map(tuple, pairs.tolist())):
                if pair in waiting:
                    targets[row] = self.numbers[waiting.pop(pair)]
            yield sequence, targets
        for ends, label in waiting.items():
            firsts, lasts = text.covering([(entities[end].start, entities[end].end) for end in ends]).T
            is_far = firsts.max() - lasts.min() - 1 > self._rules.max_distance
            cause = "too far apart for --max-distance" if is_far else "more sentences apart than nearly all others"
            lost = "relations" if self.config.max_distance is None else ""  # Otherwise it is meant.
            note(f"its entities are {cause}, so it is not learned", text.document.place, label, lost=lost)

    def network(self) -> PairNetwork:
        network = PairNetwork(self.model.spec, sum(self._rules.feature_sizes), len(self.labels), HEAD_WIDTH)
        earlier = PairRules(**self.model.saved.task_settings["rules"]) if self.known else self._rules
        outputs = rows_from([None, *self.labels], [None, *self.known])
        rearranged = {
            "pairs.output.weight": outputs,
            "pairs.output.bias": outputs,
            "pairs.features.weight": rows_from(self._rules.feature_names, earlier.feature_names),
        }
        return self.loaded(network, rearranged)

    def predict(self, runtime: TorchRuntime[Any], examples: Sequence[Document]) -> Iterator[Document]:
        finder = RelationFinder(
            runtime,
            self.encoder,
            self.window,
            self.labels,
            self._rules,
            min(THRESHOLDS),
            self.config.language,
            skips_unknown_types=True,
        )
        return finder.predict(examples)

    metrics = staticmethod(score_documents)

    def model_settings(self, dev_metrics: dict[str, Any]) -> dict[str, Any]:
        head = {"labels": self.labels, "rules": asdict(self._rules), "head_width": HEAD_WIDTH}
        return super().model_settings(dev_metrics) | head
