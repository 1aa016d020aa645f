"""Entity recognition on the fine-tuning path."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from spanbert_fast.data.tokenised import Tokenised, tokenised
from spanbert_fast.documents.characters import UNSPACED
from spanbert_fast.documents.document import Document, Entity
from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.io.data_report import DataReport, Note, noting
from spanbert_fast.io.messages import counted, log
from spanbert_fast.model.exchange import rows_from
from spanbert_fast.model.opening import LoadedModel
from spanbert_fast.model.saved import SavedModel
from spanbert_fast.model.spans import outputs_for
from spanbert_fast.ops.cross_entropy import NO_LABEL
from spanbert_fast.tasks.entities import task
from spanbert_fast.tasks.entities.encoding import SpanRules, needs_characters, tokens_of, windows_with_spans
from spanbert_fast.tasks.entities.head import HEAD_WIDTH, EntityNetwork
from spanbert_fast.tasks.entities.partial import PartialEntities
from spanbert_fast.tasks.entities.predictor import EntityTagger
from spanbert_fast.tasks.entities.teaching import EntityTeaching
from spanbert_fast.tasks.labels import listed
from spanbert_fast.tasks.span_training import THRESHOLDS, Sample, SpanTraining

_LOG_ODDS_AGAINST_A_NEW_TYPE = 3.0


class EntityTraining(SpanTraining):
    TEACHING, PARTIAL = EntityTeaching, PartialEntities()
    KEY = PART = HEAD = "entities"
    CARD = (
        "Fine-tuned with spanbert-fast to find entities. `spanbert_fast.EntityTagger` opens all of it, and "
        "Transformers its encoder.",
        "feature-extraction",
        "AutoModel",
    )
    FIXED = ("max_span", "language")
    LABELS = "types"

    def __init__(self, config: Any, model: LoadedModel, examples: Sequence[Document], report: DataReport) -> None:
        super().__init__(config, model, examples, report)
        texts = tokenised(examples, self.encoder, language=config.language)
        earlier = model.saved.task_settings["rules"] if self.known and config.keep_labels else {}
        if by_character := earlier.get("by_character") or needs_characters(texts):
            log("Scripts with no spaces are read a character at a time, since entities lie inside the model's tokens.")
            texts = tokenised(examples, self.encoder, by_character, config.language)
        allowed = {name: True for name, value in earlier.items() if value is True}  # Its old types may need these.
        self._rules = rules = replace(SpanRules.of(texts, config.max_span, by_character), **allowed)
        count = sum(len(document.entities or ()) for document in examples)
        log(
            f"Entities   {count:,} of {counted(len(self.labels), 'type')}: {listed(self.labels, 6)}\n"
            f"Spans      {'nested' if rules.nests else 'flat'}, of up to {rules.max_span} tokens (--max-span)"
        )
        with noting("case", self.report) as note:
            samples = [sample for text in texts for sample in self._samples_of(text, note)]
        self.keep_samples(samples)

    @classmethod
    def settings_of(cls, start: SavedModel) -> Mapping[str, Any]:
        settings = super().settings_of(start)
        return {**settings, **settings.get("rules", {})}

    @staticmethod
    def spans_of(example: Document) -> Sequence[str]:
        """A script with no spaces may come to be read a character at a time."""
        return [UNSPACED.sub(r" \g<0>", entity.text) for entity in example.entities or ()]

    def _tokenised(self, documents: Sequence[Document]) -> list[Tokenised]:
        return tokenised(documents, self.encoder, self._rules.by_character, self.config.language)

    def _samples_of(self, text: Tokenised, note: Note) -> Iterator[Sample]:
        entities, location = text.document.entities or (), text.document.place
        waiting: dict[tuple[int, int], int] = {}
        for number, (first, last) in enumerate(tokens_of(text, entities).tolist()):
            entity = entities[number]
            if waiting.setdefault((first, last), number) != number:
                note(
                    "an entity has the tokens of another, whose type alone is learned",
                    location,
                    entity.text,
                    lost="entities",
                )
            elif first <= last and (text.starts[first] < entity.start or text.ends[last] > entity.end):
                note("an entity ends or begins inside a token, and is learned with all of it", location, entity.text)
        for sequence, spans in windows_with_spans(text, self._rules, self.encoder.template, self.config.seq_len, True):
            targets = np.where(text.are_labelled(spans), self.no_label(text.document), NO_LABEL).astype(np.int16)
            for row, span in enumerate(map(tuple, spans.tolist())):
                if span in waiting:
                    targets[row] = self.numbers[entities[waiting.pop(span)].label]
            yield sequence, targets
        for (first, last), number in waiting.items():
            is_too_long = last - first >= self._rules.max_span  # By default few are, so any more are meant.
            if is_too_long:
                cause = "is longer than --max-span"
            elif (
                (self._rules.cuts_words or text.is_word_edge[[first, last + 1]].all())
                and first <= last
                and (self._rules.crosses_lines or text.lines[first] == text.lines[last])
            ):
                cause = "does not fit in a window of --seq-len, or crosses a blank line"
            else:
                cause = "cuts a word or crosses lines"
            note(
                f"an entity {cause}, and is not learned",
                location,
                entities[number].text,
                lost="" if is_too_long else "entities",
            )
        for entity in _clashing(entities, self._rules.nests):
            note("an entity overlaps another, and the model will give only one of the two", location, entity.text)

    def network(self) -> EntityNetwork:
        """A type that the starting model lacks begins as a less likely copy of one that it has, so as to upset none."""
        sources = [label if label in self.known or not self.known else self.known[0] for label in self.labels]
        outputs = rows_from(outputs_for(sources), outputs_for(self.known))
        rearranged = {
            "entities.tokens.weight": outputs,
            "entities.tokens.bias": outputs,
            "entities.widths.weight": rows_from(sources, self.known, dimension=1),
        }
        network = self.loaded(EntityNetwork(self.model.spec, len(self.labels), HEAD_WIDTH), rearranged)
        if not network.untrained_heads:
            new = [number for number, label in enumerate(self.labels) if label not in self.known]
            network.entities.widths.weight.data[:, new] -= _LOG_ODDS_AGAINST_A_NEW_TYPE
        return network

    def predict(self, runtime: TorchRuntime[Any], examples: Sequence[Document]) -> Iterator[Document]:
        return EntityTagger(
            runtime, self.encoder, self.window, self.labels, self._rules, min(THRESHOLDS), self.config.language
        ).predict(examples)

    metrics = staticmethod(task.score)

    def model_settings(self, dev_metrics: dict[str, Any]) -> dict[str, Any]:
        head = {"types": self.labels, "rules": asdict(self._rules), "head_width": HEAD_WIDTH}
        return super().model_settings(dev_metrics) | head


def _clashing(entities: Sequence[Entity], nests: bool) -> Iterator[Entity]:
    """Those that cross an earlier one or, unless entities nest, lie inside one."""
    around: list[Entity] = []
    for entity in sorted(entities, key=lambda entity: (entity.start, -entity.end)):
        around = [other for other in around if other.end > entity.start]
        if any(
            other.end < entity.end or not (nests or (other.start, other.end) == (entity.start, entity.end))
            for other in around
        ):
            yield entity
        around.append(entity)
