"""`prepare` against the bare batch encoder of `tokenizers`, and its peak memory at two sizes."""

import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path

import pytest

from benchmarks import corpora
from benchmarks.results import Result
from spanbert_fast.data.config import TextConfig
from spanbert_fast.data.demo import demo_texts
from spanbert_fast.data.prepare import prepare_files

# The parent's own peak would count towards a child's `ru_maxrss`.
PEAK = "from spanbert_fast.cli.main import main; main(); print(open('/proc/self/status').read().split('VmHWM:')[1])"


def one_line(path, size):
    text = " ".join(demo_texts()).replace("\n", " ")
    with path.open("w", encoding="utf-8") as file:
        for start in range(0, size, len(text)):
            file.write(text[: size - start])
    return path


def corpus(path, small):
    """Text that does not repeat itself, since `prepare` remembers words: the standard library's source."""
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[: 3 if small else None]
    path.write_text("".join(source.read_text(encoding="utf-8") for source in sources), encoding="utf-8")
    return path


@pytest.mark.parametrize("layout", ["file", "line"])
def test_rate(race, small, tmp_path, layout):
    """The peer has its text in memory, cut up beforehand, computes no offsets, and never reads its ids."""
    path, tokenizer = corpus(tmp_path / "a.txt", small), corpora.tokenizer()
    lines = [line for line in path.read_text(encoding="utf-8").split("\n") if line.strip()]
    texts = lines if layout == "line" else ["\n".join(lines[i : i + 100]) for i in range(0, len(lines), 100)]
    size = max(1, len(texts) // 10)

    def bare():
        for first in range(0, len(texts), size):
            tokenizer.backend_tokenizer.encode_batch_fast(texts[first : first + size], add_special_tokens=False)

    ours = partial(prepare_files, [path], tokenizer, tmp_path / "store", TextConfig(documents=layout))
    tokens = ours().manifest.tokens
    race(f"prepare: --documents {layout}", tokens, ours, {"bare encoder": bare}, rounds=3)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
def test_peak_memory(benchmark, report, small, tmp_path):
    corpora.tokenizer().save_pretrained(tmp_path / "tokenizer")

    def peak(size):
        path = one_line(tmp_path / "one-line.txt", size)
        flags = ["prepare", path, "--tokenizer", tmp_path / "tokenizer", "--out", tmp_path / "store"]
        output = subprocess.run([sys.executable, "-c", PEAK, *flags], check=True, capture_output=True, text=True)
        return int(output.stdout.split("\n")[1].split()[0]) / 1024

    sizes = (10**4, 10**5) if small else (10**7, 10**8)
    peaks = benchmark.pedantic(lambda: [peak(size) for size in sizes], rounds=1)
    report(Result("prepare: peak, one line of 100 MB", f"{peaks[1]:.0f} MiB", {}, f"{peaks[0]:.0f} MiB at 10 MB"))
