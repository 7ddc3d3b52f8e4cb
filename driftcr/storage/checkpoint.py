"""The checkpoint's format, and how one of format 1 becomes one of today's."""

from driftcr.data.types import State
from driftcr.storage.alarms_format_1 import alarms_from_format_1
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
        "alarms": alarms_from_format_1(old["detector"], summary),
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
