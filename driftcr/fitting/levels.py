"""How each value of a field shifts the class means, for a monitor that is segmented by it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from driftcr.data.fields import Field
from driftcr.data.rows import Rows
from driftcr.data.schema import Schema
from driftcr.data.types import Floats, Floats32, Ints
from driftcr.fitting.learn.task import balanced_sample
from driftcr.fitting.moments import measure_moments
from driftcr.model.levels import Levels
from driftcr.model.solver import Solver

# These bound what the fit and the file spend on fields that may never be segmented by.
_MOST_LEVELS, _MOST_NUMBERS, _MOST_VALUES_OF_A_NUMBER = 256, 200_000, 32
_TRIED_ROWS, _TRIED_EVENTS, _MEASURED_NUMBERS = 2000, 150_000, 5_000_000
# A level's covariances are blended with those of all levels, as if from so many rows.
_PRIOR_ROWS = 100


def measure_levels(
    schema: Schema,
    solver: Solver,
    rows: Rows,
    labels: Ints,
    stretch_of: Ints,
    rng: np.random.Generator,
) -> tuple[Levels, ...]:
    """`rows` have held-out discriminants."""
    embedding, classes = solver.embedding, len(solver.classes)
    assert rows.discriminants is not None
    room = min(_MOST_LEVELS, _MOST_NUMBERS // (classes * embedding.width))
    if not (chosen := list(_choose(schema, rows, room))):
        return ()
    affordable = _TRIED_EVENTS // sum(len(patterns) for *_, patterns in chosen)
    sizes = min(_TRIED_ROWS, affordable), _MEASURED_NUMBERS // embedding.width
    order, centres = rng.permutation(len(labels)), solver.moments.means.astype(np.float32)
    tried, measured = (order[balanced_sample(labels[order], size)] for size in sizes)
    some, found = rows.take(measured), []
    blocks = [rows.discriminants[measured], embedding.check_features(some).T]
    for at, field, patterns in chosen:
        key = _key(field)
        codes = patterns @ key
        level_of = np.abs((some.values[:, field.columns] @ key)[:, None] - codes).argmin(axis=1)
        cells = level_of * classes + labels[measured]
        counts = np.bincount(cells, minlength=len(codes) * classes).reshape(-1, classes, 1)
        means = _means_if(solver, rows.take(tried), labels[tried], at, field, patterns)
        expected = np.split(means - _pooled(means, counts), [blocks[0].shape[1]], axis=2)
        shifts = [_shifts(*each, cells, counts) for each in zip(expected, blocks, strict=True)]
        readings = _readings(solver, shifts[0], blocks[0], level_of, labels[measured])
        levels = Levels(
            field.name, field.start, key, codes, centres, shifts[1], *readings, solver.moments
        )
        levels.remove(rows, adjusted := rows.discriminants.copy())
        # By label alone, since these are probabilities no more.
        moments = measure_moments(adjusted, labels, solver.moments.rows, stretch_of, learned=False)
        found.append(replace(levels, moments=moments))
    return tuple(found)


def _choose(schema: Schema, rows: Rows, room: int) -> Iterator[tuple[int, Field, Floats32]]:
    """Fields with few values, categories first. Each comes with the columns of its levels."""
    by_kind = sorted(enumerate(schema.fields), key=lambda f: (f[1].kind != "category", f[1].size))
    for at, field in by_kind:
        columns = rows.values[:, field.columns]
        if field.kind == "category":
            patterns = np.eye(columns.shape[1], dtype=np.float32)
        elif field.kind == "number" and room > 1:
            firsts = np.unique(columns @ _key(field), return_index=True)[1]
            patterns = columns[firsts if len(firsts) <= _MOST_VALUES_OF_A_NUMBER else []]
        else:
            continue
        if 1 < len(patterns) <= room:
            room -= len(patterns)
            yield at, field, patterns


def _key(field: Field) -> Floats:
    """Tells the levels apart. A missing number is 0 with a flag, far from any scaled value."""
    count = field.size + field.flagged
    return np.arange(1.0, count + 1) if field.kind == "category" else np.array([1.0, 1e4])[:count]


def _means_if(
    solver: Solver, rows: Rows, labels: Ints, at: int, field: Field, patterns: Floats32
) -> Floats:
    """The class means (levels, K, features), if these same rows all had each level in turn."""
    embedding, means = solver.embedding, []
    rows = replace(rows, values=rows.values.copy(), missing=rows.missing.copy(), discriminants=None)
    counts = np.bincount(labels)[:, None]
    for pattern in patterns:
        rows.values[:, field.columns], rows.missing[:, at] = pattern, field.flagged and pattern[-1]
        means.append(embedding.sum_groups(rows, labels, len(counts)) / counts)
    return np.array(means)[..., : embedding.checked.stop]


def _pooled(means: Floats, counts: Ints) -> Floats:
    return np.asarray((means * counts).sum(axis=0) / counts.sum(axis=0))


def _shifts(expected: Floats, features: Floats32, cells: Ints, counts: Ints) -> Floats32:
    """Empirical Bayes: what the field alone would do, and the level's own rows as far as they
    differ from that by more than chance, as they do where the other fields vary with it."""
    members = (cells == np.arange(counts.size)[:, None]).astype(np.float32)
    sums, rows = members @ features, np.maximum(counts, 1)
    means = sums.reshape(expected.shape) / rows
    gaps = (means - _pooled(means, counts) - expected) * (counts > 0)
    within = np.square(features - means.reshape(counts.size, -1)[cells]).sum()
    noise = within / max(len(cells) - np.count_nonzero(counts), 1)
    freedom = np.count_nonzero(counts) - counts.shape[1]
    # A deviation above the mean of a chi-square.
    chance = noise * (freedom + np.sqrt(2 * freedom))
    between = max((counts * np.square(gaps)).sum() - chance, 0) / len(cells)
    shifts = expected + gaps * between / (between + noise / rows + 1e-30)
    return np.asarray(shifts - _pooled(shifts, counts), np.float32)


def _readings(
    solver: Solver, shifts: Floats32, discriminants: Floats32, level_of: Ints, labels: Ints
) -> tuple[Floats32, Floats32]:
    """For each level, the weights and offsets of the mix reading."""
    moments, weights, offsets = solver.moments, [], []
    deviations = discriminants - moments.means[labels] - shifts[level_of, labels]
    by_class = [(deviations[labels == k], level_of[labels == k]) for k in range(shifts.shape[1])]
    usual = np.array([rows.T @ rows / len(rows) for rows, _ in by_class])
    for level, shift in enumerate(shifts):
        own = [rows[levels == level] for rows, levels in by_class]
        squares = _PRIOR_ROWS * usual + [rows.T @ rows for rows in own]
        counts = _PRIOR_ROWS + np.array(list(map(len, own)))[:, None, None]
        here = replace(moments, means=moments.means + shift, covariances=squares / counts)
        weights.append(here.readout_weights(solver.shares)[0][0])
        offsets.append(1 / len(shift) - weights[-1] @ here.centre)
    return np.array(weights, np.float32), np.array(offsets, np.float32)
