"""Format 2 keeps some mappings as lists, and calls a segment's index its slot."""

from driftcr.data.types import State

_ARRAYS = {
    "doubt": "prior_variance",
    "excess": "overdispersion",
    "steadying": "controls",
    "steady_level": "adjusted_level",
}


def migrate(old: State) -> State:
    loop, history = old["loop"], old["history"]
    labels = loop["labels"] and _labels(loop["labels"], loop["tracker"])
    return old | {
        "loop": loop | {"tracker": _tracker(loop["tracker"]), "labels": labels},
        "history": history | {"series": dict(history["series"]), "newest": dict(history["newest"])},
    }


def _tracker(old: State) -> State:
    inlet, windows, learner = old["inlet"], old["windows"], old["learner"]
    left_out = {entry["segment"]: entry["counts"] for entry in inlet["left_out"]}
    kept = [block | {"indexes": block["slots"]} for block in windows["kept"]]
    return old | {
        "identity": old["identity"] | {"timezone": "UTC"},
        "inlet": inlet | {"left_out": left_out},
        "windows": windows | {"kept": kept},
        "alarms": _alarms(old["alarms"]),
        "learner": learner and learner | {"periods": _periods(learner["periods"])},
    }


def _alarms(old: State) -> State:
    """Format 1 has only the baselines in terms of classes, which its own migration has made."""
    new = {name: part for name, part in old.items() if name not in ("normal", "baselines")}
    if "normal" in old:
        new["baselines"] = _renamed(old["normal"])
    return new | {"portable": _renamed(old["baselines"])}


def _renamed(arrays: State) -> State:
    return {_ARRAYS.get(name, name): array for name, array in arrays.items()}


def _periods(old: State) -> State:
    return old | {"open": {name: [s["events"], s["sums"]] for name, s in old["open"].items()}}


def _labels(old: State, tracker: State) -> State:
    ids = _ids(old["ids"], tracker["alarms"]["baselines"]["classes"])
    return old | {"timed": old["identity"][1], "wait": 0, "ids": ids}


def _ids(old: State | None, classes: list[str]) -> State | None:
    if old is None:
        return None
    tables = {
        name: table | {"runs": [_run(run) for run in table["runs"]]}
        for name, table in old["tables"].items()
    }
    return old | {"tables": tables, "classes": classes}


def _run(old: State) -> State:
    return old | {"arrays": None if old["file"] else [old["keys"], old["rows"]]}
