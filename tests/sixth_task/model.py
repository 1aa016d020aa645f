"""The task's head, its predictor and its training."""

import numpy as np
import torch.nn.functional as F

from spanbert_fast.inference.model import Machine
from spanbert_fast.inference.opening import load_fine_tuned
from spanbert_fast.inference.predictor import Predictor
from spanbert_fast.inference.runtime import groups
from spanbert_fast.model.sequence import EncodedText
from spanbert_fast.model.task_heads import ClassifyingNetwork
from spanbert_fast.tasks.training import SequenceSamples, Training
from tests.sixth_task.task import pearson, read_pairs


class LikenessNetwork(ClassifyingNetwork):
    TERMS = ("likeness",)

    def __init__(self, spec):
        super().__init__(spec, 1, 1)

    def forward(self, batch):
        return F.mse_loss(self.logits(batch)[:, 0], batch.targets, reduction="sum")[None]


def encode(pairs, encoder):
    template, sequences = encoder.template, []
    for first, second in (encoder.ids(list(pair.texts)) for pair in pairs):
        ids = np.concatenate([template.before, first, template.between, second, template.after], dtype=np.int32)
        sequences.append(EncodedText(ids, template.second_start(len(first))))
    return sequences


class LikenessScorer(Predictor[float]):
    _NOUN = "pair"

    def __init__(self, runtime, encoder):
        self._runtime, self._text_encoder = runtime, encoder

    @classmethod
    def from_pretrained(cls, model, device=None, precision="auto", kernels="auto"):
        trained = load_fine_tuned(model, None, ["likeness"], "likeness")
        return cls(trained.load(LikenessNetwork, Machine(device, precision, kernels)), trained.text_encoder)

    def _examples(self, inputs):
        return iter(inputs)

    def _results(self, examples, report):
        for pairs in groups(examples, lambda _: 1, 64):
            yield from (logits.item() for logits in self._runtime.logits(encode(pairs, self._text_encoder)))


class LikenessTraining(Training):
    KEY, BEST_BY = "likeness", "pearson"
    CARD = ("Scores how alike two sentences are.", "text-classification", "AutoModelForSequenceClassification")

    @staticmethod
    def read(config, sources, is_dev, report):
        return [pair for source in sources for pair in read_pairs(source)]

    @staticmethod
    def content(example):
        return [example.texts, example.likeness]

    @staticmethod
    def input_of(example):
        return example.texts

    def samples(self):
        sequences = encode(self.examples, self.model.text_encoder())
        return SequenceSamples(sequences, [pair.likeness for pair in self.examples], self.model.spec)

    def network(self):
        return LikenessNetwork(self.model.spec).load_for_training(self.model.saved)

    def predict(self, runtime, examples):
        return LikenessScorer(runtime, self.model.text_encoder()).predict(examples)

    def score(self, examples, predictions):
        return pearson(examples, list(predictions))
