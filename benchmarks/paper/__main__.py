"""Reproduce Iyer, Nath and Sarawagi (2014): python -m benchmarks.paper DATA_FOLDER"""

import argparse
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.paper.plots import draw_all
from benchmarks.paper.protocol import BINARY_SETS, SEEDS, SHUTTLE_CLASS_ROWS
from benchmarks.paper.results import Results
from driftcr.data.types import Floats

# Read by eye from the paper's plots, in the order of BINARY_SETS.
_PUBLISHED = {
    "mkl": (0.041, 0.089, 0.087, 0.067, 0.119),
    "MMD": (0.04, 0.10, 0.14, 0.08, 0.13),
    "PE-DR": (0.05, 0.21, 0.14, 0.08, 0.18),
}
_MANY_SEEDS = 100
_METHODS = ("auto", "mkl", "cv", "median", "MMD", "MMD-MED", "PE-DR", "SMO-MKL", "SVM-CR")


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _binary_table(results: Results) -> list[str]:
    lines = [_row(["Method", *BINARY_SETS, "Mean", "Less `mkl`'s", "Spread"]), "|---" * 9 + "|"]
    for method in _METHODS:
        errors = results.binary_errors(method)
        cells = [f"{error:.3f}" for error in (*errors.mean(axis=(1, 2)), errors.mean())]
        gap = "" if method == "mkl" else _paired_gap(errors, results.binary_errors("mkl"))
        lines.append(_row([method, *cells, gap, f"{errors.std(axis=1, ddof=1).mean():.3f}"]))
        if published := _PUBLISHED.get(method):
            cells = [f"*{error:.3f}*" for error in (*published, np.mean(published))]
            lines.append(_row([f"*{method}, published*", *cells, "", ""]))
    # The one method that is cheap enough to show how much of a cell is the luck of ten seeds.
    errors = replace(results, seeds=_MANY_SEEDS).binary_errors("MMD-MED")
    cells = [f"{error:.3f}" for error in (*errors.mean(axis=(1, 2)), errors.mean())]
    return [*lines, _row([f"MMD-MED, {_MANY_SEEDS} seeds", *cells, "", ""])]


def _paired_gap(errors: Floats, others: Floats) -> str:
    """The difference on the same splits, and its standard error over the seeds."""
    gaps = (errors - others).mean(axis=(0, 2))
    return f"{gaps.mean():+.3f} ± {gaps.std(ddof=1) / SEEDS**0.5:.3f}"


def _shuttle_table(results: Results) -> list[str]:
    lines = [_row(["Rows a class", *map(str, SHUTTLE_CLASS_ROWS)]), "|---" * 6 + "|"]
    for method in (name for name in _METHODS if name != "SVM-CR"):
        errors = [results.errors(method, f"shuttle-{rows}").mean() for rows in SHUTTLE_CLASS_ROWS]
        lines.append(_row([method, *(f"{error:.3f}" for error in errors)]))
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--cache", type=Path, help="keep results here, and reuse those it has")
    parser.add_argument("--plots", type=Path, help="write the figures to this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = Results(arguments.data, arguments.cache or Path(scratch))
        results.cache.mkdir(parents=True, exist_ok=True)
        print(*_binary_table(results), "", *_shuttle_table(results), sep="\n")
        if arguments.plots:
            arguments.plots.mkdir(parents=True, exist_ok=True)
            draw_all(results, arguments.plots)


if __name__ == "__main__":
    main()
