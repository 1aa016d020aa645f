"""Coreference on the fine-tuning path."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np
import torch

from spanbert_fast.data.segments import Segmenter
from spanbert_fast.documents.document import Document, WordClusters
from spanbert_fast.documents.words import word_clusters
from spanbert_fast.formats.coreference import read_annotated
from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import counted, log
from spanbert_fast.io.settings import values_of
from spanbert_fast.io.sources import Source
from spanbert_fast.model.flops import encoder_flops
from spanbert_fast.model.opening import LoadedModel
from spanbert_fast.model.saved import SavedModel
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.tasks.coref import scoring
from spanbert_fast.tasks.coref.config import CorefConfig
from spanbert_fast.tasks.coref.encoding import EncodedDocument
from spanbert_fast.tasks.coref.head import CorefNetwork, batch_of
from spanbert_fast.tasks.coref.predictor import CoreferenceResolver
from spanbert_fast.tasks.coref.shape import HeadShape, SearchLimits
from spanbert_fast.tasks.coref.teaching import CorefTeaching
from spanbert_fast.tasks.training import Training
from spanbert_fast.training.optimizer import Group, Schedule
from spanbert_fast.training.step import MicroBatch

# OntoNotes has a stray singleton here and there, but does not mark them as a rule.
_SHARE_OF_SINGLETONS = 0.05


class CorefSamples:
    """One for each document: some consecutive segments of it, which depend on the sample's number in the run."""

    longest = 0

    def __init__(
        self, documents: Sequence[EncodedDocument], spec: EncoderSpec, shape: HeadShape, segments: int, seed: int
    ) -> None:
        self.documents, self._spec, self._shape, self._segments, self._seed = documents, spec, shape, segments, seed

    def __len__(self) -> int:
        return len(self.documents)

    def micro_batch(self, numbers: Sequence[int], device: torch.device, first: int = 0) -> MicroBatch:
        windows = []
        for index, number in enumerate(numbers, start=first):
            document = self.documents[number]
            count = min(self._segments, len(document.segments))
            draw = int(np.random.SeedSequence([self._seed, index]).generate_state(1)[0])
            # The paper's draw seldom reaches a document's ends. The light head's may begin outside, and is moved in.
            last, margin = len(document.segments) - count, count // 2 if self._shape.kind == "light" else 0
            offset = min(max(0, draw % (last + 1 + 2 * margin) - margin), last)
            windows.append(document.window(range(offset, offset + count), self._shape.max_span))
        lengths = np.array([len(sequence) for window in windows for sequence in window.sequences])
        flops = encoder_flops(self._spec, lengths, lengths)
        return MicroBatch(batch_of(windows, device), (len(windows),), int(lengths.sum()), flops)


