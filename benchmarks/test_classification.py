"""Fine-tuning for GLUE and relations, against Transformers with length-sorted batches."""

import numpy as np
from transformers import BertForSequenceClassification

from benchmarks.finetuning import contenders, padded_rows
from benchmarks.ours import model_config
from benchmarks.peers import in_each
from spanbert_fast.tasks.classification.network import ClassifierNetwork, Row, RowSamples


def test_finetuning(race, device, dtype, peer_dtypes, compiled, small):
    """The rows' lengths are spread as STS-B's are: about 28 pieces."""
    model, (size, steps) = "base" if device.type == "cuda" else "mini", (2, 2) if small else (32, 6)
    bert, random = model_config(model, small, attn_implementation="sdpa"), np.random.default_rng(0)
    lengths = random.lognormal(np.log(25), 0.45, 200 * size).astype(int).clip(5, 128).tolist()
    rows = [Row(random.integers(5, bert.vocab_size, length, np.int32), length // 2) for length in lengths]
    samples = RowSamples(rows, random.integers(2, size=len(rows)).tolist(), bert)

    def peer_batch(numbers):
        types = [np.arange(lengths[n]) >= rows[n].second for n in numbers]
        return padded_rows([rows[n].ids for n in numbers], types, device) | {
            "labels": samples.targets[numbers].to(device)
        }

    network, peer = ClassifierNetwork(bert, ["0", "1"]).to(device), BertForSequenceClassification(bert)
    case = f"classification: fine-tuning, {model}, batch {size}"
    tokens, ours, peers = contenders(network, samples, lengths, peer, peer_batch, size, steps, dtype, compiled)
    race(case, tokens, ours, in_each(peer_dtypes, peers), rounds=5)
