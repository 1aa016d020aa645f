"""Imports point one way, as docs/architecture.md draws them."""

import ast
import re

from tests.support.runs import ROOT

PACKAGE = ROOT / "spanbert_fast"
# What each part may import besides itself and the small modules at the package's top, which may import no part.
BELOW = {
    "kernels": set(),
    "ops": {"kernels"},
    "model": {"ops"},
    "data": set(),
    "training": {"model", "ops", "data"},
    "pretraining": {"training", "model", "ops", "data"},
    "tasks": {"training", "model", "ops", "data"},
    "doctor": {"training", "model", "ops", "data"},
    "cli": {"doctor", "pretraining", "tasks", "training", "model", "ops", "data"},
}
TASKS = {"qa", "coref", "relation", "glue"}


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def faults(module, source):
    part = module[0]
    for package, *name in imports(source):
        if package in ("tests", "benchmarks", "kernels"):
            yield package
        elif package == "spanbert_fast" and name:
            if name[0] != part and name[0] not in BELOW.get(part, ()) and (name[0] in BELOW or part == "kernels"):
                yield name[0]
            elif part == name[0] == "tasks" and name[1] in TASKS - {module[1]}:
                yield f"the task {name[1]}"
    if part != "data" and re.search(r"native\.(Masker|BatchBuilder)", source):
        yield "the masker"


def test_no_import_points_up_or_sideways():
    files = {path.relative_to(PACKAGE) for folder in (PACKAGE, PACKAGE / "kernels") for path in folder.rglob("*.py")}
    assert {file.parts[0] for file in files if len(file.parts) > 1} == set(BELOW) - {"doctor"}
    found = {
        str(file): list(faults(file.with_suffix("").parts, (PACKAGE / file).read_text()))
        for file in files
        if str(file) not in ("__init__.py", "__main__.py")
    }
    assert {file: own for file, own in found.items() if own} == {}


def test_the_check_sees_each_kind_of_fault():
    assert list(faults(["model", "encoder"], "def f():\n    from spanbert_fast import training")) == ["training"]
    assert list(faults(["files"], "import spanbert_fast.data.paths")) == ["data"]
    assert list(faults(["tasks", "finetune"], "from spanbert_fast.tasks.qa import task")) == ["the task qa"]
    assert list(faults(["tasks", "qa", "task"], "native.Masker()")) == ["the masker"]
