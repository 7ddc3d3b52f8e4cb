"""Fitting what the estimates of `--prediction`, `--score` and `--amount` need."""

from dataclasses import replace

import numpy as np

from driftcr.data.classes import class_index
from driftcr.data.extras import NO_PREDICTION, Extras
from driftcr.data.rows import Rows
from driftcr.data.types import Floats, Floats32, Ints
from driftcr.errors import quote
from driftcr.fitting.learn.task import balanced_sample
from driftcr.fitting.scores import fit_thresholds
from driftcr.model.attribution import Attribution, Calibration
from driftcr.model.derived import DerivedModel
from driftcr.model.embedding import BLOCK_EVENTS
from driftcr.model.solver import Solver

_CALIBRATION_NUMBERS, _CALIBRATION_STEPS = 200_000, 60
# Precisions of normal priors, centred on leaving the posteriors as they are.
_TEMPERATURE_PRIOR, _LOOSE_PRIOR = 4.0, 0.1
# The largest amounts count as the next one, so that no single row sets a class's mean.
_CAPPED_ROWS = 3
# Predictions look memorised if they make this part of our own errors or less, by _SUSPECT_Z.
# In time order ours are of unseen stretches, and honest cross-validation can be 3 times as good.
_SUSPECT_ERRORS, _SUSPECT_ERRORS_IN_ORDER, _SUSPECT_Z = 0.6, 0.25, 3.0


def fit_derived(
    solver: Solver, extras: Extras, rows: Rows, discriminants: Floats32, labels: Ints
) -> DerivedModel:
    """From rows and their held-out `discriminants`. Large classes may have been thinned."""
    classes = len(solver.classes)
    offset = solver.posterior(np.zeros(discriminants.shape[1]))
    weights = (solver.posterior(np.eye(discriminants.shape[1])) - offset).T
    untouched = Calibration(1.0, np.zeros(classes), np.zeros((2, classes)))
    unit = None
    if rows.amounts is not None:
        sizes = np.sort(np.abs(rows.amounts[np.nan_to_num(rows.amounts) != 0]))
        unit = float(np.clip(np.median(sizes), 1e-100, 1e100)) if len(sizes) else 1.0
        if len(sizes) > _CAPPED_ROWS:
            cap = sizes[-_CAPPED_ROWS - 1]
            rows = replace(rows, amounts=np.clip(rows.amounts, -cap, cap))
    attribution = Attribution(
        solver.shares, weights, offset, untouched, rows.predictions is not None, unit, squared=True
    )
    attribution = replace(
        attribution, calibration=_calibration(attribution, rows, discriminants, labels)
    )
    if rows.scores is not None:
        at = np.array([class_index(s.class_name, solver.classes, "score") for s in extras.scores])
        bins = fit_thresholds(rows.scores, at, labels, solver.shares)
        attribution = replace(attribution, thresholds=bins)
    sums = np.zeros((classes, attribution.width))
    for start in range(0, len(labels), BLOCK_EVENTS):
        block = slice(start, start + BLOCK_EVENTS)
        features = attribution.features(discriminants[block].astype(np.float64), rows.take(block))
        sums += np.eye(classes)[labels[block]].T @ features
    return DerivedModel(attribution, sums / np.bincount(labels)[:, None], solver.moments.rows)


def _calibration(
    attribution: Attribution, rows: Rows, discriminants: Floats32, labels: Ints
) -> Calibration:
    """A logistic regression, on a sample that is weighted back to the reference's mix."""
    from scipy.optimize import minimize

    classes = len(attribution.shares)
    order = np.random.default_rng(0).permutation(len(labels))
    some = order[balanced_sample(labels[order], max(_CALIBRATION_NUMBERS // classes, 50 * classes))]
    labels, every = labels[some], np.arange(len(some))
    logs = attribution.log_posteriors(discriminants[some].astype(np.float64))
    sizes = attribution.sizes(rows)[some]
    weights = (attribution.shares * len(labels) / np.bincount(labels))[labels]
    priors = np.repeat([_TEMPERATURE_PRIOR, _LOOSE_PRIOR], [1, 3 * classes])

    def model(theta: Floats) -> Calibration:
        rest = theta[1:].reshape(3, classes)
        return Calibration(1 + float(theta[0]), rest[0], rest[1:])

    def loss(theta: Floats) -> tuple[float, Floats]:
        errors = model(theta).probabilities(logs, sizes)
        value = priors @ theta**2 / 2 - weights @ np.log(errors[every, labels])
        errors[every, labels] -= 1
        errors *= weights[:, None]
        slope = np.r_[(errors * logs).sum(), errors.sum(axis=0), (sizes.T @ errors).ravel()]
        return float(value), slope + priors * theta

    steps = {"maxiter": _CALIBRATION_STEPS}
    return model(minimize(loss, 0 * priors, jac=True, method="L-BFGS-B", options=steps).x)


def memorised_warnings(
    name: str, solver: Solver, predictions: Ints, discriminants: Floats32, labels: Ints
) -> list[str]:
    """Predictions on a model's own training rows beat any that can be made of unseen rows."""
    weights = (solver.shares / np.bincount(labels))[labels] * (predictions != NO_PREDICTION)
    weights /= max(weights.sum(), 1e-300)
    theirs, ours = (
        predictions != labels,
        solver.posterior(discriminants.astype(float)).argmax(1) != labels,
    )
    their_error, our_error = weights @ theirs, weights @ ours
    # McNemar's test: only the rows on which the two differ tell them apart.
    sure = our_error - their_error > _SUSPECT_Z * np.sqrt(weights**2 @ (theirs != ours))
    part = _SUSPECT_ERRORS if solver.moves is None else _SUSPECT_ERRORS_IN_ORDER
    if not (sure and their_error < part * our_error):
        return []
    return [
        f"The predictions in {quote(name)} look as if made on their model's own training rows: "
        f"{1 - their_error:.1%} are right, where the fields allow about {1 - our_error:.1%} on "
        "unseen rows. If so, accuracy, precision and recall will be too high. Use held-out or "
        "cross-validated predictions. If the model knows more than these fields, all is well."
    ]
