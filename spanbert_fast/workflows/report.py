"""One figure of one or several runs."""

import io
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.io.errors import InputError, import_extra
from spanbert_fast.io.files import RUN_METRICS
from spanbert_fast.io.messages import warn
from spanbert_fast.io.outputs import check_output, write_output
from spanbert_fast.io.text_files import open_text

# For each key of metrics.jsonl, its steps and its values as two rows.
Curves = dict[str, NDArray[np.float64]]

_FORMATS = (".png", ".svg", ".pdf")
_MOST_POINTS = 200
_LINE: dict[str, Any] = {"linewidth": 1.3}
_DOTS: dict[str, Any] = {"marker": "o", "markersize": 4.5, "linestyle": "none", "markeredgecolor": "white", "zorder": 3}
_DASHES: dict[str, Any] = {"linestyle": "--", "linewidth": 1}
# Each panel's title, and its keys with their styles and their names in its legend.
_PRETRAINING_PANELS: dict[str, list[tuple[str, dict[str, Any], str]]] = {
    **{
        f"{term.upper()} loss (nats)": [
            (f"{term}_loss", _LINE, "training"),
            (f"val_{term}_loss", _DOTS, "validation"),
            ("unigram_entropy", _DASHES, "unigram entropy"),
        ]
        for term in ("mlm", "sbo")
    },
    "Validation accuracy": [
        ("val_mlm_accuracy", _LINE | {"marker": "o", "markersize": 3}, "MLM"),
        ("val_sbo_accuracy", _DASHES | {"marker": "s", "markersize": 3}, "SBO"),
        ("val_selection_accuracy", _DASHES | {"linestyle": "-.", "marker": "D", "markersize": 3}, "span selection"),
        ("val_nsp_accuracy", _DASHES | {"linestyle": ":", "marker": "^", "markersize": 3}, "NSP"),
    ],
}
_SELECTION_PANEL = {
    "Span selection loss (nats)": [("selection_loss", _LINE, "training"), ("val_selection_loss", _DOTS, "validation")]
}
# A run is chosen by the first of these that it has.
_CHOOSERS = {"val_score": "mean of metrics", "val_conll_f1": "CoNLL F1", "val_f1": "F1"}
_OTHER_SCORES = (
    "f1", "exact_match", "mention_f1", "precision", "recall", "accuracy", "accuracy_matched", "accuracy_mismatched",
    "macro_f1", "matthews", "pearson", "spearman",
)  # fmt: skip
_FINETUNING_PANELS: dict[str, list[tuple[str, dict[str, Any], str]]] = {
    "Training loss": [("loss", _LINE, "")],
    "The score on dev that chooses the model": [
        (f"chooser_{key}", _LINE | {"marker": marker}, name)
        for (key, name), marker in zip(_CHOOSERS.items(), "^so", strict=True)
    ],
    "Other scores on dev": [
        (f"val_{key}", _LINE | {"marker": marker}, key.replace("_", " ").replace("f1", "F1"))
        for key, marker in zip(_OTHER_SCORES, "hosv^D<>pPX*", strict=True)
    ],
}
_SHARED_PANELS = {
    "Learning rate": [("lr", _LINE, "")],
    "Loss scale": [("loss_scale", _LINE | {"drawstyle": "steps-post"}, "")],
    "Tokens a second": [("tokens_per_s", _LINE, "")],
}


def report(*runs: str | os.PathLike[str], out: str | os.PathLike[str] = "report.png") -> Path:
    """Draw the losses, validation, learning rate and speed of runs, each named by its folder. Return the picture."""
    if not runs or not all(runs):
        raise InputError("name at least one run's folder; an empty name is none.")
    _write_report([Path(run) for run in runs], Path(out))
    return Path(out)


def _write_report(runs: Sequence[Path], out: Path) -> None:
    if out.suffix.lower() not in _FORMATS or out.is_dir():
        raise InputError(f"--out {out}: name a file that ends in {', '.join(_FORMATS)}.")
    check_output(str(out), runs, None)
    folders = [(run if run.is_dir() else run.parent).absolute() for run in runs]
    curves_of_runs = [read_curves(run / RUN_METRICS if run.is_dir() else run) for run in runs]
    above = os.path.commonpath([folder.parent for folder in folders])
    names = [str(folder.relative_to(above)) for folder in folders]
    figure = draw(list(zip(names, curves_of_runs, strict=True)))
    picture = io.BytesIO()
    figure.savefig(picture, format=out.suffix.lower()[1:], dpi=110)
    write_output(out, [picture.getvalue()])


