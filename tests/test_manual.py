"""The commands and programs that the manual shows.

A block with no language holds commands, and is run. So is a `python` block. A `text` block after either is its output.
"""

import re
import shlex
import shutil
from itertools import pairwise

import pytest
from transformers import AutoTokenizer

from tests.support.flags import flags_by_command
from tests.support.needs import TINY_BERT, from_hub
from tests.support.runs import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
# Later pages use the models of earlier ones.
IN_ORDER = [
    "../README",
    "tutorial",
    "labelling",
    "tasks",
    "finetuning",
    "deployment",
    "pretraining",
    "data",
    "python",
    "models",
]
# What differs between machines: fractions and percentages.
INEXACT = re.compile(r"\d+\.\d+(?:e-\d+)?|\d+%")


def blocks(page):
    """Each code block's language and content."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def examples(page):
    """Each block that is run, with the output that is shown for it."""
    found = [*blocks(page), ("end", "")]
    return [
        (language, code, after if next_language == "text" else "")
        for (language, code), (next_language, after) in pairwise(found)
        if language in ("", "python")
    ]


def is_shown_by(shown, printed):
    """Whether the lines were printed, in this order. "..." stands for anything."""
    lines = (INEXACT.sub("#", " ".join(line.split())) for line in printed.splitlines())
    for line in filter(None, shown.splitlines()):
        parts = [INEXACT.sub("#", part) for part in " ".join(line.split()).split("...")]
        pattern = ".*".join(map(re.escape, parts))
        if line != "..." and not any(re.fullmatch(pattern, candidate) for candidate in lines):
            return False
    return True


@pytest.fixture(scope="module")
def tiny_bert():
    from_hub(AutoTokenizer.from_pretrained, TINY_BERT)


@pytest.fixture
def command(run, tiny_bert):
    """Runs a line of the manual beside a copy of the samples, and returns its messages and then its output."""
    shutil.copytree(ROOT / "examples", "examples")

    def command(line):
        status, out, err = run(*shlex.split(re.sub(r"^torchrun.*? pretrain\.py", "spanbert-fast pretrain", line))[1:])
        assert status == 0, f"{line}: {err}"
        return err + out

    return command


@pytest.fixture
def follow(command, capsys):
    """Runs a page's examples in order, and checks their outputs."""

    def follow(page):
        names = {}
        for language, code, shown in examples(page):
            if language == "python":
                exec(code, names)
                out, err = capsys.readouterr()
                printed = err + out
            else:
                printed = "".join(map(command, code.replace("\\\n", "").splitlines()))
            assert is_shown_by(shown, printed), f"{code}\nprinted:\n{printed}"
            for metric in re.findall(r'"(f1|conll_f1|micro_f1|accuracy)": \d', shown):
                assert float(re.findall(rf'"{metric}": ([\d.]+)', printed)[-1]) > 80

    return follow


@pytest.mark.slow
def test_the_examples_print_what_the_pages_show(follow, command):
    pages = [(ROOT / "docs" / f"{name}.md").resolve() for name in IN_ORDER]
    assert set(pages) == set(filter(examples, PAGES))
    for page in pages:
        follow(page)
    [cluster] = [code.strip() for _, code in blocks(pages[0]) if "--nproc-per-node" in code]
    shutil.copytree("examples/texts", "corpus")
    command(f"{cluster} --model tiny --steps 1 --batch-size 2 --seq-len 32")


def test_the_python_page_opens_with_a_short_script():
    _, script, _ = examples(ROOT / "docs/python.md")[0]
    assert len(script.splitlines()) <= 20 and "pretrain(" in script and "finetune(" in script


def test_an_output_is_compared_but_for_its_fractions_and_gaps():
    printed = "loading\nanswer 1821  score 0.731\ndone\n"
    assert is_shown_by("...\nanswer 1821 score 0.4...\n...", printed) and is_shown_by("answer ... 0.5\ndone", printed)
    assert not any(is_shown_by(shown, printed) for shown in ("answer 1954 ...", "answer 1821", "done\nloading"))


def test_every_flag_that_is_named_exists():
    of_torchrun = "--nproc-per-node --max-restarts --shutdown-timeout --signals-to-handle"
    of_benchmarks = "--benchmark-only --minutes --parts"
    of_others = "--help --index-url --check --no-deps --preload --all"
    known = set().union(*flags_by_command().values(), f"{of_torchrun} {of_benchmarks} {of_others}".split())
    for page in PAGES:
        assert set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", page.read_text())) - known == set(), page.name


def test_every_link_between_pages_leads_somewhere():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]*)#?(.*?)\)", page.read_text())]
    assert len(links) > 30
    for page, file, anchor in links:
        target = page.parent / (file or page.name)
        assert target.exists(), (page.name, file)
        headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        assert anchor in anchors, (page.name, anchor)
