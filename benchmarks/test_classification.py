"""Fine-tuning for GLUE and relations, against Transformers with length-sorted batches."""

import numpy as np
from transformers import BertForSequenceClassification

from benchmarks.finetuning import contenders, padded_sequences
from benchmarks.ours import model_config
from benchmarks.peers import in_each
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.sequence import EncodedText
from spanbert_fast.tasks.classification.decoding import Output
from spanbert_fast.tasks.classification.head import ClassifierNetwork
from spanbert_fast.tasks.training import SequenceSamples


def test_finetuning(race, device, dtype, peer_dtypes, compiled, small):
    """The sequences' lengths are spread as STS-B's are: about 28 tokens."""
    model, (size, steps) = "base" if device.type == "cuda" else "mini", (2, 2) if small else (32, 6)
    bert_config, random = model_config(model, small, attn_implementation="sdpa"), np.random.default_rng(0)
    lengths = random.lognormal(np.log(25), 0.45, 200 * size).astype(int).clip(5, 128).tolist()
    sequences = [
        EncodedText(random.integers(5, bert_config.vocab_size, length, np.int32), length // 2) for length in lengths
    ]
    samples = SequenceSamples(sequences, random.integers(2, size=len(sequences)).tolist(), spec_of(bert_config))

    def peer_batch(numbers):
        types = [np.arange(lengths[n]) >= sequences[n].second_start for n in numbers]
        return padded_sequences([sequences[n].ids for n in numbers], types, device) | {
            "labels": samples.targets[numbers].to(device)
        }

    network = ClassifierNetwork(spec_of(bert_config), Output(["0", "1"])).to(device)
    peer = BertForSequenceClassification(bert_config)
    case = f"classification: fine-tuning, {model}, batch {size}"
    tokens, ours, peers = contenders(network, samples, lengths, peer, peer_batch, size, steps, dtype, compiled)
    race(case, tokens, ours, in_each(peer_dtypes, peers), rounds=5)
