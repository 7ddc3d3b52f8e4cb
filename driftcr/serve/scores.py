"""A score's other thresholds and its calibration, as the page shows them."""

from typing import NamedTuple

import numpy as np

from driftcr.serve.scene import Scene

_MOST_CLASSES = 4
# Fewer events than this say nothing of a precision, or of a bin's calibration.
_FEWEST_EVENTS = 10


class ScoreCard(NamedTuple):
    """`rows` have a threshold, the share at or above it, precision and recall. `points` have a
    bin's mean score, the class's share in it, and its share of the events."""

    class_name: str
    rows: list[list[float]]
    points: list[list[float]]


def score_cards(scene: Scene) -> list[ScoreCard]:
    """The rarest classes first, since a classifier is mostly there to find those."""
    estimate, reference, cards = scene.view.estimate, scene.snapshot.reference, []
    if scene.view.curves is None or estimate is None or estimate.auc is None:
        return []
    curves = scene.view.curves()
    most = _MOST_CLASSES if len(reference.classes) > 2 else 1
    fewest = _FEWEST_EVENTS / (estimate.events - (estimate.without_score or 0))
    for k in sorted(curves, key=lambda k: reference.solver.shares[k])[:most]:
        thresholds, middles, above, hits, share = curves[k]
        shown = (above >= fewest) & (np.diff(thresholds, append=np.inf) > 0)
        rows = np.column_stack([thresholds, above, hits / above.clip(fewest), hits / share])[shown]
        sizes, own = -np.diff(above, prepend=1, append=0), -np.diff(hits, prepend=share, append=0)
        points = []
        if middles is not None:
            found = np.column_stack([middles, (own / sizes.clip(fewest)).clip(0, 1), sizes])
            points = found[sizes >= fewest].tolist()
        cards.append(ScoreCard(reference.classes[k], rows.tolist(), points))
    return cards
