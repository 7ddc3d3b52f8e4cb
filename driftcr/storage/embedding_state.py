"""The stored form of an embedding. Its keys are the format, whatever the attributes are called."""

import numpy as np

from driftcr.data.types import Floats32, State
from driftcr.model.classifier import (
    BoostedTrees,
    ClassProbabilities,
    KernelRidge,
    Linear,
    Network,
    Posteriors,
    Scorer,
    SineNetwork,
)
from driftcr.model.embedding import Embedding, Probes
from driftcr.model.fourier import FourierFeatures, ProjectedFourier
from driftcr.storage.checked import array, damaged, entry

# These bound the memory that a block of events takes, whatever a file claims.
_MAX_FREQUENCIES = 4096
_MAX_VIEWS, _MAX_FOLDS, _MAX_ODDS, _MAX_PARTS = 4, 16, 8, 512
# The number of a leaf is one byte.
_MAX_DEPTH = 8
_LARGEST_WEIGHT = 1e9
# In the order in which their scores are added.
_SCORERS = {
    "linear": "linear",
    "bumps": "kernel_ridge",
    "forest": "trees",
    "network": "sine_network",
    "parabolas": "network",
}
_NETWORKS = {"network": SineNetwork, "parabolas": Network}


def write_embedding(embedding: Embedding) -> State:
    discriminants, probes = embedding.discriminants, embedding.probes
    return {
        "tuned": {"views": [_write_view(view) for view in discriminants.views]}
        if isinstance(discriminants, ClassProbabilities)
        else {
            "waves": {"frequencies": discriminants.waves.frequencies},
            "directions": discriminants.directions,
        },
        "wide": {"frequencies": embedding.wide.frequencies},
        "probes": {
            "columns": probes.columns,
            "mixtures": probes.mixtures,
            "sparse": probes.sparse,
            "centres": probes.centres,
            "gains": probes.gains,
            "owners": probes.owners,
        },
    }


def read_embedding(
    state: State, inputs: int, fields: int, classes: int, learned: bool
) -> Embedding:
    read_tuned = _read_learned if learned else _read_projected
    return Embedding(
        read_tuned(entry(state, "tuned", dict), inputs, classes),
        _read_fourier(entry(state, "wide", dict), inputs),
        _read_probes(entry(state, "probes", dict), inputs, fields),
        fields,
    )


def embedding_from_format_1(old: State) -> State:
    none = np.zeros(0, np.float32)
    probes = old["probes"] | {"sparse": np.zeros(0, np.int64), "centres": none, "gains": none}
    return {"tuned": old["tuned"], "wide": old["wide"], "probes": probes}


def _read_fourier(state: State, inputs: int) -> FourierFeatures:
    frequencies = array(state, "frequencies", (None, inputs), np.float32)
    if not 0 < len(frequencies) <= _MAX_FREQUENCIES:
        raise damaged("frequencies")
    return FourierFeatures(frequencies)


def _read_projected(state: State, inputs: int, classes: int) -> ProjectedFourier:
    waves = _read_fourier(entry(state, "waves", dict), inputs)
    return ProjectedFourier(
        waves, array(state, "directions", (classes - 1, waves.width), np.float32)
    )


def _read_probes(state: State, inputs: int, fields: int) -> Probes:
    columns = array(state, "columns", (None,), np.int64, low=0, high=inputs - 1)
    mixtures = array(state, "mixtures", (None, inputs), np.float32)
    sparse = array(state, "sparse", (None,), np.int64, low=0, high=inputs - 1)
    centres, gains = (array(state, key, sparse.shape, np.float32) for key in ("centres", "gains"))
    count = len(columns) + len(mixtures) + len(sparse)
    owners = array(state, "owners", (count,), np.int64, low=0, high=fields - 1)
    if not 0 < count <= 2 * inputs:
        raise damaged("owners")
    return Probes(columns, mixtures, sparse, centres, gains, owners)


def _read_learned(state: State, inputs: int, classes: int) -> ClassProbabilities:
    views = entry(state, "views", list)
    if not 0 < len(views) <= _MAX_VIEWS:
        raise damaged("views")
    return ClassProbabilities(tuple(_read_view(view, inputs, classes) for view in views))


def _write_view(view: Posteriors) -> State:
    scorers = {
        key: _write_scorer(view.scorers[kind])
        for key, kind in _SCORERS.items()
        if kind in view.scorers
    }
    return {"scorers": scorers, "bias": view.bias, "tilts": view.prior_odds}


def _read_view(state: State, inputs: int, classes: int) -> Posteriors:
    bias = array(state, "bias", (None, classes), np.float32)
    prior_odds = array(state, "tilts", (None,), np.float32, low=1e-3, high=1e3)
    stored = entry(state, "scorers", dict)
    counts_fit = 0 < len(bias) <= _MAX_FOLDS and 0 < len(prior_odds) <= _MAX_ODDS
    if not (counts_fit and stored.keys() <= _SCORERS.keys()):
        raise damaged("scorers")
    scorers = {
        kind: _read_scorer(key, stored[key], len(bias), classes - 1, inputs)
        for key, kind in _SCORERS.items()
        if key in stored
    }
    return Posteriors(scorers, bias, prior_odds)


def _write_scorer(scorer: Scorer) -> State:
    match scorer:
        case Linear():
            return {"outer": scorer.outer}
        case Network():
            return {"inner": scorer.inner, "outer": scorer.outer}
        case KernelRidge():
            return {"centres": scorer.centres, "sharpness": scorer.sharpness, "outer": scorer.outer}
        case BoostedTrees():
            return {"columns": scorer.columns, "cuts": scorer.cuts, "outer": scorer.outer}


def _read_scorer(key: str, state: State, folds: int, outputs: int, inputs: int) -> Scorer:
    if key == "linear":
        return Linear(_weights(state, "outer", (folds, outputs, inputs + 1)))
    if key == "forest":
        return _read_trees(state, folds, outputs, inputs)
    outer = _weights(state, "outer", (folds, outputs, None))
    if key in _NETWORKS:
        return _NETWORKS[key](_weights(state, "inner", (folds, outer.shape[2], inputs + 1)), outer)
    sharpness = array(state, "sharpness", (inputs,), np.float32, low=0, high=_LARGEST_WEIGHT)
    return KernelRidge(_weights(state, "centres", (outer.shape[2], inputs)), sharpness, outer)


def _read_trees(state: State, folds: int, outputs: int, inputs: int) -> BoostedTrees:
    depth = len(array(state, "cuts", (None, folds, None), np.int16))
    if not 0 < depth <= _MAX_DEPTH:
        raise damaged("cuts")
    outer = _weights(state, "outer", (folds, None, 2**depth, outputs))
    questions = (depth, *outer.shape[:2])
    columns = array(state, "columns", questions, np.int64, low=0, high=inputs - 1)
    return BoostedTrees(columns, array(state, "cuts", questions, np.int16), outer)


def _weights(state: State, key: str, shape: tuple[int | None, ...]) -> Floats32:
    weights = array(state, key, shape, np.float32, low=-_LARGEST_WEIGHT, high=_LARGEST_WEIGHT)
    free = [size for size, wanted in zip(weights.shape, shape, strict=True) if wanted is None]
    if not all(0 < size <= _MAX_PARTS for size in free):
        raise damaged(key)
    return weights
