"""The settings that depend on the model, the machine or one another when they are left out."""

from pathlib import Path

from transformers import BertConfig

from spanbert_fast.pretraining.config import PretrainConfig
from spanbert_fast.pretraining.inputs import is_from_scratch
from spanbert_fast.training.run_folder import default_folder
from spanbert_fast.training.starting_model import row_length


def run_folder(config: PretrainConfig) -> Path:
    if config.out is not None:
        return Path(config.out)
    corpus = Path(config.data[0]).resolve().stem if config.data else "demo"
    return default_folder(corpus, model=config.model)


def seq_len(config: PretrainConfig, bert: BertConfig) -> int:
    return row_length(config.seq_len, 512 if config.data else 128, bert, config.model)


def learning_rate(config: PretrainConfig, bert: BertConfig) -> float:
    if config.lr is not None:
        return config.lr
    if not is_from_scratch(config):
        return 5e-5
    return 1e-3 if bert.hidden_size <= 128 else 5e-4 if bert.hidden_size <= 256 else 1e-4
