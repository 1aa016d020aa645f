"""The commands and programs that the manual shows."""

import json
import re
import shlex
import shutil

import pytest
from transformers import AutoTokenizer

from tests.support.needs import TINY_BERT, from_hub
from tests.support.runs import ROOT


def blocks(page, kind, heading=""):
    """The code blocks of one kind, from a heading on."""
    found = re.findall(
        r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text().split(heading or "\0")[-1], re.DOTALL | re.MULTILINE
    )
    return [code.replace("\\\n", "") for own, code in found if own == kind]


@pytest.mark.parametrize(
    "heading, figure, result, expected",
    [
        ("Question answering", "f1", "answer.text", "1821"),
        ("Coreference", "conll_f1", "[own.text for own in clusters[0]]", ["The miller", "She"]),
        ("Relations", "f1", "relation.label", "located_in"),
        ("GLUE and your own table", "accuracy", "verdict.label", "good"),
    ],
)
def test_each_task_s_sample_runs_from_end_to_end(run, heading, figure, result, expected):
    from_hub(AutoTokenizer.from_pretrained, TINY_BERT)
    shutil.copytree(ROOT / "examples", "examples")
    for command in blocks("docs/tasks.md", "", f"\n## {heading}\n")[0].splitlines():
        status, out, err = run(*shlex.split(command)[1:])
        assert status == 0, err
    assert json.loads(out)[figure] > 80
    exec(blocks("docs/tasks.md", "python", f"\n## {heading}\n")[0], names := {})
    assert eval(result, names) == expected
