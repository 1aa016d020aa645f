"""Whether an export predicts as its original does."""

import heapq
import math
import random
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np

from spanbert_fast.documents.document import Document
from spanbert_fast.formats.folders import files_in
from spanbert_fast.formats.labelled_texts import Texts
from spanbert_fast.formats.questions import Question
from spanbert_fast.inference.predictor import Predictor
from spanbert_fast.inference.runtime import Logits, Runtime, groups
from spanbert_fast.inference.unknown_text import text_in
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import suppressed
from spanbert_fast.io.sources import sources_of
from spanbert_fast.model.sequence import TokenSequence
from spanbert_fast.tasks.task import TaskFiles

_MOST_CHARACTERS_READ, _MOST_INPUTS, _MOST_CHARACTERS, _LONGEST = 10_000_000, 500, 100_000, 10_000
_LONGEST_PASSAGE = 2_000  # However long, it gives one answer to compare.
# The noise that tells near-ties is a share of the logits' spread, but no more than half a nat.
_SHAKES, _SHAKE, _LARGEST_SHAKE, _LEAST_SPREAD = 4, 0.1, 0.5, 0.1
_USUAL, _FEWEST_TELLING = 0.75, 20
# A changed label or answer is two differences: one is lost and one is new. So this is one in twenty, and two more.
_MOST_DIFFERING, _BY_CHANCE = 0.1, 4
_MOST_DRIFT = {"fp32": 1e-3, "int8": 0.2}  # Rounding costs DistilBERT about 0.02, and ModernBERT up to 0.1.

_Decisions = set[tuple[int, Hashable]]
"""Each with its input's number."""


@dataclass(frozen=True)
class Agreement:
    noun: str
    """What the decisions are. Empty if the model predicts numbers."""
    share: float
    """Of the two models' decisions, those that both make."""
    telling: int
    """The decisions of either, but for near-ties and for what the original says of most inputs."""
    differing: int
    """Of those, the ones that only one makes."""
    drift: float
    """The error of the logits, as a share of how much they vary."""

    @property
    def is_telling(self) -> bool:
        return self.telling >= _FEWEST_TELLING

    def fault(self, precision: str) -> str | None:
        """The logits count too, since users read scores, and the decisions may be too few or too alike to show one."""
        if self.differing > _MOST_DIFFERING * self.telling + _BY_CHANCE:
            return f"only {self._shared}, which near-ties do not explain"
        if self.drift <= _MOST_DRIFT[precision]:
            return None
        return "it reads other tokens" if self.drift == math.inf else self._drifted

    def __str__(self) -> str:
        if self.is_telling:
            return f"{self._shared}, and {self._drifted}"
        return f"{self._drifted} (its {self.noun} were too few or too alike to compare)" if self.noun else self._drifted

    @property
    def _shared(self) -> str:
        return f"{math.floor(1000 * self.share) / 10:g}% of the {self.noun} are the same"

    @property
    def _drifted(self) -> str:
        return f"the {'logits' if self.noun else 'numbers'} are off by {self.drift:.1%} of their spread"


class _Recording:
    """A runtime that keeps what it gets and gives."""

    def __init__(self) -> None:
        self.sequences: list[TokenSequence] = []
        self.all_logits: list[Logits] = []

    def of(self, runtime: Runtime) -> Runtime:
        self._runtime, self.batch_tokens = runtime, runtime.batch_tokens
        return self

    def logits(self, sequences: Sequence[TokenSequence]) -> list[Logits]:
        found = self._runtime.logits(sequences)
        self.sequences += sequences
        self.all_logits += found
        return found


class _Replay:
    """A runtime that gives these logits, whatever it gets."""

    def __init__(self, all_logits: Iterator[Logits]) -> None:
        self.all_logits = all_logits

    def of(self, runtime: Runtime) -> Runtime:
        self.batch_tokens = runtime.batch_tokens
        return self

    def logits(self, sequences: Sequence[TokenSequence]) -> list[Logits]:
        return list(islice(self.all_logits, len(sequences)))


