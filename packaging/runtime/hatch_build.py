"""Takes the source from the top of the checkout. It follows no symlink, since Git on Windows makes none."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_SUFFIXES = (".py", ".pyi", ".typed", ".toml", ".html", ".css")


class Source(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise ValueError("The runtime cannot be editable. Leave -e out, or install the whole checkout with it.")
        here = Path(self.root)
        is_sdist = (here / "PKG-INFO").exists()
        top = here if is_sdist else here.parents[1]
        if not (top / "spanbert_fast/__init__.py").exists():
            raise FileNotFoundError(f"{top} has no spanbert_fast/. Build the runtime in a whole checkout.")
        for folder, target in (("spanbert_fast", "spanbert_fast"), ("kernels", "spanbert_fast/kernels")):
            for file in (top / folder).rglob("*"):
                if file.suffix in _SUFFIXES:
                    build_data["force_include"][str(file)] = str(target / file.relative_to(top / folder))
