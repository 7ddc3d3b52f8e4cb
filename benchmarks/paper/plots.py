"""The three figures of the paper in docs/results.md."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.paper.protocol import BINARY_SETS, SEEDS, SHUTTLE_CLASS_ROWS, TRUE_SHARES
from benchmarks.paper.results import FEATURE_COUNTS, Results
from driftcr.data.types import Floats

_STYLES = {
    "auto": {"color": "#000000", "marker": "o"},
    "mkl": {"color": "#0072b2", "marker": "s"},
    "MMD": {"color": "#009e73", "marker": "^"},
    "PE-DR": {"color": "#e69f00", "marker": "v"},
    "SMO-MKL": {"color": "#cc79a7", "marker": "D"},
}
_ERROR = "mean absolute error"


def draw_all(results: Results, folder: Path) -> None:
    for name, draw in {"shares": _shares, "bandwidth": _bandwidth, "features": _features}.items():
        path = folder / f"paper-{name}.png"
        draw(results).savefig(path, dpi=80)
        # A palette makes the file a third of the size.
        Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)


def _shares(results: Results) -> Figure:
    figure = Figure(figsize=(11, 6.2), layout="constrained")
    *panels, shuttle = figure.subplots(2, 3).flat
    for i, method in enumerate(_STYLES):
        nudge = (i - 2) * 0.008
        for panel, name in zip(panels, BINARY_SETS, strict=True):
            errors = results.errors(method, name).reshape(SEEDS, len(TRUE_SHARES), -1).mean(axis=2)
            _curve(panel, np.array(TRUE_SHARES) + nudge, errors, method)
            panel.set(title=name, xlabel="true share of the second class", ylabel=_ERROR)
        errors = np.hstack([results.errors(method, f"shuttle-{n}") for n in SHUTTLE_CLASS_ROWS])
        _curve(shuttle, np.array(SHUTTLE_CLASS_ROWS) + 100 * nudge, errors, method)
    shuttle.set(title="shuttle", xlabel="training rows a class", ylabel=_ERROR)
    shuttle.set_xticks(SHUTTLE_CLASS_ROWS)
    for panel in figure.axes:
        panel.set_ylim(bottom=0)
    figure.legend(*shuttle.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def _curve(panel: Axes, places: Floats, errors: Floats, method: str) -> None:
    """`errors` is (seeds, places). Bars are one standard deviation over the seeds."""
    mean, spread = errors.mean(axis=0), errors.std(axis=0, ddof=1)
    panel.errorbar(places, mean, spread, label=method, ms=3, elinewidth=0.6, **_STYLES[method])


def _bandwidth(results: Results) -> Figure:
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    panel = figure.subplots()
    names = [*BINARY_SETS, f"shuttle-{SHUTTLE_CLASS_ROWS[-1]}"]
    for method, side, color in [("median", -0.2, "#e69f00"), ("cv", 0.2, "#0072b2")]:
        errors = np.array([results.errors(method, name).mean(axis=1) for name in names])
        mean, spread = errors.mean(axis=1), errors.std(axis=1, ddof=1)
        panel.bar(np.arange(len(names)) + side, mean, 0.4, yerr=spread, label=method, color=color)
    panel.set_xticks(range(len(names)), names)
    panel.set_ylabel(_ERROR)
    panel.legend()
    return figure


def _features(results: Results) -> Figure:
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    panel = figure.subplots()
    for name in BINARY_SETS:
        errors = [results.errors(f"features-{count}", name).mean() for count in FEATURE_COUNTS]
        (line,) = panel.plot(FEATURE_COUNTS, errors, marker="o", ms=3, label=name)
        panel.axhline(results.errors("MMD-MED", name).mean(), color=line.get_color(), ls=":")
    panel.set(xscale="log", xlabel="random features (dotted: the exact kernel)", ylabel=_ERROR)
    panel.set_xticks(FEATURE_COUNTS, map(str, FEATURE_COUNTS))
    panel.minorticks_off()
    panel.set_ylim(bottom=0)
    panel.legend()
    return figure
