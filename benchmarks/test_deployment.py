"""Prediction on a CPU with two published models: int8, an export, its start-up, and a long job's memory."""

import json
import statistics
import subprocess
import sys
import time
import timeit
from importlib.util import find_spec
from itertools import product, starmap

import pytest
import torch
import transformers

import spanbert_fast as sf
from benchmarks.padded_peers import in_ctranslate2, in_onnx_runtime, in_openvino, in_pytorch, with_peer
from benchmarks.results import Result
from benchmarks.test_entities import sentences
from benchmarks.test_qa import questions_of
from spanbert_fast.io.messages import counted

pytestmark = [pytest.mark.predicts, pytest.mark.skipif(torch.cuda.is_available(), reason="these are for CPUs")]
QA, NER = "distilbert/distilbert-base-cased-distilled-squad", "dslim/bert-base-NER"
TINY = "google/bert_uncased_L-2_H-128_A-2"


def from_hub(auto_class, name, small, folder, **settings):
    """The model, and its name or folder. Shrunk, it is an untrained head on a tiny encoder."""
    try:
        model = auto_class.from_pretrained(TINY if small else name, **settings if small else {}).eval()
    except OSError:
        pytest.skip("needs the model hub")
    if small:
        model.save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(TINY).save_pretrained(folder)
    return model, folder if small else name


@pytest.mark.parametrize("task", ["qa", "entities"])
def test_int8(task, race, small, tmp_path):
    """From texts to answers. Each peer has the best of three batch sizes, in one stream, and in one for each thread."""
    if task == "qa":
        model, name = from_hub(transformers.AutoModelForQuestionAnswering, QA, small, tmp_path / "model")
        opening, sizes = sf.QuestionAnswerer.from_pretrained, (1, 4, 8)
        inputs = [(question.text, question.passage) for question in questions_of(4 if small else 24)]
    else:
        auto_class, tags = transformers.AutoModelForTokenClassification, {0: "O", 1: "X"}
        model, name = from_hub(auto_class, NER, small, tmp_path / "model", id2label=tags)
        opening, sizes = sf.EntityTagger.from_pretrained, (4, 8, 16)
        inputs = sentences(4 if small else 64)
    tokens = sum(map(len, transformers.AutoTokenizer.from_pretrained(name)(inputs)["input_ids"]))
    threads = torch.get_num_threads()
    ours, (onnx, fused) = opening(name, precision="int8"), in_onnx_runtime(model, tmp_path)
    assert fused["Attention"] == model.config.num_hidden_layers
    calibration, forward = [], in_pytorch(model)
    list(with_peer(ours, lambda given: calibration.append(given) or forward(given), 1).predict(inputs[:16]))
    ways = {"ONNX Runtime int8": onnx}
    if all(map(find_spec, ("openvino", "nncf", "ctranslate2"))):
        ways["OpenVINO static int8"] = in_openvino(model, tmp_path, calibration)
        ways["CTranslate2 int8"] = in_ctranslate2(model, str(name), tmp_path)

    def run_of(predictor):
        return lambda: list(predictor.predict(inputs))

    def seconds_of(run):
        return min(timeit.repeat(run, number=1, repeat=1 if small else 2))

    def at_its_best(label, streams):
        forward = ways[label](streams)
        runs = {
            f"{label}, batch {size}, {counted(streams, 'stream')}": run_of(with_peer(ours, forward, size, streams))
            for size in sizes
        }
        return min(runs.items(), key=lambda item: seconds_of(item[1]))

    peers = dict(starmap(at_its_best, product(ways, {1, threads})))
    variants = {"ours in 16 or 32 bits": opening(name)}
    variants["our int8 export"] = opening(sf.export(name, tmp_path / "export", int8=True))
    note = None if len(ways) > 1 else lambda _: "for OpenVINO and CTranslate2, install the extra `peers`"
    variants = {label: run_of(own) for label, own in variants.items()}
    race(f"int8: {task}", tokens, run_of(ours), peers, rounds=9, variants=variants, note=note)
    assert torch.get_num_threads() == threads, "a peer has taken our threads"


def test_the_first_answer(benchmark, report, small, tmp_path):
    """A whole process, with its files in the system's cache."""
    _, name = from_hub(transformers.AutoModelForQuestionAnswering, QA, small, tmp_path / "model")
    folder = sf.export(name, tmp_path / "export", int8=True)

    def seconds(model):
        code = f"import spanbert_fast as sf; sf.QuestionAnswerer.from_pretrained({str(model)!r})('Who?', 'The miller.')"
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True)
        return time.perf_counter() - start

    rounds = benchmark.pedantic(lambda: [(seconds(folder), seconds(name)) for _ in range(1 if small else 3)])
    exported, original = map(statistics.median, zip(*rounds, strict=True))
    report(Result("first answer, exported", f"{exported:.2f} s", {"the original, in speed": original / exported}))


@pytest.mark.parametrize("way", ["auto", "int8", "exported"])
def test_a_long_job_s_memory(way, benchmark, report, small, tmp_path):
    """The peak of the whole command `predict entities`, with a tiny encoder."""
    auto_class, tags = transformers.AutoModelForTokenClassification, {0: "O", 1: "B-X", 2: "I-X"}
    _, model = from_hub(auto_class, TINY, True, tmp_path / "model", id2label=tags)
    flags = (
        ["--model", sf.export(model, tmp_path / "export")]
        if way == "exported"
        else ["--model", model, "--precision", way]
    )
    # The system's count of the peak would start from this process's own.
    code = "from spanbert_fast.cli.main import main; main(); print(open('/proc/self/status').read().split('VmHWM:')[1])"

    def peak(count):
        (tmp_path / "in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in sentences(count)))
        command = ["predict", "entities", *flags, "--input", tmp_path / "in.jsonl", "--out", tmp_path / "out.jsonl"]
        return int(subprocess.check_output([sys.executable, "-c", code, *command]).split()[0]) / 1024

    if sys.platform != "linux":
        pytest.skip("it reads Linux's count of the memory")
    count = 10 if small else 10_000
    few, many = benchmark.pedantic(lambda: (peak(count), peak(10 * count)))
    report(Result(f"memory: 100,000 texts, {way}", f"{many:.0f} MiB", {"10,000 texts": many / few}))
