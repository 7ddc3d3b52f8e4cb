"""References on disk. The keys here are the format, whatever the attributes are called."""

import hashlib
import json
import math
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from driftcr.data.limits import MAX_CLASSES
from driftcr.data.schema import Schema
from driftcr.data.types import State
from driftcr.errors import InputError
from driftcr.model.drift import Backtest, guessed_moves
from driftcr.model.misfit import MAX_RESIDUALS, GoodnessOfFit
from driftcr.model.mix import ClassMoments
from driftcr.model.reference import Reference
from driftcr.model.solver import Solver
from driftcr.model.summary import METHODS, Origin
from driftcr.storage.atomic import write_atomically
from driftcr.storage.checked import array, damaged, entry, texts
from driftcr.storage.container import DamagedError, Format, pack, unpack, version_of
from driftcr.storage.embedding_state import embedding_from_format_1, read_embedding, write_embedding
from driftcr.storage.figures_state import (
    read_attribution,
    read_figures,
    write_attribution,
    write_figures,
)

REFERENCE_FORMAT = Format("reference", b"REFR", version=2)
_MAX_BYTES = 1 << 30


def save_reference(reference: Reference, path: str | PathLike[str]) -> None:
    try:
        write_atomically(Path(path), pack(REFERENCE_FORMAT, write_reference(reference)))
    except OSError as error:
        raise InputError(f"Cannot write the reference to {path}: {error.strerror}.") from error


def load(path: str | PathLike[str]) -> Reference:
    """Open a reference that `Reference.save` or `driftcr fit` wrote.

    >>> import tempfile, driftcr
    >>> X, y = [[i % 2 + i / 100] for i in range(60)], ["even", "odd"] * 30
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     driftcr.fit(X, y).save(f"{folder}/parity.ref")
    ...     driftcr.load(f"{folder}/parity.ref").classes
    ('even', 'odd')
    """
    file = Path(path)
    try:
        if file.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is not a driftcr reference: it is larger than 1 GiB.")
        data = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the reference {path}: {error.strerror}.") from error
    state = unpack(REFERENCE_FORMAT, data, str(path))
    try:
        return read_reference(_from_format_1(state) if version_of(data) == 1 else state)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise DamagedError(f"{path} is not a usable reference: {error}") from error


def fingerprint(reference: Reference, *parts: str) -> str:
    """A short name for some `parts` of the stored state, or for all of it."""
    state = write_reference(reference)
    return _hashed({key: state[key] for key in parts or state})


def _hashed(state: State) -> str:
    def digest(value: np.ndarray) -> list[Any]:
        return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]

    text = json.dumps(state, sort_keys=True, default=digest)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _from_format_1(old: State) -> State:
    """Format 1 knows how the fields of an ordered reference wandered, but not how its mix moved."""
    solver, checks = old["solver"], old["solver"]["checks"]
    shares = array(solver, "shares", (None,))
    per_event = shares @ array(checks, "residual_variance", (len(shares), None), low=1e-30).sum(
        axis=1
    )
    drift = float(array(checks, "residual_wander", (None,), low=0).sum() / per_event)
    # Chance alone gave about 0.15 over the rows of a stretch: a sixteenth of all, or 50.
    stretch = max(array(old["origin"], "class_rows", (None,), np.int64).sum() / 16, 50)
    drift = drift if drift > 0.3 / stretch else 0.0
    return {
        "classes": old["classes"],
        "schema": old["schema"],
        "origin": old["origin"],
        "embedding": embedding_from_format_1(old["embedding"]),
        "solver": {
            "shares": shares,
            "moments": solver["moments"] | {"drift": drift},
            "checks": checks,
            "alike": solver["alike"],
            "skewness": solver["skewness"],
            "moves": guessed_moves(shares, drift) if old["origin"]["ordered"] else None,
            "backtest": None,
        },
        "format_1_fingerprint": _hashed(old),
    }


def write_reference(reference: Reference) -> State:
    origin, solver = reference.origin, reference.solver
    state: State = {
        "classes": list(reference.classes),
        "schema": reference.schema.to_state(),
        "origin": {
            "method": origin.method,
            "ordered": origin.ordered,
            "class_rows": origin.class_rows,
            "warnings": list(origin.warnings),
            "kernels": list(origin.kernels),
            "independent": origin.independent,
        },
        "embedding": write_embedding(reference.embedding),
        "solver": {
            "shares": solver.shares,
            "moments": _write_moments(solver.moments),
            "checks": _write_checks(solver.checks),
            "alike": solver.confounded,
            "skewness": solver.skewness,
            "moves": solver.moves,
            "backtest": solver.backtest and _write_backtest(solver.backtest),
        },
        "format_1_fingerprint": reference.format_1_fingerprint,
    }
    if solver.derived_model:
        state["embedding"]["attribution"] = write_attribution(solver.derived_model.attribution)
        state["solver"]["figures"] = write_figures(solver.derived_model)
    return state