def read_curves(path: Path) -> Curves:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Name the --out folder of a run that has logged a step.")
    points = defaultdict(list)
    with open_text(path) as file:
        for number, line in enumerate(file, start=1):
            try:
                record = json.loads(line)
                step = float(record["step"])
            except (ValueError, KeyError, TypeError):
                if line.isspace() or not line.endswith("\n"):  # The last line may be being written.
                    continue
                raise InputError(f'{path}: line {number}: not a JSON object with a "step". Delete that line.') from None
            for key, value in record.items():
                if isinstance(value, int | float):
                    points[key].append((step, value))
    if not points:
        raise InputError(f"{path}: no step has been logged yet. Wait for the run to reach its first line of metrics.")
    return {key: np.array(values).T for key, values in points.items()}


def draw(runs: Sequence[tuple[str, Curves]]) -> Any:
    figures, lines = (import_extra(f"matplotlib.{name}", "`report`") for name in ("figure", "lines"))
    figure = figures.Figure((13, 7), layout="constrained")
    is_pretraining = any("mlm_loss" in curves for _, curves in runs)
    others = [name for name, curves in runs if "mlm_loss" not in curves]
    if is_pretraining and others:
        warn(f"the losses and scores of {', '.join(others)} are left out. Draw fine-tuning runs on their own.")
    runs = [(name, _with_chooser_apart(curves)) for name, curves in runs]
    panels = (_PRETRAINING_PANELS if is_pretraining else _FINETUNING_PANELS) | _SHARED_PANELS
    if any("selection_loss" in curves for _, curves in runs):
        panels = _SELECTION_PANEL | panels
    grid = figure.subplots(2, -(-len(panels) // 2), sharex=True).flatten()
    for unused in grid[len(panels) :]:
        unused.remove()
    for axes, (title, entries) in zip(grid, panels.items(), strict=False):
        legend = {}
        for key, style, label in entries:
            for number, (_, curves) in enumerate(runs):
                if key in curves and (key not in ("mlm_loss", "sbo_loss") or curves[key][1].any()):  # Without, it is 0.
                    axes.plot(*(curves[key] if key == "loss_scale" else _thinned(curves[key])), f"C{number}", **style)
                    legend[label] = lines.Line2D([], [], color="0.3", **style)
        _finish(axes, title, legend)
    figure.supxlabel("step", fontsize="medium")
    handles = [lines.Line2D([], [], color=f"C{number}", linewidth=3) for number in range(len(runs))]
    names = figure.legend(handles, [f" {name}" for name, _ in runs], loc="outside upper center", ncols=4, frameon=False)
    for text in names.get_texts():
        text.set_parse_math(False)
    return figure


def _with_chooser_apart(curves: Curves) -> Curves:
    chooser = next((key for key in _CHOOSERS if key in curves), None)
    return {f"chooser_{key}" if key == chooser else key: curve for key, curve in curves.items()}


def _finish(axes: Any, title: str, legend: dict[str, Any]) -> None:
    axes.set_title(title, loc="left")
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    if not legend:
        axes.text(0.5, 0.5, "not recorded", transform=axes.transAxes, ha="center", color="0.4")
    elif "" not in legend:
        axes.legend(legend.values(), legend.keys(), frameon=False)
    if title == "Loss scale" and legend:
        axes.set_yscale("log", base=2)
    elif "loss" not in title:
        axes.set_ylim(min(0, axes.dataLim.ymin) if legend else 0, 1.05 * axes.get_ylim()[1])
    for line in axes.lines:
        if len(line.get_xdata()) == 1:  # One point draws no line.
            line.set_marker("o")


def _thinned(curve: NDArray[np.float64]) -> NDArray[np.float64]:
    """Means of neighbouring points, where there are many."""
    groups = np.array_split(curve, min(_MOST_POINTS, curve.shape[1]), axis=1)
    return np.stack([group.mean(axis=1) for group in groups], axis=1)
