"""Format 1 knows how the fields of an ordered reference drifted, but not how its mix moved."""

import numpy as np

from driftcr.data.types import State
from driftcr.storage.container import digest


def migrate(old: State) -> State:
    solver, embedding, none = old["solver"], old["embedding"], np.zeros(0, np.float32)
    shares, drift = solver["shares"], _drift(solver, old["origin"]["class_rows"].sum())
    # The mix is taken to have swung as far as the fields did. Half or twice that did no better.
    moves = shares * (1 - shares) * min(drift, 0.5) if old["origin"]["ordered"] else None
    sparse = {"sparse": np.zeros(0, np.int64), "centres": none, "gains": none}
    return old | {
        "embedding": embedding | {"probes": embedding["probes"] | sparse},
        "solver": solver
        | {"moments": solver["moments"] | {"drift": drift}, "moves": moves, "backtest": None},
        "format_1_fingerprint": digest(old),
    }


def _drift(solver: State, rows: int) -> float:
    checks = solver["checks"]
    per_event = solver["shares"] @ checks["residual_variance"].sum(axis=1)
    drift = float(checks["residual_wander"].sum() / per_event)
    # Chance alone gave about 0.15 over the rows of a stretch: a sixteenth of all, or 50.
    return 0.0 if drift <= 0.3 / max(rows / 16, 50) else drift