def read_reference(state: State) -> Reference:
    classes = texts(state, "classes")
    count = len(classes)
    if not 2 <= len(set(classes)) == count <= MAX_CLASSES:
        raise damaged("classes")
    schema = Schema.from_state(entry(state, "schema", dict))
    fields = tuple(field.name for field in schema.fields)
    origin = _read_origin(entry(state, "origin", dict), count)
    embedding = read_embedding(
        entry(state, "embedding", dict), schema.width, len(fields), count, origin.method == "auto"
    )
    part, checked = entry(state, "solver", dict), embedding.checked
    derived_model = None
    if schema.extras.roles:
        stored = entry(state["embedding"], "attribution", dict)
        attribution = read_attribution(stored, schema.extras, count, embedding.discriminants.width)
        embedding = replace(embedding, attribution=attribution)
        derived_model = read_figures(entry(part, "figures", dict), attribution)
    solver = Solver(
        classes,
        fields,
        array(part, "shares", (count,), low=1e-15, high=1),
        _read_moments(entry(part, "moments", dict), count, embedding.discriminants.width),
        _read_checks(entry(part, "checks", dict), count, checked.stop - checked.start),
        array(part, "alike", (count, count), np.bool_),
        array(part, "skewness", (count, count)),
        embedding,
        array(part, "moves", (count,), low=0, high=1) if origin.ordered else None,
        None if part["backtest"] is None else _read_backtest(entry(part, "backtest", dict), count),
        derived_model,
    )
    from_format_1 = state["format_1_fingerprint"] is not None
    released = entry(state, "format_1_fingerprint", str) if from_format_1 else None
    return Reference(schema, embedding, solver, origin, released)


def _read_origin(state: State, classes: int) -> Origin:
    method = entry(state, "method", str)
    if method not in METHODS:
        raise damaged("method")
    return Origin(
        method,
        entry(state, "ordered", bool),
        array(state, "class_rows", (classes,), np.int64, low=1),
        texts(state, "warnings"),
        tuple(_read_kernel(kernel) for kernel in entry(state, "kernels", list)),
        entry(state, "independent", bool),
    )


def _read_kernel(state: State) -> dict[str, Any]:
    numbers = {key: entry(state, key, float) for key in ("bandwidth", "weight")}
    named = isinstance(state.get("field", 0), str | None)
    if not (named and all(map(math.isfinite, numbers.values()))):
        raise damaged("kernels")
    return {"field": state["field"], **numbers}


def _write_moments(moments: ClassMoments) -> State:
    return {
        "rows": moments.rows,
        "means": moments.means,
        "covariances": moments.covariances,
        "wander": moments.temporal_covariance,
        "weighted": moments.weighted,
        "drift": moments.drift,
    }


def _read_moments(state: State, classes: int, width: int) -> ClassMoments:
    moments = ClassMoments(
        array(state, "rows", (classes,), low=1),
        array(state, "means", (classes, width)),
        array(state, "covariances", (classes, width, width)),
        array(state, "wander", (width, width)),
        entry(state, "weighted", bool),
        entry(state, "drift", float),
    )
    if not 0 <= moments.drift < 1e15:
        raise damaged("drift")
    for matrix in (*moments.covariances, moments.temporal_covariance):
        sizes = np.linalg.eigvalsh(matrix)
        if sizes[0] < -1e-6 * sizes[-1] or not np.allclose(matrix, matrix.T):
            raise damaged("covariances")
    return moments


def _write_checks(checks: GoodnessOfFit) -> State:
    return {
        "rows": checks.rows,
        "means": checks.means,
        "variances": checks.variances,
        "projection": checks.projection,
        "residual_variance": checks.residual_variance,
        "overlap": checks.overlap,
        "tails": checks.tails,
        "mass": checks.mass,
        "mass_variance": checks.mass_variance,
        "wander": checks.temporal_variance,
        "mass_wander": checks.mass_temporal_variance,
    }


def _read_checks(state: State, classes: int, width: int) -> GoodnessOfFit:
    projection = array(state, "projection", (width, None))
    residuals = projection.shape[1]
    if not 0 < residuals <= MAX_RESIDUALS:
        raise damaged("projection")
    return GoodnessOfFit(
        array(state, "rows", (classes,), low=1),
        array(state, "means", (classes, width)),
        array(state, "variances", (classes, width), low=1e-30),
        projection,
        array(state, "residual_variance", (classes, residuals), low=1e-30),
        array(state, "overlap", (classes, classes), low=0),
        array(state, "tails", (classes,), low=0),
        array(state, "mass", (width,)),
        array(state, "mass_variance", (classes,), low=0),
        array(state, "wander", (width,), low=0),
        array(state, "mass_wander", (1,), low=0),
    )


def _write_backtest(backtest: Backtest) -> State:
    return {
        "events": backtest.events,
        "truth": backtest.truth,
        "baseline": backtest.baseline,
        "mix": backtest.mix,
        "posterior": backtest.posterior,
        "estimate": backtest.estimate,
    }


def _read_backtest(state: State, classes: int) -> Backtest:
    shape = array(state, "truth", (None, classes)).shape
    if not shape[0]:
        raise damaged("truth")
    keys = ("truth", "baseline", "mix", "posterior", "estimate")
    return Backtest(entry(state, "events", int), *(array(state, key, shape) for key in keys))
