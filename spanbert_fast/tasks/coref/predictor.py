"""Resolving coreference with a fine-tuned model."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, overload

import torch

from spanbert_fast.console import Progress
from spanbert_fast.errors import InputError
from spanbert_fast.settings import check_types
from spanbert_fast.tasks.coref.config import GENRES, HeadShape, SearchLimits
from spanbert_fast.tasks.coref.document import Document
from spanbert_fast.tasks.coref.network import CorefNetwork
from spanbert_fast.tasks.coref.plain_text import Mention, mentions_of, split_text
from spanbert_fast.tasks.coref.segments import Segmenter
from spanbert_fast.tasks.inference import TrainedModel, predicting, texts_of
from spanbert_fast.training.config import Kernels, Precision


class CoreferenceResolver:
    """Finds which mentions in a text of any length refer to the same thing. Make one with `from_pretrained`."""

    def __init__(self, _network: CorefNetwork, _segmenter: Segmenter, _language: str, _genre: str | None) -> None:
        self._network, self._segmenter, self._language, self._genre = _network, _segmenter, _language, _genre

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        device: str | torch.device | None = None,
        window: int | None = None,
        singletons: bool = True,
        language: str = "en",
        genre: str | None = None,
        precision: Precision = "auto",
        kernels: Kernels = "auto",
    ) -> Self:
        """Open a model that `finetune coref` wrote. `language` is for splitting sentences."""
        if genre not in (None, *GENRES):
            raise InputError(f"--genre is {genre!r}, but it must be one of OntoNotes's: {', '.join(GENRES)}.")
        trained = TrainedModel(model, "coref", "coreference")
        settings = trained.require("seq_len", "head", "limits", "singletons")
        given: dict[str, Any] = {} if window is None else {"window": window}
        check_types(limits := SearchLimits(**settings["limits"] | given))
        network = CorefNetwork(
            trained.bert, HeadShape(**settings["head"]), limits, singletons and settings["singletons"]
        )
        trained.fill(network, device, precision, kernels)
        return cls(network, Segmenter(trained.tokenizer, settings["seq_len"]), language, genre)

    @overload
    def __call__(self, text: str) -> list[list[Mention]]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, text: Sequence[str]) -> list[list[list[Mention]]]: ...

    def __call__(self, text: str | Sequence[str]) -> list[list[Mention]] | list[list[list[Mention]]]:
        """The clusters, each a list of mentions in the text's order. A list of texts gives a list of such results."""
        documents = self._resolve([split_text(own, "", self._language) for own in texts_of(text)])
        return mentions_of(documents[0]) if isinstance(text, str) else [mentions_of(own) for own in documents]

    def _resolve(self, documents: Sequence[Document]) -> list[Document]:
        total, done, resolved = sum(len(document.words) for document in documents), 0, []
        with (
            predicting(self._network, "lower --window"),
            Progress(total, is_shown=total > self._network.limits.window) as progress,
        ):

            def show(words: int) -> None:
                progress.update(done + words, f"{done + words:,} of {total:,} words")

            for document in documents:
                segmented = self._segmenter(replace(document, genre=document.genre or self._genre))
                resolved.append(replace(document, clusters=self._network.resolve(segmented, show)))
                done += len(document.words)
        return resolved
