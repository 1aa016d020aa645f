"""Resolving coreference with a fine-tuned model."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, Self, cast, overload

from spanbert_fast.data.segments import Segmenter
from spanbert_fast.documents.document import Document
from spanbert_fast.documents.words import GENRES, mentions_in
from spanbert_fast.formats.coreference import as_split_document
from spanbert_fast.inference.exported import ExportedModel
from spanbert_fast.inference.model import AnyDevice, Machine
from spanbert_fast.inference.opening import load_fine_tuned
from spanbert_fast.inference.predictor import OnProgress, Predictor, numbered, texts_of
from spanbert_fast.inference.runtime import Runtime, groups
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.runtime.options import Kernels, PredictionPrecision
from spanbert_fast.tasks.coref.decoding import Clusters, Linked, decode
from spanbert_fast.tasks.coref.encoding import EncodedDocument, Window
from spanbert_fast.tasks.coref.linking import SCORES, VECTORS, ExportedSteps, Linking, LinkingOnLogits
from spanbert_fast.tasks.coref.shape import HeadShape, SearchLimits


class _Part(NamedTuple):
    document: Document
    window: Window | None
    """None for a document with no words."""

    @property
    def share_done(self) -> float:
        """Of the document, after this part."""
        return (int(self.window.words[-1]) + 1) / len(self.document.word_texts) if self.window else 1


class CoreferenceResolver(Predictor[Clusters]):
    """Finds which mentions in a text of any length refer to the same thing. Make one with `from_pretrained`."""

    _NOUN = "document"
    _decisions_noun = "links"

    def __init__(
        self,
        _runtime: Any,
        _segmenter: Segmenter,
        _language: str = "en",
        _genre: str | None = None,
        _singletons: bool = True,
        _linking: Linking | None = None,
    ) -> None:
        """With no `_linking`, the runtime is PyTorch's, whose network has the head."""
        self._runtime, self._segmenter, self._language, self._genre = _runtime, _segmenter, _language, _genre
        self._linking: Linking = _linking or _runtime.network
        self._singletons = _singletons and self._linking.singletons
        self._text_encoder = _segmenter.encoder

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        revision: str | None = None,
        device: AnyDevice = None,
        window: int | None = None,
        singletons: bool = True,
        language: str | None = None,
        genre: str | None = None,
        precision: PredictionPrecision = "auto",
        kernels: Kernels = "auto",
    ) -> Self:
        """Load a model that `finetune coref` wrote, or its export.

        `language` is for splitting sentences, and by default its own.
        """
        if genre not in (None, *GENRES):
            raise InputError(f"--genre is {genre!r}, but it must be one of OntoNotes's: {', '.join(GENRES)}.")
        trained = load_fine_tuned(model, revision, ["coref"], "coreference")
        settings = trained.require("seq_len", "head", "limits", "singletons")
        limits = SearchLimits(**settings["limits"] | ({} if window is None else {"window": window}))
        shape, machine = HeadShape(**settings["head"]), Machine(device, precision, kernels)

        def network(spec: EncoderSpec) -> Any:
            from spanbert_fast.tasks.coref.head import CorefNetwork

            return CorefNetwork(spec, shape, limits, settings["singletons"])

        runtime, linking = trained.load(network, machine), None
        if isinstance(trained, ExportedModel):
            steps = ExportedSteps(shape, trained.small_graph(SCORES), trained.small_graph(VECTORS))
            linking = LinkingOnLogits(steps, limits, settings["singletons"])
        language = language or settings.get("language", "en")
        return cls(runtime, Segmenter(trained.text_encoder, settings["seq_len"]), language, genre, singletons, linking)

    @overload
    def __call__(self, text: str) -> Clusters: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, text: Sequence[str]) -> list[Clusters]: ...

    def __call__(self, text: str | Sequence[str]) -> Clusters | list[Clusters]:
        """The clusters, each a list of mentions in the text's order. A list of texts gives a list of such results."""
        results = self._all(texts_of(text))
        return results[0] if isinstance(text, str) else results

    def predict(
        self, inputs: Iterable[Any], *, on_progress: OnProgress | None = None, report: DataReport | None = None
    ) -> Iterator[Clusters]:
        """Yield the clusters of each text, or of each dict with a `text` or with `sentences` of words, in order."""
        return self._results(self._examples(inputs), report, on_progress)

    def _results(
        self, examples: Iterator[Document], report: DataReport | None, on_progress: OnProgress | None = None
    ) -> Iterator[Clusters]:
        """A book is one example, so progress is told after each window."""
        done, links = 0, []
        for part, window_links in self._linked(self._parts(examples)):
            if window_links:
                links.append(window_links)
            if on_progress:
                on_progress(done + part.share_done)
            if part.share_done == 1:
                yield Clusters(mentions_in(part.document, decode(links, self._singletons)), part.document.text)
                done, links = done + 1, []

    def _examples(self, inputs: Iterable[Any]) -> Iterator[Document]:
        return (as_split_document(item, location, self._language) for location, item in numbered(inputs))

    def _decisions(self, result: Clusters) -> Iterator[tuple[Any, Any]]:
        """Each mention, with the one before it in its cluster, if any."""
        for cluster in result:
            yield from pairwise([None, *((mention.start, mention.end) for mention in cluster)])

    def _through(self, wrap: Callable[[Runtime], Runtime]) -> Self:
        """For the light head."""
        other, linking = super()._through(wrap), cast(Any, self._linking)
        if not isinstance(linking, LinkingOnLogits):
            other._linking = LinkingOnLogits(linking.coref, linking.limits, linking.singletons)
        return other

    def _parts(self, documents: Iterable[Document]) -> Iterator[_Part]:
        for document in documents:
            encoded = EncodedDocument(replace(document, genre=document.genre or self._genre), self._segmenter(document))
            if not document.word_texts:
                yield _Part(document, None)
            for window in encoded.windows(self._linking.limits.window, self._linking.shape.max_span):
                yield _Part(document, window)

    def _linked(self, parts: Iterable[_Part]) -> Iterator[tuple[_Part, Linked | None]]:
        """The windows of several short documents are run at once."""
        link = self._linking.linker(self._runtime)
        for group in groups(parts, _size_of, min(self._runtime.batch_tokens, self._linking.limits.window)):
            windows = [part.window for part in group if part.window]
            linked = iter(link(windows) if windows else ())
            yield from ((part, next(linked) if part.window else None) for part in group)


def _size_of(part: _Part) -> int:
    return len(part.window.words) if part.window else 1
