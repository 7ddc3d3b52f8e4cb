"""The baselines in a checkpoint of format 1, as `alarms.carry` takes them."""

import numpy as np

from driftcr.alarms.learning import LEVELS
from driftcr.data.types import State


def alarms_from_format_1(detector: State, summary: State) -> State:
    """Format 1 kept no history of the features, so the misfit alarm measures their spread anew."""
    old, bursts = detector["baselines"], detector["bursts"]
    armed, shares = old["armed"], old["shares"]
    levels = np.minimum(np.arange(LEVELS), bursts["excess"].shape[1] - 1)
    baselines = {
        "classes": next((list(s["baseline"]) for s in summary["segments"] if s["baseline"]), []),
        "watched": np.repeat(armed[:, None], shares.shape[1], axis=1),
        "shares": shares,
        "doubt": old["stated_variance"]
        + (old["reading"] - shares) ** 2
        + old["error"][:, None] * shares * (1 - shares),
        "moved": np.zeros_like(shares),
        "excess": bursts["excess"][:, levels],
        "block_events": bursts["rates"][:, 0],
        "pane_events": bursts["rates"][:, 1],
        "relearns": old["relearns"],
        "armed_pane": old["armed_pane"],
        "events": np.zeros(len(armed)),
        "window_sizes": np.zeros(len(armed)),
        "season": _season(detector["seasons"], old) if "seasons" in detector else None,
    }
    warm_ups = {
        "mix": detector["tuning"]["mix"],
        "begun": old["begun"],
        "due": old["due_age"],
        "events": old["events"],
        "sums": old["sums"],
        "learned": old["error"] > 0,
        "stated_variance": old["stated_variance"],
    }
    return {"baselines": baselines, "format_1": warm_ups}


def _season(seasons: State, baselines: State) -> State:
    """`readings` are sums during the warm-up, and each slot's mean after it."""
    armed, events = baselines["armed"][:, None, None], seasons["events"]
    offsets = armed * (seasons["readings"] - baselines["reading"][:, None])
    return {
        "events": events,
        "sums": np.where(armed, offsets * events[..., None], seasons["readings"]),
        "offsets": offsets,
        "slack": seasons["steps"],
        "density": seasons["density"],
    }
