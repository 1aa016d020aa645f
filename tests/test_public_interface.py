"""public_interface.txt lists the public names and flags, so that a change to them shows in review.

After one, write it anew with SPANBERT_FAST_PIN=1. If a documented name goes, the changelog needs the upgrade step.
"""

import dataclasses
import inspect
import os
import re

import spanbert_fast
from spanbert_fast.cli.flags import Group
from spanbert_fast.cli.main import commands
from spanbert_fast.data.masker import MaskedBatch
from spanbert_fast.documents.clusters import Cluster
from spanbert_fast.documents.document import Entity, MarkedAnswer, Mention, Relation, Span
from spanbert_fast.model.pretraining import PreTrainingOutput
from spanbert_fast.tasks.coref.decoding import Clusters
from spanbert_fast.tasks.label_prediction import Classification
from spanbert_fast.tasks.qa.decoding import Answer, Candidates, RankedAnswer
from spanbert_fast.workflows.finding import Finding
from spanbert_fast.workflows.search import SearchResult, Trial
from tests.support.runs import ROOT


def arguments(function):
    """Their order, which are keywords only, and which may be left out."""
    for own in inspect.signature(function).parameters.values():
        if own.name not in ("self", "cls") and not own.name.startswith("_"):
            yield (
                {own.KEYWORD_ONLY: "*", own.VAR_POSITIONAL: "...", own.VAR_KEYWORD: "**"}.get(own.kind, "")
                + own.name
                + "=" * (own.default is not own.empty)
            )


def python_interface():
    for name in spanbert_fast.__all__:
        public = getattr(spanbert_fast, name)
        if inspect.isfunction(public):
            yield f"{name}({', '.join(arguments(public))})"
            continue
        yield name
        if dataclasses.is_dataclass(public):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(public))
        ours = [own for own in public.__mro__ if own.__module__.startswith("spanbert_fast")]
        for method in sorted(
            {method for own in ours for method in vars(own) if re.fullmatch("[a-z].*|__call__|__init__", method)}
        ):
            if callable(found := getattr(public, method, None)) and not (
                method == "__init__" and dataclasses.is_dataclass(public)
            ):
                yield f"{name}.{method}({', '.join(arguments(found))})"
    for result in (
        MaskedBatch,
        PreTrainingOutput,
        Answer,
        RankedAnswer,
        Candidates,
        Mention,
        Classification,
        SearchResult,
        Trial,
        Finding,
        Entity,
        Relation,
        Span,
        MarkedAnswer,
    ):
        yield f"result {result.__name__}: {', '.join(result.__annotations__)}"
    for result in (Clusters, Cluster):
        yield f"result {result.__name__}: {', '.join(name for name in vars(result) if not name.startswith('_'))}"


def command_line(run):
    for name, command in commands().items():
        for words in [[name, task] for task in command.commands] if isinstance(command, Group) else [[name]]:
            status, out, _ = run(*words, "--help")
            assert status == 0
            entries = re.findall(
                r"^[│ ] (--[\w-]+)(?:(?: \S+)?, (--[\w-]+))?", re.sub("\x1b.*?m", "", out), re.MULTILINE
            )
            yield " ".join([*words, *sorted(flag for entry in entries for flag in entry if flag)])
    yield "recipes " + " ".join(sorted(path.stem for path in (ROOT / "spanbert_fast/pretraining/recipes").iterdir()))


def test_the_public_names_arguments_and_flags_are_pinned(run):
    found = [*python_interface(), *command_line(run)]
    if os.environ.get("SPANBERT_FAST_PIN"):
        (ROOT / "tests/public_interface.txt").write_text("\n".join([*found, ""]))
    assert found == (ROOT / "tests/public_interface.txt").read_text().splitlines()
