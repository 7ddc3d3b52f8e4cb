"""Format 2 has other names, one array for all fields' scaling, and no stored fingerprints."""

from driftcr.data.types import State
from driftcr.storage.container import digest

# Their names and types now, in the order in which their scores were added.
_SCORERS = {
    "linear": ("linear", "Linear"),
    "bumps": ("kernel_ridge", "KernelRidge"),
    "forest": ("trees", "BoostedTrees"),
    "network": ("sine_network", "SineNetwork"),
    "parabolas": ("network", "Network"),
}


def migrate(old: State) -> State:
    # Checkpoints know a reference by these. One from format 1 has a single name for both.
    inherited, features = old["format_1_fingerprint"], ("schema", "embedding")
    return {
        "schema": _schema(old["schema"]),
        "solver": _solver(old),
        "origin": old["origin"],
        "fingerprint": inherited or digest(old),
        "embedding_fingerprint": inherited or digest({key: old[key] for key in features}),
    }


def _schema(old: State) -> State:
    fields, numbers = [], old["scaling"]
    for field in old["fields"]:
        size = 0 if field["kind"] == "category" else field["size"]
        (centre, scale, gain), numbers = numbers[:, :size], numbers[:, size:]
        fields.append(field | {"scaling": {"centre": centre, "scale": scale, "gain": gain}})
    return {"fields": fields, "inputs": old["inputs"], "extras": old.get("extras", {})}


def _solver(old: State) -> State:
    solver, checks = old["solver"], old["solver"]["checks"]
    return {
        "classes": old["classes"],
        "fields": [field["name"] for field in old["schema"]["fields"]],
        "shares": solver["shares"],
        "moments": solver["moments"] | {"temporal_covariance": solver["moments"]["wander"]},
        "checks": checks
        | {"temporal_variance": checks["wander"], "mass_temporal_variance": checks["mass_wander"]},
        "confounded": solver["alike"],
        "skewness": solver["skewness"],
        "embedding": _embedding(old["embedding"], old["schema"]),
        "moves": solver["moves"],
        "backtest": solver["backtest"],
        "attribution_means": solver["figures"]["means"] if "figures" in solver else None,
    }


def _embedding(old: State, schema: State) -> State:
    attribution = old.get("attribution")
    return {
        "discriminants": _discriminants(old["tuned"]),
        "wide": old["wide"],
        "probes": old["probes"],
        "fields": len(schema["fields"]),
        "attribution": attribution and _attribution(attribution, schema["extras"]),
    }


def _discriminants(old: State) -> State:
    if "views" not in old:
        return old | {"type": "ProjectedFourier"}
    return {"type": "ClassProbabilities", "views": [_view(view) for view in old["views"]]}


def _view(old: State) -> State:
    keys = sorted(old["scorers"], key=list(_SCORERS).index)
    scorers = {_SCORERS[key][0]: old["scorers"][key] | {"type": _SCORERS[key][1]} for key in keys}
    return {"scorers": scorers, "bias": old["bias"], "prior_odds": old["tilts"]}


def _attribution(old: State, extras: State) -> State:
    calibration = {key: old[key] for key in ("biases", "slopes")}
    return old | {
        "calibration": calibration | {"inverse_temperature": old["sharpness"]},
        "predicts": extras["prediction"] is not None,
    }
