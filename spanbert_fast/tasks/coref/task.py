"""Coreference, for the commands."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from rich.console import Console

from spanbert_fast.documents.page import is_page, page
from spanbert_fast.documents.split_document import SplitDocument
from spanbert_fast.documents.splitting import language_code
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.outputs import write_output
from spanbert_fast.io.sources import Source
from spanbert_fast.io.text_files import content_suffix, without_surrogates
from spanbert_fast.tasks.coref import writing
from spanbert_fast.tasks.coref.config import CorefConfig, CorefPredictConfig, CorefScoreConfig
from spanbert_fast.tasks.coref.decoding import Clusters, clusters_in, word_clusters
from spanbert_fast.tasks.coref.reading import ANY_IN_FOLDERS, PlainText, names_of, read_documents
from spanbert_fast.tasks.coref.scoring import score_files
from spanbert_fast.tasks.task import Predicted, Prediction, Task


class CorefPrediction(Prediction[SplitDocument]):
    config: CorefPredictConfig

    @cached_property
    def _names(self) -> dict[Source, str]:
        return names_of(self.sources)

    def open(self) -> Any:
        from spanbert_fast.tasks.coref.predictor import CoreferenceResolver

        return CoreferenceResolver.from_pretrained(**self.config.opening("window", "singletons", "language", "genre"))

    def jobs(self) -> Mapping[Path | None, Sequence[Source]]:
        if self.config.format == "resolved" and language_code(self.config.language or self.predictor._language) != "en":
            raise InputError("--format resolved knows only English's pronouns. Use jsonl, and its `representatives`.")
        return self.job(ANY_IN_FOLDERS, None if self.config.format else (".jsonl", ".conll", ".conllu", ".html"))

    def read(self, source: Source) -> Iterator[SplitDocument]:
        return read_documents(source, self._names[source], PlainText(self.config.encoding, self.predictor._language))

    def needs_distinct_ids(self, out: Path | None) -> bool:
        return self._format(out) in ("conll", "conllu")

    def stored(self, result: Clusters) -> Any:
        return word_clusters(result)

    def restored(self, example: SplitDocument, stored: Any) -> Clusters:
        return clusters_in(example, stored)

    def record(self, predicted: Predicted) -> dict[str, Any]:
        return writing.record_of(predicted)

    def write(self, predictions: Iterator[Predicted], out: Path | None) -> None:
        form = self._format(out)
        if form == "jsonl":
            super().write(predictions, out)
        elif form == "html":
            write_output(out, page(map(writing.document_of, predictions)))
        elif form == "text" and not out:
            for text in writing.marked(predictions):
                Console().print(text, soft_wrap=True, end="")
        else:
            writers: dict[str, Callable[[Iterator[Predicted]], Iterator[object]]] = {
                "conll": writing.conll,
                "conllu": writing.conllu,
                "text": writing.marked,
                "resolved": partial(writing.resolved, is_for_terminal=not out and sys.stdout.isatty()),
            }
            texts = map(str, writers[form](predictions))
            write_output(out, (without_surrogates(text).encode() for text in texts))

    def _format(self, out: Path | None) -> str:
        if self.config.format:
            return self.config.format
        if is_page(out):
            return "html"
        if out:
            return next((form for form in ("conll", "conllu") if content_suffix(out).endswith(form)), "jsonl")
        return "text" if sys.stdout.isatty() else "jsonl"


def _code(settings: Mapping[str, Any]) -> str:
    return """from spanbert_fast import CoreferenceResolver
resolver = CoreferenceResolver.from_pretrained(folder)
clusters = resolver("The miller opened the old mill at dawn. She had run it for thirty years.")
print([[mention.text for mention in cluster] for cluster in clusters])"""


COREF = Task(
    name="coref",
    summary="Coreference: which mentions in a text refer to the same thing.",
    noun="document",
    finetune_config=CorefConfig,
    training="spanbert_fast.tasks.coref.training:CorefTraining",
    predict_config=CorefPredictConfig,
    prediction=CorefPrediction,
    score_config=CorefScoreConfig,
    score=score_files,
    code=_code,
    usage="--input story.txt",
)