class CorefTraining(Training[Document]):
    KEY, BEST_BY = "coref", "conll_f1"
    NOUN = "document"
    CARD = (
        "Fine-tuned with spanbert-fast to resolve coreference. `spanbert_fast.CoreferenceResolver` opens all of it, "
        "and Transformers its encoder.",
        "feature-extraction",
        "AutoModel",
    )
    FIXED = (
        "window", "spans_per_piece", "max_spans", "antecedents", "head_lr", "head_width", "head_dropout", "max_span",
        "refinements", "train_segments", "speakers", "genres", "singletons", "head", "language",
    )  # fmt: skip
    TEACHING = CorefTeaching

    def __init__(self, config: Any, model: LoadedModel, examples: Sequence[Document], report: DataReport) -> None:
        super().__init__(config, model, examples, report)
        self._segmenter = Segmenter(model.text_encoder(), config.seq_len)
        self._limits = SearchLimits(**values_of(config, SearchLimits))
        self._cluster_sizes = sizes = [len(cluster) for document in examples for cluster in document.clusters or ()]
        self._singletons = config.singletons and sizes.count(1) > _SHARE_OF_SINGLETONS * len(sizes)
        earlier = self.settings_of(model.saved)
        self._earlier = earlier if earlier.get("kind") == config.head else {}
        self._shape = HeadShape(
            width=config.head_width,
            max_span=config.max_span,
            refinements=config.refinements,
            speakers=config.speakers and self._earlier.get("speakers", any(d.speakers for d in examples)),
            genres=config.genres and self._earlier.get("genres", any(d.genre for d in examples)),
            kind=config.head,
        )

    @classmethod
    def settings_of(cls, start: SavedModel) -> Mapping[str, Any]:
        settings = super().settings_of(start)
        return {**settings, **asdict(HeadShape(**settings["head"]))} if "head" in settings else {}

    @staticmethod
    def read(config: CorefConfig, sources: Sequence[Source], is_dev: bool, report: DataReport) -> list[Document]:
        return read_annotated(sources, config.language or "en", report)

    @classmethod
    def counts(cls, examples: Sequence[Document]) -> dict[str, int]:
        mentions = sum(len(cluster) for document in examples for cluster in document.clusters or ())
        return {"example": len(examples), "mentions": mentions}

    @staticmethod
    def input_of(example: Document) -> Hashable:
        return tuple(example.word_texts)

    @staticmethod
    def spans_of(example: Document) -> Sequence[str]:
        spans = chain.from_iterable(word_clusters(example.clusters))
        return [" ".join(example.word_texts[first : last + 1]) for first, last in spans]

    @staticmethod
    def content(example: Document) -> list[Any]:
        return [example.id, example.sentence_words, word_clusters(example.clusters), example.speakers, example.genre]

    @staticmethod
    def text_of(example: Document) -> Hashable:
        return re.sub(r"_\d+$", "", example.id) if example.genre else example.id  # OntoNotes has texts in parts.

    def samples(self) -> CorefSamples:
        config, sizes, samples = self.config, self._cluster_sizes, self.encoded(self.examples)
        documents = samples.documents
        windows = (window for document in documents for window in document.windows(config.window, config.max_span))
        reachable = sum(np.count_nonzero(window.gold) for window in windows)
        if not reachable:
            raise InputError(
                f"{self.examples[0].place}: neither this nor any other training document has a mention of at most "
                f"--max-span {config.max_span} tokens. Give --train labelled files."
            )
        uses = {"singletons": self._singletons, "speakers": self._shape.speakers, "genres": self._shape.genres}
        log(
            f"Mentions   {sum(sizes):,} in {counted(len(sizes), 'cluster')}; {sum(sizes) - reachable:,} cannot be "
            "learned, being wider than --max-span, across sentences or marked twice\n"
            f"Head       {config.head}, {config.head_width} wide, from lr {config.head_lr:g}, "
            + ", ".join(f"{'with' if is_used else 'no'} {name}" for name, is_used in uses.items())
        )
        return samples

    def encoded(self, examples: Sequence[Document]) -> CorefSamples:
        documents = [EncodedDocument(document, self._segmenter(document)) for document in examples if document.words]
        return CorefSamples(documents, self.model.spec, self._shape, self.config.train_segments, self.config.seed)

    def network(self) -> CorefNetwork:
        network = CorefNetwork(self.model.spec, self._shape, self._limits, self._singletons, self.config.head_dropout)
        is_kept = all(self._earlier.get(name) == value for name, value in asdict(self._shape).items())
        return network.load_for_training(self.model.saved, replaced=[] if is_kept else ["coref"])

    def groups(self, schedule: Schedule) -> Sequence[Group]:
        return [Group("coref.", Schedule(self.config.head_lr, 0, schedule.steps), self.config.clip_norm, 0.0)]

    def check_dev(self, examples: Sequence[Document]) -> None:
        if not any(document.clusters for document in examples):
            raise InputError(
                f"{examples[0].place}: neither this nor any other dev document has a mention, so no model could be "
                "chosen. Give --dev labelled files."
            )

    def predict(self, runtime: TorchRuntime[Any], examples: Sequence[Document]) -> Iterator[WordClusters]:
        return map(word_clusters, CoreferenceResolver(runtime, self._segmenter).predict(examples))

    def score(self, examples: Sequence[Document], predictions: Sequence[WordClusters]) -> dict[str, Any]:
        keys = (word_clusters(document.clusters) for document in examples)
        return scoring.score(zip(keys, predictions, strict=True), self.config.singletons)

    def model_settings(self, dev_metrics: dict[str, Any]) -> dict[str, Any]:
        head = {"head": asdict(self._shape), "limits": asdict(self._limits), "singletons": self._singletons}
        return {"seq_len": self.config.seq_len, "language": self.config.language, **head}
