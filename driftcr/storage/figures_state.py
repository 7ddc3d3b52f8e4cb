"""The stored form of what a reference knows of predictions and amounts."""

from driftcr.data.extras import Extras
from driftcr.data.types import State
from driftcr.model.attribution import Attribution, Calibration
from driftcr.model.derived import DerivedModel
from driftcr.storage.checked import array, damaged, entry

_LARGEST_WEIGHT = 1e6


def write_attribution(attribution: Attribution) -> State:
    return {
        "shares": attribution.shares,
        "weights": attribution.weights,
        "offset": attribution.offset,
        "sharpness": attribution.calibration.inverse_temperature,
        "biases": attribution.calibration.biases,
        "slopes": attribution.calibration.slopes,
        "unit": attribution.unit,
    }


def read_attribution(state: State, extras: Extras, classes: int, discriminants: int) -> Attribution:
    predicts, unit = extras.prediction is not None, None
    if predicts and len(extras.classes) != classes:
        raise damaged("extras")
    if extras.amount is not None and not 1e-100 <= (unit := entry(state, "unit", float)) <= 1e100:
        raise damaged("unit")
    if not abs(inverse_temperature := entry(state, "sharpness", float)) <= _LARGEST_WEIGHT:
        raise damaged("sharpness")
    biases, slopes = array(state, "biases", (classes,)), array(state, "slopes", (2, classes))
    return Attribution(
        array(state, "shares", (classes,), low=1e-15, high=1),
        array(state, "weights", (classes, discriminants)),
        array(state, "offset", (classes,)),
        Calibration(inverse_temperature, biases, slopes),
        predicts,
        unit,
    )


def write_figures(model: DerivedModel) -> State:
    return {"means": model.means, "rows": model.rows}


def read_figures(state: State, attribution: Attribution) -> DerivedModel:
    classes = len(attribution.shares)
    means = array(state, "means", (classes, attribution.width), low=0)
    return DerivedModel(attribution, means, array(state, "rows", (classes,), low=1))
