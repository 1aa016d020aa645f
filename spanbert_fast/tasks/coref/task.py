"""Coreference on the fine-tuning path."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import BertConfig

from spanbert_fast.console import counted, say
from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.errors import InputError
from spanbert_fast.model.flops import encoder_flops
from spanbert_fast.tasks.coref import scoring
from spanbert_fast.tasks.coref.config import CorefConfig, HeadShape, SearchLimits
from spanbert_fast.tasks.coref.document import Clusters, Document
from spanbert_fast.tasks.coref.network import CorefNetwork, batch_of
from spanbert_fast.tasks.coref.reading import read_documents
from spanbert_fast.tasks.coref.segments import Segmented, Segmenter
from spanbert_fast.tasks.task import Task
from spanbert_fast.training.checkpoint import differences
from spanbert_fast.training.optimizer import Group, Schedule
from spanbert_fast.training.step import MicroBatch

_LIMITS = tuple(field.name for field in fields(SearchLimits))
# OntoNotes has a stray singleton here and there, but does not mark them as a rule.
_SHARE_OF_SINGLETONS = 0.05


class CorefSamples:
    """One for each document: some consecutive segments of it, which depend on the sample's number in the run."""

    def __init__(self, documents: Sequence[Segmented], config: CorefConfig, bert: BertConfig) -> None:
        self._documents, self._config, self._bert = documents, config, bert

    def __len__(self) -> int:
        return len(self._documents)

    def micro_batch(self, numbers: Sequence[int], device: torch.device, first: int = 0) -> MicroBatch:
        config, passages = self._config, []
        for place, number in enumerate(numbers, start=first):
            document = self._documents[number]
            count = min(config.train_segments, document.count)
            offset = int(np.random.SeedSequence([config.seed, place]).generate_state(1)[0]) % (
                document.count - count + 1
            )
            passages.append(document.passage(offset, offset + count, config.max_span))
        lengths = np.array([len(row) for passage in passages for row in passage.rows])
        flops = encoder_flops(self._bert, lengths, lengths)
        return MicroBatch(batch_of(passages, device), (len(passages),), int(lengths.sum()), flops)


class CorefTask(Task[Document, Clusters]):
    NAME, BEST_BY, EXAMPLE = "coref", "conll_f1", "document"
    CARD = (
        "Fine-tuned with spanbert-fast to resolve coreference. `spanbert_fast.CoreferenceResolver` opens all of it, "
        "and Transformers its encoder. The scores are on the dev data that chose it, in percent.",
        "feature-extraction",
        "AutoModel",
    )
    FIXED = (
        *_LIMITS, "head_lr", "head_width", "head_dropout", "max_span", "refinements", "train_segments", "speakers",
        "genres", "singletons",
    )  # fmt: skip

    def __init__(self, config: CorefConfig, bert: BertConfig, tokenizer: HfTokenizer) -> None:
        super().__init__(config.for_encoder(bert.hidden_size, bert.max_position_embeddings), bert, tokenizer)
        self._segmenter = Segmenter(tokenizer, self.config.seq_len)
        self._limits = SearchLimits(**{name: getattr(config, name) for name in _LIMITS})

    @staticmethod
    def read(config: CorefConfig, paths: Sequence[Path], is_dev: bool) -> list[Document]:
        return read_documents(paths)

    @staticmethod
    def source_of(example: Document) -> Hashable:
        return re.sub(r"_\d+$", "", example.key) if example.genre else example.key  # OntoNotes has texts in parts.

    def encode(self, examples: Sequence[Document]) -> CorefSamples:
        config, sizes = self.config, [len(cluster) for document in examples for cluster in document.clusters or ()]
        documents = [self._segmenter(document) for document in examples if document.words]
        passages = (passage for own in documents for passage in own.windows(config.window, config.max_span))
        if not (reachable := sum(np.count_nonzero(passage.gold) for passage in passages)):
            raise InputError(
                f"{examples[0].place}: neither this nor any other training document has a mention of at most "
                f"--max-span {config.max_span} pieces. Give --train labelled files."
            )
        self._singletons = config.singletons and sizes.count(1) > _SHARE_OF_SINGLETONS * len(sizes)
        self._shape = HeadShape(
            width=config.head_width,
            max_span=config.max_span,
            refinements=config.refinements,
            speakers=config.speakers and any(document.speakers for document in examples),
            genres=config.genres and any(document.genre for document in examples),
        )
        uses = {"singletons": self._singletons, "speakers": self._shape.speakers, "genres": self._shape.genres}
        say(
            f"Mentions   {sum(sizes):,} in {counted(len(sizes), 'cluster')}; {sum(sizes) - reachable:,} cannot be "
            "learned, being wider than --max-span, across sentences or marked twice\n"
            f"Head       {config.head_width} wide, from lr {config.head_lr:g}, "
            + ", ".join(f"{'with' if is_used else 'no'} {name}" for name, is_used in uses.items())
        )
        return CorefSamples(documents, config, self.bert)

    def check_dev(self, examples: Sequence[Document]) -> None:
        if not any(document.clusters for document in examples):
            raise InputError(
                f"{examples[0].place}: neither this nor any other dev document has a mention, so no model could be "
                "chosen. Give --dev labelled files."
            )

    def network(self, start: str) -> CorefNetwork:
        network = CorefNetwork(self.bert, self._shape, self._limits, self._singletons, self.config.head_dropout)
        earlier = self.earlier_settings.get("head", {})
        if changes := differences(earlier, asdict(self._shape)):
            say(f"warning: {start} has a head of another shape, which is dropped: {'; '.join(changes.values())}.")
        return network.load(start, replaced=["coref"] if changes else [])

    def groups(self, schedule: Schedule) -> Sequence[Group]:
        return [Group("coref.", Schedule(self.config.head_lr, 0, schedule.steps), self.config.clip_norm, 0.0)]

    def predict(self, network: CorefNetwork, examples: Sequence[Document]) -> Iterator[Clusters]:
        return (network.resolve(self._segmenter(document)) for document in examples)

    def score(self, examples: Sequence[Document], predictions: Sequence[Clusters]) -> dict[str, Any]:
        keys = (document.clusters or [] for document in examples)
        return scoring.score(zip(keys, predictions, strict=True), self.config.singletons)

    def model_settings(self, dev_figures: dict[str, Any]) -> dict[str, Any]:
        head = {"head": asdict(self._shape), "limits": asdict(self._limits), "singletons": self._singletons}
        return {"seq_len": self.config.seq_len, **head}
