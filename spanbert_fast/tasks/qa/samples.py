"""A question as a training sample. Of a long passage it takes only the few windows that teach the most."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import torch

from spanbert_fast.model.batch import to_device
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.ops.cross_entropy import NO_LABEL
from spanbert_fast.tasks.qa.encoding import Window, WindowCutter
from spanbert_fast.tasks.qa.head import QaBatch
from spanbert_fast.tasks.qa.ranking import Ranker
from spanbert_fast.tasks.training import sequence_batch
from spanbert_fast.training.step import MicroBatch


class QaSamples:
    def __init__(
        self,
        windows: Sequence[Window],
        targets: Sequence[tuple[int, ...]],
        spec: EncoderSpec,
        cutter: WindowCutter,
        most: int,
        seed: int = 0,
    ) -> None:
        """The first two are `windows_and_targets`. A sample has at `most` so many windows; with 0, each is one."""
        self.sequences, self.targets = windows, torch.tensor(targets)
        self._spec, self._most, self._seed = spec, most, seed
        starts = [number for number, window in enumerate(windows) if window.first == 0 or not most]
        self._samples = [range(*ends) for ends in pairwise([*starts, len(windows)])]
        self._has_answer = [target[0] > 0 for target in targets]
        self._others = self._without_the_answer(cutter)
        sizes = [min(len(sample), most) * len(windows[sample[0]]) for sample in self._samples]
        self.longest = int(np.quantile(sizes or [0], 0.9))  # A few long passages among many short ones even out.

    def __len__(self) -> int:
        return len(self._samples)

    def _without_the_answer(self, cutter: WindowCutter) -> dict[range, list[int]]:
        """For each sample of several windows. If it cannot take them all, those most like its question are first."""
        others, template = {}, cutter.text_encoder.template
        ranker, passage = None, None
        several = (sample for sample in self._samples if len(sample) > 1)
        for sample in sorted(several, key=lambda sample: id(self.sequences[sample[0]].passage)):
            others[sample] = [number for number in sample if not self._has_answer[number]]
            if len(others[sample]) >= self._most:
                windows = self.sequences[sample.start : sample.stop]
                if ranker is None or passage is not windows[0].passage:
                    ranker, passage = Ranker([windows[0].passage], cutter), windows[0].passage
                question = windows[0].prefix[len(template.before) : len(windows[0].prefix) - len(template.between)]
                ranked = ranker.windows(question, [windows].__getitem__)
                ranks = {window.first: rank for rank, (_, window) in enumerate(ranked)}
                others[sample].sort(key=lambda number: ranks.get(self.sequences[number].first, len(ranks)))
        return others

    def drawn(self, number: int, draw: int) -> list[int]:
        """The windows that a sample has as the run's `draw`th, those with the answer first."""
        sample = self._samples[number]
        if len(sample) == 1:
            return list(sample)
        random, chosen = np.random.default_rng([self._seed, draw]), list[int]()
        # Windows that overlap would show one occurrence of the answer twice.
        for window in random.permutation([window for window in sample if self._has_answer[window]]).tolist():
            is_new = not any(self.sequences[window].overlaps(self.sequences[other]) for other in chosen)
            if is_new and len(chosen) < max(1, self._most // 2):
                chosen.append(window)
        # The nth most confusable window is drawn 1 / n times as readily as the first.
        others = self._others[sample]
        order = np.argsort(random.exponential(size=len(others)) * np.arange(1, len(others) + 1))
        return chosen + [others[rank] for rank in order[: self._most - len(chosen)]]

    def micro_batch(self, numbers: Sequence[int], device: torch.device, first: int = 0) -> MicroBatch:
        drawn = [self.drawn(number, draw) for draw, number in enumerate(numbers, first)]
        windows = [window for sample in drawn for window in sample]
        starts = accumulate(map(len, drawn), initial=0)
        leaders = torch.tensor([start for sample, start in zip(drawn, starts, strict=False) for _ in sample])
        targets = self.targets[windows]
        # Only a question's first window may say "no answer".
        targets[(targets[:, 0] == 0) & (leaders != torch.arange(len(windows)))] = NO_LABEL
        batch = sequence_batch([self.sequences[window] for window in windows], targets, self._spec, device)
        return replace(batch, inputs=QaBatch(batch.inputs, to_device(leaders, device)), counts=(len(drawn),))