class Trial:
    """What a predictor makes of some inputs."""

    def __init__(self, predictor: Predictor[Any], inputs: Sequence[Any]) -> None:
        self._predictor, self._inputs, recording = predictor, inputs, _Recording()
        self._decisions = self._decisions_of(predictor._through(recording.of))
        self.sequences, self._logits = recording.sequences, recording.all_logits

    @property
    def has_logits(self) -> bool:
        return any(map(len, self._logits))

    def agreement_of(self, export: Predictor[Any]) -> Agreement:
        other = Trial(export, self._inputs)
        wanted, found = self._decisions, other._decisions
        outcomes = [wanted, *(self._shaken() if found != wanted else ())]
        near_ties = set.union(*outcomes) - set.intersection(*outcomes)
        counts = Counter(decision for _, decision in wanted)
        usual = max(1, _USUAL * len(self._inputs))
        telling = {own for own in (wanted | found) - near_ties if counts[own[1]] <= usual}
        return Agreement(
            self._predictor._decisions_noun,
            share=2 * len(wanted & found) / max(1, len(wanted) + len(found)),
            telling=len(telling),
            differing=len(telling & (wanted ^ found)),
            drift=self._drift_of(other),
        )

    def _decisions_of(self, predictor: Predictor[Any]) -> _Decisions:
        with suppressed():
            results = enumerate(predictor.predict(self._inputs, report=DataReport()))
            return {(number, decision) for number, result in results for decision in predictor._decisions(result)}

    @cached_property
    def _spread(self) -> float:
        """Each output's own mean is taken off, or an export that said only that would seem close."""
        logits = np.concatenate(self._logits)
        return max(float(np.sqrt(logits.var(0).mean())), _LEAST_SPREAD if len(logits) >= _FEWEST_TELLING else 1)

    def _shaken(self) -> Iterator[_Decisions]:
        """The decisions with a little noise in the logits. One that comes and goes with that is a near-tie."""
        generator, size = np.random.default_rng(0), min(_SHAKE * self._spread, _LARGEST_SHAKE)
        for _ in range(_SHAKES):
            noises = [generator.standard_normal(logits.shape, np.float32) for logits in self._logits]
            for scale in (size, -size):
                shaken = (logits + scale * noise for logits, noise in zip(self._logits, noises, strict=True))
                yield self._decisions_of(self._predictor._through(_Replay(shaken).of))

    def _drift_of(self, other: "Trial") -> float:
        """The mean over the rows. Squares would tell only of the few tokens that any noise upends in ModernBERT."""
        if [own.ids.tolist() for own in self.sequences] != [own.ids.tolist() for own in other.sequences]:
            return math.inf
        errors = np.concatenate(other._logits) - np.concatenate(self._logits)
        return float(np.sqrt((errors**2).mean(1)).mean()) / self._spread


def sample_of(files: TaskFiles) -> list[Any]:
    """A seeded and bounded sample of what `predict` would read. Of a long text it has the start."""

    def refuse(error: OSError) -> None:
        raise error

    generator = random.Random(0)
    try:
        outputs = files.outputs(lambda: files_in(files.find(sources_of(files.config.input), refuse), files.accepted))
        sources = list(chain.from_iterable(outputs.values()))
        generator.shuffle(sources)
        read = chain.from_iterable(files.read(source, DataReport()) for source in sources)
        drawn = heapq.nsmallest(_MOST_INPUTS, map(_shortened, _bounded(read)), key=lambda _: generator.random())
        sample = next(groups(drawn, lambda example: len(text_in(example)), _MOST_CHARACTERS), [])
        files.predictor.check(sample)
    except OSError as error:
        raise InputError(f"--check {error.filename}: {error.strerror}. Check the path and its permissions.") from None
    except InputError as error:
        plain = " --check reads as `predict` does with no further flags, so give data that needs none."
        raise InputError(f"--check: {error}{plain if re.search(r'--[a-z]', str(error)) else ''}") from None
    return sample


def _bounded(examples: Iterator[Any]) -> Iterator[Any]:
    """A whole archive is not read for the sake of a sample."""
    characters = 0
    for example in examples:
        yield example
        if (characters := characters + len(text_in(example))) > _MOST_CHARACTERS_READ:
            return


def _shortened(example: Any) -> Any:
    match example:
        case Document() if len(example.text) > _LONGEST:
            return example.excerpt(0, _LONGEST)
        case Question():
            return replace(example, passage=example.passage[:_LONGEST_PASSAGE], marks=())
        case Texts():
            return replace(example, texts=tuple(text[:_LONGEST] for text in example.texts))
    return example
