"""Questions on whole papers: `python -m benchmarks.long_questions PART COVID-QA.json OUT MODEL`.

The data is split by paper. Each part prints a line of JSON for each case, with its seconds and its F1.
"""

import json
import random
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import tyro

from spanbert_fast import QuestionAnswerer, finetune
from spanbert_fast.formats.questions import Question, read_questions
from spanbert_fast.tasks.qa.scoring import score

_HELD = {"test": 200, "dev": 180}
_MOST_OF_A_HELD_PAPER = 20  # Questions. One paper has 113, and would decide the score.


def split(data: Path, out: Path) -> dict[str, Path]:
    papers = [paper for article in json.loads(data.read_bytes())["data"] for paper in article["paragraphs"]]
    random.Random(0).shuffle(papers)
    parts: dict[str, list[Any]] = {"test": [], "dev": [], "train": []}
    for paper in papers:
        count = len(paper["qas"])
        room = [name for name, most in _HELD.items() if sum(len(p["qas"]) for p in parts[name]) + count <= most]
        parts[room[0] if room and count <= _MOST_OF_A_HELD_PAPER else "train"].append(paper)
    out.mkdir(parents=True, exist_ok=True)
    for name, own in parts.items():
        (out / f"{name}.json").write_text(json.dumps({"data": [{"paragraphs": own}]}))
    return {name: out / f"{name}.json" for name in parts}


def timed(work: Callable[..., Any], *arguments: Any, **settings: Any) -> tuple[Any, dict[str, float]]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work(*arguments, **settings)
    return result, {"seconds": round(time.perf_counter() - wall, 1), "cpu_seconds": round(time.process_time() - cpu, 1)}


def show(case: str, questions: list[Question], answers: list[Any], **figures: Any) -> None:
    f1 = score(questions, [answer.text for answer in answers], "words")["f1"]
    print(json.dumps({"case": case, "f1": round(f1, 1), **figures}), flush=True)


def main(
    part: Literal["finetune", "paper", "folder", "growth"],
    data: Path,
    out: Path,
    model: str = "distilbert/distilbert-base-cased-distilled-squad",
    /,
    scored: Literal["dev", "test"] = "test",
    train_windows: tuple[int, ...] = (4, 0),
    seeds: tuple[int, ...] = (0,),
    seq_len: int | None = None,
    read_all: bool = True,
) -> None:
    files = split(data, out)
    questions = list(read_questions(files[scored]))
    papers = list(dict.fromkeys(question.passage for question in read_questions(data)))
    if part == "finetune":
        for windows in train_windows:
            for seed in seeds:
                settings = {"train": files["train"], "dev": files["dev"], "train_windows": windows, "seed": seed}
                settings["seq_len"] = seq_len
                folder, times = timed(finetune, "qa", model=model, out=out / f"run-{windows}-{seed}", **settings)
                answers = list(QuestionAnswerer.from_pretrained(folder).predict(questions))
                show(f"--train-windows {windows} --seed {seed}", questions, answers, **times)
    elif part == "growth":
        _growth(papers, questions[0].text, model, out)
    else:
        answerer: Any = QuestionAnswerer.from_pretrained(model, precision="int8")
        answerer(questions[0].text, papers[0], best=1)  # The weights are rounded when they are first used.
        if part == "folder":
            ranked, times = timed(answerer, [question.text for question in questions], papers, best=5)
            own = [
                [papers[a.text_index] == q.passage for a in best if a.text]
                for q, best in zip(questions, ranked, strict=True)
            ]
            found = {f"right_paper_in_{n}": round(100 * sum(any(o[:n]) for o in own) / len(own), 1) for n in (1, 5)}
            show("all papers, --best 5", questions, [best[0] for best in ranked], **found, **times)
            return
        ranked, times = timed(list, answerer.predict(questions, best=1))
        show("its own paper, --best 1", questions, [best[0] for best in ranked], **times)
        if read_all:
            answers, times = timed(list, answerer.predict(questions))
            show("its own paper, all of it", questions, answers, **times)


def _growth(papers: list[str], question: str, model: str, out: Path) -> None:
    """The whole command, on the papers once and ten times. Each copy has its words in another order."""
    for copies in (1, 10):
        folder = out / f"papers-{copies}"
        folder.mkdir(exist_ok=True)
        for copy in range(copies):
            for number, paper in enumerate(papers):
                words = paper.split(" ")
                text = " ".join(random.Random(copy).sample(words, len(words))) if copy else paper
                (folder / f"{copy}-{number}.txt").write_text(text, encoding="utf-8")
        flags = ["--model", model, "--precision", "int8", "--question", question, "--input", str(folder), "--best", "5"]
        command = [sys.executable, "-m", "spanbert_fast", "predict", "qa", *flags]
        _, times = timed(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024  # The larger folder comes last.
        print(json.dumps({"case": f"{copies * len(papers)} files", "seconds": times["seconds"], "peak_mb": peak}))


if __name__ == "__main__":
    tyro.cli(main)
