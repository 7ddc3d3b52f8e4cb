"""Generated classes, for which fresh references and windows of any size cost nothing."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from driftcr.data.types import Floats, Ints

Draw = Callable[[Ints, np.random.Generator], Floats]


@dataclass(frozen=True)
class World:
    """`draw` gives a row for each label. References have one mix, and live windows another."""

    draw: Draw
    reference_mix: tuple[float, ...]
    live_mix: tuple[float, ...]
    reference_rows: int = 1000

    def reference(self, rng: np.random.Generator) -> tuple[Floats, Ints]:
        sizes = np.round(self.reference_rows * np.array(self.reference_mix)).astype(int)
        labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
        return self.draw(labels, rng), labels

    def window(self, events: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Events, and the share of each class among them."""
        labels = rng.choice(len(self.live_mix), events, p=self.live_mix)
        return self.draw(labels, rng), np.bincount(labels, minlength=len(self.live_mix)) / events


def gaussians(apart: float, fields: int) -> Draw:
    """Unit Gaussians, each pair of classes `apart` deviations from each other."""

    def draw(labels: Ints, rng: np.random.Generator) -> Floats:
        rows = rng.standard_normal((len(labels), fields))
        rows[np.arange(len(labels)), labels] += apart / np.sqrt(2)
        return rows

    return draw


def rings(labels: Ints, rng: np.random.Generator) -> Floats:
    """Overlapping rings in two fields, among six heavy-tailed fields of noise."""
    angles = rng.uniform(0, 2 * np.pi, len(labels))
    radii = 1 + labels + 0.4 * rng.standard_normal(len(labels))
    noise = np.exp(2 * rng.standard_normal((len(labels), 6)))
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), noise])


_THIRDS = (1 / 3, 1 / 3, 1 / 3)
WORLDS = {
    "3 Gaussians 2.5 sd apart": World(gaussians(2.5, 5), _THIRDS, (0.6, 0.3, 0.1)),
    "1% class live": World(gaussians(2.5, 5), _THIRDS, (0.69, 0.3, 0.01)),
    "1% class, 10 labelled rows": World(gaussians(2.5, 5), (0.99, 0.01), (0.99, 0.01)),
    "2 Gaussians 1 sd apart, 20 fields": World(gaussians(1, 20), (0.5, 0.5), (0.85, 0.15)),
    "rings among heavy tails": World(rings, _THIRDS, (0.1, 0.2, 0.7)),
    "200 labelled rows": World(gaussians(2, 10), (0.5, 0.5), (0.8, 0.2), 200),
}
