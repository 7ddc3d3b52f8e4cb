"""How far a classifier's answers are from those that it gave such events in the reference.

Under label shift, a window's soft tables are a mixture of the reference's classes' own. So what
the best mixture leaves over is no change of mix, and needs no estimate of the true shares.
"""

import numpy as np

from driftcr.data.types import Floats
from driftcr.model.derived import DerivedModel
from driftcr.model.performance import TINY, Parts

# Added to a class's events, so that a handful of them says little.
_PRIOR_EVENTS = 5


class Departures:
    """`values` (G, K a figure) fall with precision, recall and AUC, of those that are known.

    They are the false positives that a window lacks and the hits that it has gained, for each event
    of the class, and its gain in soft AUC. Their `variances` are upper bounds.
    """

    def __init__(self, model: DerivedModel, means: Floats, events: Floats) -> None:
        self._model, self._means, self._events = model, means, events[:, None]
        found = self._of_predictions() if model.attribution.predicts else []
        found += [self._of_scores()] if model.attribution.thresholds else []
        self.values, self.variances = map(np.hstack, zip(*found, strict=True))
        if model.attribution.unlabelled:
            self.values[:] = np.nan

    def undone(self, falls: Floats) -> Floats:
        """The windows' means, had the `values` of precision and recall not fallen so far."""
        means, parts = self._means.copy(), self._model.attribution.parts
        if "hit" in parts:
            sizes, k = (
                means[:, parts["covered"]] + _PRIOR_EVENTS / self._events,
                len(self._model.rows),
            )
            gained, lost = falls[:, :k] * sizes, falls[:, k : 2 * k] * sizes
            hit, wrong = (
                means[:, parts["hit"]],
                means[:, parts["predicted"]] - means[:, parts["hit"]],
            )
            hit = np.clip(hit + lost, 0, 0.999 * means[:, parts["covered"]])
            means[:, parts["predicted"]] = hit + np.maximum(wrong - gained, 0.001 * hit)
            means[:, parts["hit"]] = hit
        return means

    def _mixed(self, having: str) -> tuple[Parts, Parts, Floats]:
        """The window, its best mixture, and one over the events that their gap is worth."""
        model, split = self._model, self._model.attribution.split
        window, usual, classes = (
            split(self._means),
            model.attribution.shares,
            split(model.means)[having],
        )
        total = window[having].sum(axis=1, keepdims=True)
        usual = usual * total / (usual @ classes).sum()
        moved = (window[having] - usual @ classes) @ np.linalg.pinv(classes, 0.02)
        doubt = 1 / self._events + (moved**2 / model.rows).sum(axis=1, keepdims=True)
        return window, split((usual + moved) @ model.means), np.where(total > TINY, doubt, np.nan)

    def _of_predictions(self) -> list[tuple[Floats, Floats]]:
        window, expected, doubt = self._mixed("covered")
        sizes = window["covered"] + _PRIOR_EVENTS / self._events + 0 * doubt
        wrong, usually_wrong = (each["predicted"] - each["hit"] for each in (window, expected))
        missed = np.maximum(window["covered"] - expected["hit"], 0)
        spreads = np.maximum(usually_wrong, 0) / sizes, expected["hit"] * missed / sizes**2
        gaps = usually_wrong - wrong, window["hit"] - expected["hit"]
        return [
            (gap / sizes, (spread + 0.05) * doubt / sizes)
            for gap, spread in zip(gaps, spreads, strict=True)
        ]

    def _of_scores(self) -> tuple[Floats, Floats]:
        window, expected, doubt = self._mixed("scored")
        curves, share = self._model.curves(self._means), window["scored"] + TINY
        gap = curves.soft_auc(window) - curves.soft_auc(expected) + 0 * doubt
        return gap, doubt / 12 / np.maximum(share * (1 - share), TINY)
