"""A trained model together with a tokenizer that fits it."""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from spanbert_fast.data.config import DEFAULT_TOKENIZER
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.data.tokenizer import load_tokenizer, vocabulary_size
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import check_version
from spanbert_fast.io.messages import counted, log
from spanbert_fast.model.saved import SavedModel, read_model
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.model.weight_files import folder_of

_CASED_BERT_TOKENS = 28_996
INPUT_FORMAT = 2


@dataclass(frozen=True)
class LoadedModel:
    saved: SavedModel
    tokenizer: HfTokenizer
    spec: EncoderSpec
    """Of the network to build: the saved model's, with the dropout that was asked for and room for added tokens."""

    @property
    def input_settings(self) -> dict[str, int]:
        """For the task's settings of a model that is trained from this one.

        Models with input format 1 were fine-tuned on BERT's layout whatever their tokenizer, and keep to it.
        """
        settings = self.saved.task_settings
        return {"input_format": settings.get("input_format", 1) if settings else INPUT_FORMAT}

    def text_encoder(self) -> TextEncoder:
        return TextEncoder(self.tokenizer, follows_tokenizer=self.input_settings["input_format"] > 1)


def load_model(
    model: str | os.PathLike[str],
    tokenizer_name: str | os.PathLike[str] | None,
    *,
    revision: str | None = None,
    training_dropout: float | None = None,
    takes_tokenizer: bool = True,
) -> LoadedModel:
    """With no `training_dropout` it is for prediction. A command may have no flag to name a tokenizer."""
    saved = read_model(model, revision)
    folder = folder_of(saved.name)
    if saved.task_settings.get("input_format", 1) not in (1, INPUT_FORMAT):
        check_version(Path(saved.name), saved.task_settings["input_format"], INPUT_FORMAT)
    if not saved.spec.is_fused:
        log(f"{model} ({saved.spec.family}) is not fused: Transformers' own forward pass runs it, which is slower.")
    load = partial(load_tokenizer, may_mask=saved.spec.is_fused)
    try:
        saved_tokenizer = load(folder, None if takes_tokenizer else "Restore the model's folder.", saved.revision)
    except InputError:
        saved_tokenizer = None
        if tokenizer_name is None:
            is_damaged = any(Path(folder, name).exists() for name in ("tokenizer.json", "vocab.txt"))
            if is_damaged or saved.spec.vocab_size != _CASED_BERT_TOKENS:
                raise
            # The authors' archives hold no vocabulary.
            log(f"{model} comes with no tokenizer, and has the size of {DEFAULT_TOKENIZER}'s, so that one is used.")
            tokenizer_name = DEFAULT_TOKENIZER
    tokenizer = saved_tokenizer if tokenizer_name is None else load(os.fspath(tokenizer_name))
    assert tokenizer is not None
    vocab_size = _fitting_vocab_size(saved, tokenizer, saved_tokenizer, trains=training_dropout is not None)
    tokenizer.model_max_length = saved.spec.max_length
    return LoadedModel(saved, tokenizer, replace(saved.spec, vocab_size=vocab_size).with_dropout(training_dropout or 0))


def _fitting_vocab_size(
    saved: SavedModel, tokenizer: HfTokenizer, saved_tokenizer: HfTokenizer | None, trains: bool
) -> int:
    """Refuses a tokenizer that differs from the model's, except in tokens that were added for training."""
    name, vocabulary = tokenizer.name_or_path, tokenizer.get_vocab()
    size, saved_size = vocabulary_size(tokenizer), saved.spec.vocab_size
    known = vocabulary if saved_tokenizer in (None, tokenizer) else saved_tokenizer.get_vocab()
    new = {token for token, number in vocabulary.items() if number >= saved_size or token not in known}
    are_added = new <= tokenizer.get_added_vocab().keys()
    if size > saved_size and not are_added:
        raise InputError(
            f"{name}: its {size:,} tokens are more than the {saved_size:,} of the model {saved.name}. Use the "
            "tokenizer that the model was trained with."
        )
    if not (are_added and known.items() <= vocabulary.items()):
        raise InputError(
            f"{name}: its vocabulary differs from that of the model {saved.name}, whose embeddings would then "
            "mean other tokens. Leave --tokenizer out."
        )
    if not new:
        return saved_size
    added = f"{name} has {counted(len(new), 'added token')} that the model {saved.name} lacks, such as {min(new)!r}"
    if not trains:
        raise InputError(f"{added}. Use the tokenizer that it was trained with, or first train it with this one.")
    if saved.task_settings.get("markers"):
        raise InputError(f"{added}, and its entities' markers have those ids. Start from its pre-trained model.")
    if size > saved_size:
        log(f"{added}, so its vocabulary grows from {saved_size:,} to {size:,}. The new embeddings start untrained.")
    else:
        log(f"{added}. They take spare embeddings, and start untrained.")
    return max(size, saved_size)
