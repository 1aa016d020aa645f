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


def test_the_readme_s_commands(run):
    """But for those that install. Its first two lines are what CI and the demo's test run."""
    from_hub(AutoTokenizer.from_pretrained, TINY_BERT)
    for source, folder in (("examples", "examples"), ("docs", "docs"), ("docs", "corpus")):
        shutil.copytree(ROOT / source, folder)
    _, first, cluster = blocks("README.md", "")
    table = re.findall(r"^\| `(spanbert-fast .*?)`", (ROOT / "README.md").read_text(), re.MULTILINE)
    outputs = []
    for command in [*first.splitlines(), *table, f"{cluster} --model tiny --steps 1 --batch-size 2 --seq-len 32"]:
        status, out, err = run(
            *shlex.split(re.sub(r"^torchrun.*? pretrain\.py", "spanbert-fast pretrain", command))[1:]
        )
        assert status == 0, f"{command}: {err}"
        outputs.append(out)
    assert json.loads(outputs[2])["answer"] == "1821" and len(table) == 7


def test_every_link_between_pages_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [(page, *link) for page in pages for link in re.findall(r"\]\((?!http)([^)#]*)#?(.*?)\)", page.read_text())]
    assert len(links) > 30
    for page, file, anchor in links:
        target = page.parent / (file or page.name)
        assert target.exists(), (page.name, file)
        headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings], (
            page.name,
            anchor,
        )
