"""Which periods' labels are a fair sample of their events.

Labels that favour one class, or the events that a model flagged, would bias the correction. They
show in two ways: the labelled events read differently from all the events of their period, and the
newest periods have fewer labels than the older ones came to have.
"""

import numpy as np

from driftcr.data.types import Bools, Floats, Ints
from driftcr.labels.evidence import Evidence

# Some hundreds of blocks and classes are tested at each period, so chance must be rare.
_DEVIATIONS = 4.0
# Fewer events than this, labelled or not, have too skewed a mean to be tested.
_FEWEST = 30
_BLOCKS = (1, 4, 16, 64, 256)
# A gap under half a point, and under a twentieth of the share, is harmless however certain it is.
_HARMLESS, _HARMLESS_PART = 0.005, 0.05
# A lower rate of labels that has lasted for this many periods may be the new normal.
_PATIENCE = 12


def unfinished(evidence: Evidence, overdue: Bools) -> Bools:
    """The newest periods, if they still lack labels that may be of another mix."""
    rate = evidence.labelled / evidence.events
    usual = min(float(np.median(rate[: (len(rate) + 1) // 2])), 1.0)
    stands_for = evidence.labelled / evidence.labels
    chance = np.sqrt(usual * (stands_for - usual) / evidence.events)
    short = (rate < usual - 3 * chance - 1e-3 * usual) & ~overdue
    run: Bools = np.logical_and.accumulate(short[::-1])[::-1]
    if run.sum() > _PATIENCE and _is_fair(evidence.take(run), evidence.take(~run)):
        return np.zeros_like(run)
    return run


def selective(evidence: Evidence) -> Bools:
    """The periods whose labelled events are unlike their others, singly or in blocks."""
    found = _renamed(evidence)
    partial = np.abs(evidence.events - evidence.labelled) >= 1
    if not partial.any():
        return found
    if _one_class_only(evidence):
        return np.asarray(found | partial)
    variance = _posterior_variance(evidence)
    # Counted from the newest, where a slow class is still missing.
    age = np.arange(len(evidence))[::-1]
    for size in _BLOCKS:
        blocks = age // size
        failed = np.bincount(blocks, found) > np.bincount(blocks, partial) / 2
        failed |= _differs(evidence, blocks, partial & ~found, variance)
        found |= failed[blocks] & partial
    return found


def _renamed(evidence: Evidence) -> Bools:
    """Runs of periods in which a class has no label, and an unknown name has enough to be it."""
    found = np.zeros(len(evidence), bool)
    unknown = evidence.counts[:, -1] / evidence.labelled * evidence.labels
    for k in range(evidence.classes) if unknown.any() else ():
        absent = evidence.counts[:, k] < 0.5
        runs = np.cumsum(~absent)
        expected = np.bincount(runs, absent * evidence.labels * evidence.estimate[:, k])
        instead = np.bincount(runs, absent * unknown)
        found |= absent & ((expected > _DEVIATIONS**2) & (instead > expected / 2))[runs]
    return found


def _differs(evidence: Evidence, blocks: Ints, tested: Bools, variance: Floats) -> Bools:
    def total(values: Floats) -> Floats:
        sums = np.zeros((blocks.max() + 1, values.shape[1]))
        np.add.at(sums, blocks[tested], values[tested])
        return sums

    labels = evidence.labels[:, None]
    count = np.maximum(total(labels), 1)
    free = total(labels * np.abs(1 - labels / evidence.events[:, None]))
    gap = np.abs(total(labels * evidence.gap)) / count
    share = np.clip(total(labels * evidence.posterior) / count, 0, 1)
    certain = (gap * count > _DEVIATIONS * np.sqrt(variance * free)) & (free >= _FEWEST)
    harmful = gap > np.minimum(_HARMLESS, _HARMLESS_PART * share * (1 - share) + 1e-4)
    return np.asarray((certain & harmful).any(axis=1))


def _posterior_variance(evidence: Evidence) -> Floats:
    k, total = evidence.classes, evidence.labelled.sum()
    mean = evidence.sums[:, :, :k].sum(axis=(0, 1)) / total
    return np.asarray(np.maximum(evidence.squares[:, :k].sum(axis=0) / total - mean**2, 1e-12))


def _one_class_only(evidence: Evidence) -> bool:
    """As with chargebacks. This needs no classifier, so it holds for a weak one too."""
    seen = evidence.counts.sum(axis=0) > 0.5
    if seen.sum() > 1:
        return False
    expected = evidence.labels @ evidence.estimate[:, ~seen[:-1]].sum(axis=1)
    return bool(expected > max(_DEVIATIONS**2, evidence.labels.sum() / 2))


def _is_fair(young: Evidence, old: Evidence) -> bool:
    """Whether the young periods have the old mix, or a bias so large would show in `selective`."""
    k, count = old.classes, young.labels.sum()
    before, now = (each.counts.sum(axis=0) / each.labelled.sum() for each in (old, young))
    middle = (before + now) / 2
    chance = np.sqrt(middle * (1 - middle) * (1 / count + 1 / old.labels.sum()))
    if (np.abs(now - before) <= 3 * chance).all():
        return True
    means = old.sums[:, :, :k].sum(axis=0) / np.maximum(old.counts.sum(axis=0), 1)[:, None]
    would_show = np.abs((now - before) @ means) / np.sqrt(_posterior_variance(old) / count)
    return bool(would_show.max() > 2 * _DEVIATIONS)
