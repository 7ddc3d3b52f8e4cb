"""The checkpoint's format, and how one of format 1 becomes one of today's."""

from driftcr.data.types import State
from driftcr.storage.container import Format, unpack, version_of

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
            "intake": loop["intake"],
            "tracker": _tracker_from_format_1(loop["tracker"]),
        },
    }


def _tracker_from_format_1(old: State) -> State:
    return {
        "identity": old["identity"],
        "inlet": old["inlet"],
        "segments": old["segments"],
        "windows": old["windows"],
        "detector": old["detector"],
        "firing": old["firing"],
        "ended": old["ended"],
        "end": old["end"],
    }
