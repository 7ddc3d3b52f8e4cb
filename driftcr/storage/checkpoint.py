"""The checkpoint's format, and how one of format 1 becomes one of today's."""

import numpy as np

from driftcr.alarms.learning import LEVELS
from driftcr.data.types import State
from driftcr.storage.container import Format, unpack, version_of
from driftcr.stream.clocks import NEVER
from driftcr.stream.panes import PaneSums

CHECKPOINT_FORMAT = Format("checkpoint", b"CKPT", version=2)


def read_checkpoint(data: bytes, name: str) -> State:
    state = unpack(CHECKPOINT_FORMAT, data, name)
    return _from_format_1(state) if version_of(data) == 1 else state


def _from_format_1(old: State) -> State:
    loop = old["loop"]
    return {
        "saved_s": old["saved_s"],
        "last_arrival_s": old["last_arrival_s"],
        "summary": old["summary"],
        "history": None,
        "loop": {
            "feeds": {"events": {"position": loop["position"], "rejected": loop["rejected"]}},
            "intake": _intake_from_format_1(loop["intake"]),
            "tracker": _tracker_from_format_1(loop["tracker"], old["summary"]),
        },
    }


def _tracker_from_format_1(old: State, summary: State) -> State:
    return {
        "identity": old["identity"],
        "inlet": _inlet_from_format_1(old["inlet"]),
        "segments": old["segments"],
        "windows": old["windows"],
        "alarms": _alarms_from_format_1(old["detector"], summary),
        "firing": [alarm | {"limit": None, "since": alarm["time"]} for alarm in old["firing"]],
        "ended": [alarm | {"limit": None, "since": None} for alarm in old["ended"]],
        "end": old["end"],
    }


def _inlet_from_format_1(old: State) -> State:
    """The events that were held back, as too far ahead, now wait in their panes."""
    held = [PaneSums.from_state(part) for part in old["held"].values()]
    arrivals: State = {"offsets": [], "read_at": []}
    clocks = {}
    for partition, clock in old["progress"].items():
        voters = [time for time, _, _ in clock["streak"]]
        votes = {"voters": voters, "ahead": len(voters), "behind": 0, "marks": []}
        clocks[partition] = {"time": clock["time"], "seen": clock["seen"], **votes}
    return {
        **{key: old[key] for key in ("closed", "events", "row", "dropped")},
        "counted": old["counted"] + sum(int(part.counts.sum()) for part in held),
        "open": PaneSums.join([PaneSums.from_state(old["open"]), *held]).to_state(),
        "left_out": [],
        "awaited": [],
        "watermark": {"time": NEVER, "newest": NEVER, "arrivals": arrivals, "clocks": clocks},
    }


def _intake_from_format_1(old: State) -> State:
    if "heartbeats" not in old:
        return {}
    beats = {name: beat | {"caught_up_us": None} for name, beat in old["heartbeats"].items()}
    return {"topic": old["topic"], "heartbeats": beats, "rejected": old["rejected"]}


def _alarms_from_format_1(detector: State, summary: State) -> State:
    """The baselines, as `alarms.carry` takes them.

    Format 1 kept no history of the features, so the misfit alarm measures their spread anew.
    """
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
        "season": _season_from_format_1(detector["seasons"], old)
        if "seasons" in detector
        else None,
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


def _season_from_format_1(seasons: State, baselines: State) -> State:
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
