"""The stored form of what a reference knows of predictions and amounts."""

from driftcr.data.extras import Extras
from driftcr.data.types import State
from driftcr.model.attribution import Attribution, Calibration
from driftcr.model.figures import FigureModel
from driftcr.storage.checked import array, damaged, entry

_LARGEST_WEIGHT = 1e6


def write_attribution(attribution: Attribution) -> State:
    return {
        "shares": attribution.shares,
        "weights": attribution.weights,
        "offset": attribution.offset,
        "plain": _write_calibration(attribution.plain),
        "informed": attribution.informed and _write_calibration(attribution.informed),
        "unit": attribution.unit,
    }


def read_attribution(state: State, extras: Extras, classes: int, tuned: int) -> Attribution:
    informed = unit = None
    if extras.prediction is not None:
        informed = _read_calibration(entry(state, "informed", dict), classes, classes)
        if len(extras.classes) != classes:
            raise damaged("extras")
    if extras.amount is not None and not 1e-100 <= (unit := entry(state, "unit", float)) <= 1e100:
        raise damaged("unit")
    return Attribution(
        array(state, "shares", (classes,), low=1e-15, high=1),
        array(state, "weights", (classes, tuned)),
        array(state, "offset", (classes,)),
        _read_calibration(entry(state, "plain", dict), 1, classes),
        informed,
        unit,
    )


def write_figures(model: FigureModel) -> State:
    return {"means": model.means, "rows": model.rows}


def read_figures(state: State, attribution: Attribution) -> FigureModel:
    classes = len(attribution.shares)
    means = array(state, "means", (classes, attribution.width), low=0)
    return FigureModel(attribution, means, array(state, "rows", (classes,), low=1))


def _write_calibration(calibration: Calibration) -> State:
    return {
        "sharpness": calibration.sharpness,
        "biases": calibration.biases,
        "slopes": calibration.slopes,
    }


def _read_calibration(state: State, cases: int, classes: int) -> Calibration:
    if not abs(sharpness := entry(state, "sharpness", float)) <= _LARGEST_WEIGHT:
        raise damaged("sharpness")
    biases, slopes = array(state, "biases", (cases, classes)), array(state, "slopes", (2, classes))
    return Calibration(sharpness, biases, slopes)
