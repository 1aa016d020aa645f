"""Finding entities with a fine-tuned model."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.data.tokenised import Tokenised
from spanbert_fast.documents.document import Document
from spanbert_fast.formats.tags import prefix_and_type
from spanbert_fast.inference.documents import WindowedPredictor, checked_threshold
from spanbert_fast.inference.model import AnyDevice, Machine
from spanbert_fast.inference.opening import load_fine_tuned
from spanbert_fast.inference.runtime import Runtime
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.sequence import SpannedText
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.runtime.options import Kernels, PredictionPrecision
from spanbert_fast.tasks.entities.decoding import between_spaces, from_spans, from_tags
from spanbert_fast.tasks.entities.encoding import SpanRules, windows_with_spans


class EntityTagger(WindowedPredictor[Any]):
    """Finds the entities in a text of any length. Make one with `from_pretrained`."""

    _decisions_noun = "entities"

    def __init__(
        self,
        _runtime: Runtime,
        _encoder: TextEncoder,
        _seq_len: int,
        _labels: Sequence[str],
        _rules: SpanRules | None,
        _threshold: float,
        _language: str = "en",
    ) -> None:
        """With no rules, it runs a token classifier, whose labels are tags."""
        super().__init__(_runtime, _encoder, bool(_rules and _rules.by_character), _language)
        self._seq_len, self._labels, self._rules, self._threshold = _seq_len, _labels, _rules, _threshold
        self._label_names = _labels if _rules else [prefix_and_type(tag)[1] for tag in _labels if tag != "O"]

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        revision: str | None = None,
        device: AnyDevice = None,
        seq_len: int | None = None,
        threshold: float | None = None,
        precision: PredictionPrecision = "auto",
        kernels: Kernels = "auto",
    ) -> Self:
        """Load one of our models, or any encoder's `ForTokenClassification`.

        `threshold` is the least probability of an entity. Left out, it is the model's own, if it has one.
        """
        trained = load_fine_tuned(model, revision, ["entities"], "entity")
        length = trained.sequence_length(seq_len, 512)
        if trained.settings:
            settings = trained.require("types", "rules", "head_width")
            labels, rules = settings["types"], SpanRules(**settings["rules"])
        else:
            labels, rules = trained.labels, None
        least = checked_threshold(threshold, trained.settings.get("threshold", 0))
        runtime = trained.load(
            partial(_network, len(labels), trained.settings.get("head_width")), Machine(device, precision, kernels)
        )
        if not rules and all(label.startswith("LABEL_") for label in labels):
            raise InputError(
                f"{trained.name}: its tags have no names, only such as {labels[0]}, so its entities cannot be "
                "told from the rest. Write the tags into id2label in its config.json."
            )
        return cls(runtime, trained.text_encoder, length, labels, rules, least, trained.settings.get("language", "en"))

    def _parts(self, text: Tokenised) -> Iterator[tuple[SpannedText, Any]]:
        template = self._text_encoder.template
        if self._rules:
            yield from windows_with_spans(text, self._rules, template, self._seq_len)
            return
        room = template.room(self._seq_len, 1)
        for window in text.windows(room, room // 8, room // 8):
            shift = len(template.before) - window.start
            core = slice(window.core.start + shift, window.core.stop + shift)
            yield SpannedText(text.sequence(window, template)), core

    def _marked(self, text: Tokenised, results: Iterator[tuple[Any, NDArray[np.float32]]]) -> Document:
        if self._rules:
            entities = from_spans(text, results, self._labels, self._threshold, self._rules.nests)
        else:
            entities = from_tags(text, results, self._labels, self._threshold, self._goes_on(text))
        return replace(text.document.unmarked(), entities=entities)

    def _decisions(self, result: Document) -> list[tuple[int, int, str | None]]:
        return [(entity.start, entity.end, entity.label) for entity in result.entities or ()]

    def _goes_on(self, text: Tokenised) -> NDArray[np.bool_]:
        """Whether each token is the rest of a word, as the model saw words in its training."""
        return self._text_encoder.go_on(text.ids) if self._text_encoder.splits_at_punctuation else between_spaces(text)


def _network(labels: int, head_width: int | None, spec: EncoderSpec) -> Any:
    from spanbert_fast.model.task_heads import TaggingNetwork
    from spanbert_fast.tasks.entities.head import EntityNetwork

    return EntityNetwork(spec, labels, head_width) if head_width else TaggingNetwork(spec, labels)
