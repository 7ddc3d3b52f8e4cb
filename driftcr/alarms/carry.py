"""Baselines in terms of classes alone, so that they outlive the reference that read them."""

import numpy as np

from driftcr.alarms.engine import AlarmEngine
from driftcr.alarms.normal import CLASSES
from driftcr.data.types import State


def baselines_of(engine: AlarmEngine, pane: int) -> State:
    """What another reference can use. It is stored beside the engine's own state."""
    normal = engine.normal
    plain, latest = normal.plain, engine.prefix.latest(np.arange(len(engine.begun)), pane)
    inverse, readout = normal.inverse_events[:, CLASSES], normal.directions.readout
    # The linear reading and the estimator differ by about as much as either is wrong.
    doubt = normal.doubt + (normal.level[:, plain] - normal.shares) ** 2
    return {
        "classes": list(normal.reference.classes),
        "watched": normal.watched[:, CLASSES].copy(),
        "shares": normal.shares.copy(),
        "doubt": doubt
        + inverse * readout.event_variance(normal.shares)
        + (inverse > 0) * readout.reference_variance(normal.shares),
        "moved": latest.means(slice(1, 1 + normal.classes), np.s_[:, -1]),
        "excess": normal.excess[:, :, plain].copy(),
        "block_events": normal.block_events.copy(),
        "pane_events": normal.window_events / normal.settings.window_panes,
        "relearns": engine.relearns.copy(),
        "armed_pane": engine.armed_pane.copy(),
        "events": engine.events.copy(),
        "window_sizes": engine.window_sizes.copy(),
        "season": normal.season and normal.season.to_state(),
    }


def resume(engine: AlarmEngine, state: State, whole: bool, age: int) -> None:
    """Take up stored alarms: `whole` if the reference and the options are as they were."""
    if whole and "format_1" not in state:
        engine.restore(state)
        return
    _carry_over(engine, state["baselines"], age)
    if whole:
        _resume_format_1(engine, state["baselines"], state["format_1"], age)


def _carry_over(engine: AlarmEngine, old: State, age: int) -> None:
    """Give a new engine the old baselines of the classes that remain, and keep them watched.

    A warm-up runs meanwhile, for any new class and for the usual look of the features.
    """
    normal, names, count = engine.normal, engine.normal.reference.classes, len(old["watched"])
    engine.grow(count)
    engine.relearns[:count] = old["relearns"]
    engine.events[:count], engine.window_sizes[:count] = old["events"], old["window_sizes"]
    remaining = np.array([name in old["classes"] for name in names])
    places = [old["classes"].index(name) if name in old["classes"] else 0 for name in names]
    segments = np.flatnonzero((old["watched"][:, places] & remaining).any(axis=1))
    if not len(segments):
        return

    def own(array: np.ndarray) -> np.ndarray:
        return np.asarray(array[segments][..., places] * remaining)

    watched, shares = own(old["watched"]), own(old["shares"])
    normal.read_near((shares[0] + 1e-9) / (shares[0] + 1e-9).sum())
    # The events of a class that is gone will be read as the others.
    gone = (old["shares"][segments].sum(axis=1) - shares.sum(axis=1))[:, None]
    normal.assume(segments, shares, own(old["doubt"]) + (gone / 2) ** 2)
    normal.watched[segments, CLASSES] = normal.kept[segments, CLASSES] = watched
    if isinstance(normal.settings.baseline, str) and normal.settings.baseline != "reference":
        normal.carried[segments] = watched
    else:
        normal.carried[segments] = watched & old["relearns"][segments, None]
    normal.carried_move[segments] = own(old["moved"])
    normal.excess[segments, :, normal.plain] = own(old["excess"])
    normal.excess[segments, :, normal.steady] = own(old["excess"])
    normal.block_events[segments] = old["block_events"][segments]
    normal.window_events[segments] = old["pane_events"][segments] * normal.settings.window_panes
    # A recent baseline takes a lasting move for normal after half its memory, and no sooner now.
    normal.held_until[segments, CLASSES] = age + normal.history.memory // 2
    normal.history.begin(segments, age + 1)
    engine.armed_pane[segments] = old["armed_pane"][segments]
    engine.start_learning(segments, age)
    if normal.season:
        for name, array in normal.season.arrays.items():
            stored = old["season"][name]
            array[segments] = own(stored) if array.ndim == 3 else stored[segments]


def _resume_format_1(engine: AlarmEngine, old: State, sums: State, age: int) -> None:
    """Go on from 1.0's baselines under the same reference. `sums` are those of its warm-ups."""
    normal = engine.normal
    normal.read_near(sums["mix"])
    armed = old["watched"].any(axis=1)
    if len(known := np.flatnonzero(armed & (sums["events"] > 0))):
        events = sums["events"][known]
        level = normal.directions.read(events, sums["sums"][known])
        learned = sums["learned"][known, None]
        level[:, normal.plain] = np.where(learned, level[:, normal.plain], normal.shares[known])
        normal.level[known], normal.kept[known] = level, True
        normal.inverse_events[known] = 1 / events[:, None]
        normal.inverse_events[known, CLASSES] *= learned
        _, normal.misfit[known] = normal.estimate(known, events, sums["sums"][known])
    armed = np.flatnonzero(armed)
    normal.doubt[armed], normal.carried[armed] = sums["stated_variance"][armed], False
    for index in np.flatnonzero(sums["begun"] & ~old["watched"].any(axis=1)):
        one = np.array([index])
        engine.begin(one, age)
        engine.due[one] = sums["due"][one]
        normal.fresh_events[one], normal.fresh_sums[one] = sums["events"][one], sums["sums"][one]
        if normal.season:
            normal.season.events[one] = old["season"]["events"][one]
            normal.season.sums[one] = old["season"]["sums"][one]
