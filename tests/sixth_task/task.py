"""What the commands know of the task. It imports no PyTorch."""

from dataclasses import dataclass
from functools import partial
from statistics import correlation

from spanbert_fast.documents.comparison import Compared, Scored
from spanbert_fast.documents.document import Document
from spanbert_fast.io.inputs import open_input
from spanbert_fast.io.sources import sources_of
from spanbert_fast.tasks.config import FinetuneConfig, PredictConfig, ScoreConfig
from spanbert_fast.tasks.task import Task, TaskFiles


@dataclass(frozen=True)
class Pair:
    id: str
    texts: tuple[str, str]
    likeness: float | None
    place: str


def read_pairs(source):
    shape = 'A row looks like {"a": "A mill.", "b": "The mill.", "likeness": 0.9}.'
    with open_input(source, shape) as file:
        for number, (location, row) in enumerate(file.records(shape)):
            yield Pair(str(number), (row["a"], row["b"]), row.get("likeness"), location)


def pearson(gold, predicted):
    return {"pearson": 100 * correlation([pair.likeness for pair in gold], predicted)}


def score_files(config):
    gold, predicted = (
        [pair for source in sources_of(names) for pair in read_pairs(source)] for names in (config.gold, config.pred)
    )
    sides = ([Document(text="\n".join(p.texts), labels=[str(p.likeness)]) for p in side] for side in (gold, predicted))
    return Scored(pearson(gold, [pair.likeness for pair in predicted]), "number", map(Compared, *sides))


class LikenessFiles(TaskFiles):
    def read(self, source, report):
        return read_pairs(source)

    def record(self, example, result, file):
        return {"id": example.id, **file, "a": example.texts[0], "b": example.texts[1], "likeness": result}


LIKENESS = Task(
    name="likeness",
    summary="How alike two sentences are.",
    finetune_config=FinetuneConfig,
    training="tests.sixth_task.model:LikenessTraining",
    predict_config=PredictConfig,
    files=partial(LikenessFiles, loader="tests.sixth_task.model:LikenessScorer.from_pretrained"),
    score_config=ScoreConfig,
    score=score_files,
    code=lambda settings: "",
)
