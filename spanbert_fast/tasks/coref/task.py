"""Coreference, for the commands."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from spanbert_fast.documents.document import Document
from spanbert_fast.documents.splitting import language_code
from spanbert_fast.documents.words import mentions_in, word_clusters
from spanbert_fast.formats.coreference import PlainText, names_of, read_split_documents
from spanbert_fast.formats.page import page
from spanbert_fast.formats.registry import COREF_INPUTS
from spanbert_fast.formats.rows import TABLE_SUFFIXES, Rows, rows_of
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.outputs import check_output
from spanbert_fast.io.sources import Source, paths_among
from spanbert_fast.io.text_files import content_suffix, without_surrogates
from spanbert_fast.tasks.coref import writing
from spanbert_fast.tasks.coref.config import CorefConfig, CorefPredictConfig, CorefScoreConfig
from spanbert_fast.tasks.coref.decoding import Clusters
from spanbert_fast.tasks.coref.scoring import score_files
from spanbert_fast.tasks.task import Predicted, Task, TaskFiles, Writer


def _documents_of(results: Iterator[Predicted]) -> Iterator[Document]:
    return (replace(d.unmarked(), clusters=mentions_in(d, record["clusters"])) for d, record in results)


class CorefFiles(TaskFiles):
    NOUN = "document"
    accepted = COREF_INPUTS

    def __init__(self, config: CorefPredictConfig) -> None:
        super().__init__(config, "spanbert_fast.tasks.coref.predictor:CoreferenceResolver.from_pretrained")
        self._names: dict[Source, str] = {}

    def read(self, source: Source, report: DataReport) -> Iterator[Document]:
        plain = PlainText(self.config.encoding, self.predictor._language)
        return read_split_documents(source, self._names[source], plain, report=report)

    def record(self, example: Document, result: Clusters, file: dict[str, str]) -> dict[str, Any]:
        record: dict[str, Any] = {"doc_key": example.id, **file, "sentences": example.sentence_words}
        record["clusters"] = [list(map(list, cluster)) for cluster in word_clusters(result)]
        record["representatives"] = [cluster.index(cluster.representative) for cluster in result]
        if example.genre:
            record["genre"] = example.genre
        if example.speakers:
            speakers = iter(example.speakers)
            record["speakers"] = [[next(speakers) or "-" for _ in sentence] for sentence in example.sentence_words]
        if not example.origin.is_joined:
            record["mentions"] = result.to_dict()["clusters"]
        return record

    def table(self, results: Iterator[Predicted]) -> Rows:
        return rows_of(_documents_of(results))

    def outputs(self, find: Callable[[], list[Source]]) -> Mapping[Path | None, Sequence[Source]]:
        config = self.config
        if config.format == "resolved" and language_code(config.language or self.predictor._language) != "en":
            raise InputError("--format resolved knows only English's pronouns. Use jsonl, and its `representatives`.")
        sources = find()
        self._names = names_of(sources)
        suffixes = None if config.format else (".jsonl", ".conll", ".conllu", ".html", *TABLE_SUFFIXES)
        return {check_output(config.out, paths_among(sources), suffixes): sources}

    def writer(self, out: Path | None) -> Writer:
        is_terminal, suffix = not out and sys.stdout.isatty(), content_suffix(out) if out else ""
        by_suffix = next((name for name in ("conll", "conllu", "html") if suffix.endswith(name)), "jsonl")
        name = self.config.format or ("text" if is_terminal else by_suffix)
        if name == "jsonl":
            return super().writer(None if self.config.format else out)

        def write(results: Iterator[Predicted]) -> Iterable[bytes]:
            documents = _documents_of(results)
            if name == "html":
                return page(documents)
            return (without_surrogates(text).encode() for text in writing.as_text(documents, name, is_terminal))

        return Writer(write, needs_distinct_ids=name in ("conll", "conllu"))


def _code(settings: Mapping[str, Any]) -> str:
    return """from spanbert_fast import CoreferenceResolver
resolver = CoreferenceResolver.from_pretrained(folder)
clusters = resolver("The miller opened the old mill at dawn. She had run it for thirty years.")
print([[mention.text for mention in cluster] for cluster in clusters])"""


COREF = Task(
    name="coref",
    summary="Coreference: which mentions in a text refer to the same thing.",
    finetune_config=CorefConfig,
    training="spanbert_fast.tasks.coref.training:CorefTraining",
    predict_config=CorefPredictConfig,
    files=CorefFiles,
    score_config=CorefScoreConfig,
    score=score_files,
    code=_code,
    usage="--input story.txt",
)
