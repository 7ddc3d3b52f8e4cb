"""NASA's Shuttle sensor readings (Statlog, donated by Jason Catlett), as river ships them."""

import numpy as np

USUAL_SHARE = 0.07
SHIFTED_SHARE = 0.25
# Of the rows that look normal, once a fault has begun that the sensors do not show.
HIDDEN_SHARE = 0.2

_REFERENCE_ROWS = 5000

Row = dict[str, float]


class DemoRows:
    """Rows to fit on, and draws at any mix from the other rows."""

    def __init__(self) -> None:
        from river.datasets import Shuttle

        self._rng = np.random.default_rng(0)
        pairs = list(Shuttle())
        self._rows: list[Row] = [row for row, _ in pairs]
        self._is_anomaly = np.array([label == 1 for _, label in pairs])
        self._for_reference, others = np.split(self._rng.permutation(len(pairs)), [_REFERENCE_ROWS])
        self._anomalies = others[self._is_anomaly[others]]
        self._normals = others[~self._is_anomaly[others]]

    def reference_rows(self) -> tuple[list[Row], list[str]]:
        return self._labelled(self._for_reference)

    def draw(
        self, count: int, anomaly_share: float, hidden: float = 0
    ) -> tuple[list[Row], list[str]]:
        """A share `hidden` of the normal rows are then called anomalies too."""
        anomalies = self._rng.choice(self._anomalies, count)
        normals = self._rng.choice(self._normals, count)
        which = np.where(self._rng.random(count) < anomaly_share, anomalies, normals)
        rows, labels = self._labelled(which)
        if hidden:
            labels = np.where(self._rng.random(count) < hidden, "anomaly", labels).tolist()
        return rows, labels

    def _labelled(self, which: np.ndarray) -> tuple[list[Row], list[str]]:
        labels = ["anomaly" if self._is_anomaly[i] else "normal" for i in which]
        return [self._rows[i] for i in which], labels
