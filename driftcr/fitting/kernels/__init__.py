"""The paper's three ways to choose a kernel, each turned into random Fourier features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from driftcr.data.types import Bools, Floats, Floats32, Ints
from driftcr.fitting.folds import copy_groups
from driftcr.fitting.kernels.bank import draw_frequencies, kernel_bank, median_kernel
from driftcr.fitting.kernels.search import best_kernel_sum, best_single_kernel
from driftcr.model.fourier import embed
from driftcr.model.summary import KernelWeight

_SEARCHES = {"cv": best_single_kernel, "mkl": best_kernel_sum}
_MEDIAN_ROWS = 300
_MIN_MEDIAN_ROWS = 10
# The search holds every kernel's features of its rows at once.
_SEARCH_ROWS = 2000
_MIN_SEARCH_CLASS_ROWS = 40
# With fewer rows in a class, giving some up costs accuracy for bounds that would be close to 1.
_MIN_CLASS_ROWS_TO_SPARE = 500
_SPARED_SHARE = 1 / 3


@dataclass(frozen=True)
class KernelChoice:
    """Features are amplitudes * cos and amplitudes * sin of values @ frequencies, of norm 1.

    `rows` may make the class means. `independent` says that none of them helped to choose the
    kernels, as the error bounds require.
    """

    frequencies: Floats32
    amplitudes: Floats
    kernels: list[KernelWeight]
    rows: Ints
    independent: bool


def choose_kernels(
    method: str,
    values: Floats32,
    labels: Ints,
    fields: Mapping[str, slice],
    rng: np.random.Generator,
) -> KernelChoice:
    """Choose by "median", "cv" or "mkl". `fields` gives each field's columns of `values`."""
    groups = copy_groups(values)
    class_rows = [_one_of_each(groups, labels == k, rng) for k in range(labels.max() + 1)]
    used, independent = (_rows_for_median if method == "median" else _rows_for_search)(class_rows)
    sample = np.concatenate(used)
    seen, seen_labels = values[sample], labels[sample]
    if method == "median":
        bank = [median_kernel(seen, rng)]
    else:
        bank = kernel_bank(seen, seen_labels, fields, rng)
    draws = [draw_frequencies(kernel, values.shape[1], rng) for kernel in bank]
    weights = np.ones(1) if method == "median" else _search(method, draws, seen, seen_labels, rng)
    chosen = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].tolist()
    counts = np.array([draws[j].shape[1] for j in chosen])
    return KernelChoice(
        np.hstack([draws[j] for j in chosen]),
        np.repeat(np.sqrt(weights[chosen] / counts), counts),
        [
            {"field": bank[j].field, "bandwidth": bank[j].bandwidth, "weight": float(weights[j])}
            for j in chosen
        ],
        np.flatnonzero(~np.isin(groups, groups[sample]) if independent else labels >= 0),
        independent,
    )


def _search(
    method: str, draws: Sequence[Floats32], values: Floats32, labels: Ints, rng: np.random.Generator
) -> Floats:
    """Judge each kernel by the features that will be streamed.

    A narrow kernel can be the best when it is exact, and poor through a few hundred frequencies.
    """
    features = [embed(values, frequencies) for frequencies in draws]
    for block in features:
        # This moves no MMD, and keeps the digits of a wide kernel, which is all but constant.
        block -= block.mean(axis=0)
    class_rows = [np.flatnonzero(labels == k) for k in range(labels.max() + 1)]
    return _SEARCHES[method](features, class_rows, rng)


def _one_of_each(groups: Ints, members: Bools, rng: np.random.Generator) -> Ints:
    """The members in random order, without copies, which narrow kernels would win by memorising."""
    rows = np.flatnonzero(members)
    return rng.permutation(rows[np.unique(groups[rows], return_index=True)[1]])


def _rows_for_median(class_rows: list[Ints]) -> tuple[list[Ints], bool]:
    share = min(0.1, _MEDIAN_ROWS / sum(map(len, class_rows)))
    spared = [rows[: int(share * len(rows))] for rows in class_rows]
    return (spared, True) if sum(map(len, spared)) >= _MIN_MEDIAN_ROWS else (class_rows, False)


def _rows_for_search(class_rows: list[Ints]) -> tuple[list[Ints], bool]:
    each = max(_SEARCH_ROWS // len(class_rows), _MIN_SEARCH_CLASS_ROWS)
    if min(map(len, class_rows)) < _MIN_CLASS_ROWS_TO_SPARE:
        return [rows[:each] for rows in class_rows], False
    return [rows[: min(each, int(_SPARED_SHARE * len(rows)))] for rows in class_rows], True
