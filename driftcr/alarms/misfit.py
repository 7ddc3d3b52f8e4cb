"""Whether the features have changed in a way that no change of mix explains.

Most real streams have a steady residual, so it is compared with the warm-up's own, not with zero.
"""

from dataclasses import dataclass

import numpy as np

from driftcr.alarms.fading import Fading
from driftcr.alarms.residuals import ByField, Evidence, Overall, squared
from driftcr.alarms.slots import PerSlot
from driftcr.data.types import Bools, Floats, Ints
from driftcr.model.solver import Solver
from driftcr.stream.settings import Settings

_FEWEST_EVENTS = 30
# An alarm clears below this share of the limit, over at least this many events.
_CLEAR_BELOW, _CLEAR_EVENTS = 0.4, 100
# Below this share of the limit, a fast mean's suspicion is mostly chance, and is not remembered.
_LASTING_ABOVE = 0.3
_MEMORY_ROWS = 5000.0
_CAP, _CEILING_ROOM = 10.0, 6.0


@dataclass(frozen=True)
class Findings:
    """For each row. `sizes` (rates, rows) are the suspicious changes, over `events` events."""

    fire: Bools
    clear: Bools
    misfit: Floats
    usual_misfit: Floats
    # The change to hold against this pane for as long as a horizon includes it.
    lasting: Floats
    sizes: Floats
    events: Floats


class Misfits(PerSlot):
    """Follows fading means of the residual, with spans of 1, 4, 16, ... panes, up to the window."""

    def __init__(self, solver: Solver, settings: Settings, class_rows: Floats) -> None:
        super().__init__()
        self._solver = solver
        self._overall, self._fields = Overall(solver, class_rows), ByField(solver, class_rows)
        self._measures: list[Overall | ByField] = [self._overall, self._fields]
        self._width, classes = self._fields.columns.stop, len(class_rows)
        # A span of half a window holds as much evidence as the window.
        longest = max(settings.window_panes / 2, 2)
        spans = [*(4.0**n for n in range(9) if 4**n * 2 <= longest), longest]
        self._rates = rates = len(spans)
        self.looks = rates * len(self._measures)
        decays = 1 - 1 / np.array(spans)
        self._fading = Fading(decays)
        self._squared = Fading(np.concatenate([decays**2, decays[1:] * decays[:-1]]))
        # Faded sums of [residual, reading, 1], and of products of the events' weights.
        self._sums = self.declare("_sums", rates, self._width + classes + 1)
        self._weights = self.declare("_weights", 2 * rates - 1, 1)
        # The warm-up's [residual, reading], and 1 / its events.
        self._usual = self.declare("_usual", self._width + classes)
        self._error = self.declare("_error")
        # Squares of the warm-up's residual, less their noise: in all, and its changes over time.
        self._steady = self.declare("_steady", self._width)
        self._wander = self.declare("_wander", self._width)
        # [rows, sum, sum of squares] of each measure's noise: known, at the last review, and since.
        self._noise = self.declare("_noise", 3, rates - 1, len(self._measures), 3)
        self.firing = self.declare("firing", 1, dtype=bool)
        self.alarmed_at = self.declare("alarmed_at", dtype=np.int64)

    def step(
        self,
        steps: Ints,
        slots: Ints,
        counts: Floats,
        sums: Floats,
        readings: Floats,
        armed: Bools,
        scores: Floats,
    ) -> Findings:
        residuals = self._residuals(counts, sums, readings)
        each = np.column_stack(
            [self._capped(residuals, slots, counts, armed), np.ones(len(counts))]
        )
        faded = self._fading.add(self._sums, steps, slots, counts[:, None] * each)
        # The fastest mean is the pane itself, which remembers nothing and needs no cap.
        faded[0, :, :-1] = counts[:, None] * residuals
        products = self._squared.add(self._weights, steps, slots, counts[:, None])[..., 0]
        totals = faded[..., -1]
        means, inverse = faded[..., :-1] / totals[..., None], products[: self._rates] / totals**2
        mix = _as_mix(means[..., self._width :])
        shared = products[self._rates :] / (totals[1:] * totals[:-1])
        self._measure_noise(slots, means, mix, inverse, shared)
        if (new := ~armed).any():
            squares = self._squares(means[-1, new], mix[-1, new], inverse[-1, new])
            np.add.at(self._steady, slots[new], counts[new, None] * squares)
        return self._test(slots, means, mix, inverse, armed, scores)

    def arm(self, slots: Ints, events: Floats, sums: Floats, readings: Floats) -> None:
        self._usual[slots] = usual = self._residuals(events, sums, readings)
        self._error[slots] = 1 / events
        level = self._squares(usual, _as_mix(readings), 1 / events)
        self._steady[slots] /= events[:, None]
        self._wander[slots] = self._steady[slots] - level
        self._noise[slots, 0] = self._noise[slots].sum(axis=1)
        self._noise[slots, 1:] = 0

    def assume(self, slots: Ints, shares: Floats) -> None:
        """Without a warm-up, the reference itself is the normal."""
        self._usual[slots, self._width :] = shares
        self._error[slots] = (
            shares**2 @ self._overall.class_error / (shares @ self._overall.variance)
        )

    def review(self, since: int) -> None:
        """Keep the noise seen before the last review, where no alarm has fired after `since`."""
        calm = self.alarmed_at <= max(since, 0)
        known = self._noise[:, 0]
        known *= np.minimum(_MEMORY_ROWS / (known[..., :1] + 1e-9), 1)
        known[calm] += self._noise[calm, 1]
        self._noise[:, 1] = self._noise[:, 2] * calm[:, None, None, None]
        self._noise[:, 2] = 0

    def bias_ratio(self, slots: Ints, shares: Floats) -> Floats:
        """The steady residual over one event's, which widens the error of stated shares."""
        return np.asarray(self._steady_size(slots) / (shares @ self._overall.variance))

    def _steady_size(self, slots: Ints) -> Floats:
        return np.asarray(self._steady[slots, self._overall.columns].sum(axis=1).clip(0))

    def _residuals(self, counts: Floats, sums: Floats, readings: Floats) -> Floats:
        """[overall residual, each field's, reading]."""
        fields = sums[:, -self._fields.width :] / counts[:, None] - readings @ self._fields.means
        return np.column_stack([self._solver.residuals(counts, sums), fields, readings])

    def _capped(self, residuals: Floats, slots: Ints, counts: Floats, armed: Bools) -> Floats:
        """A huge change is remembered as a large one, so that it fades within about a window."""
        change, mix = residuals - self._usual[slots], _as_mix(residuals[:, self._width :])
        steady, (rows, total, _) = np.sqrt(self._steady[slots].clip(0)), self._known(slots)[:, 0]
        noise = np.maximum(total / (rows + 1e-9), 1) / counts[:, None]
        for at, measure in enumerate(self._measures):
            size, usual = (measure.size(v[:, measure.columns], mix) for v in (change, steady))
            most = measure.plain + _CEILING_ROOM * (noise[:, at] + usual)
            over = armed & (counts >= _FEWEST_EVENTS) & (size > most)
            change[over, measure.columns] *= np.sqrt(most[over] / size[over])[:, None]
        return np.asarray(change + self._usual[slots])

    def _squares(self, means: Floats, mix: Floats, inverse: Floats) -> Floats:
        noise = np.column_stack([measure.variances(mix) for measure in self._measures])
        return np.asarray(means[:, : self._width] ** 2 - noise * inverse[:, None])

    def _measure_noise(
        self, slots: Ints, means: Floats, mix: Floats, inverse: Floats, shared: Floats
    ) -> None:
        """Differences between a fast mean and a slower one show noise, whatever the level."""
        apart = inverse[1:] + inverse[:-1] - 2 * shared
        usable = (apart > 0.1 * inverse[:-1]) & (inverse[:-1] * _FEWEST_EVENTS < 1)
        gaps = means[1:] - means[:-1]
        sizes = [measure.size(gaps[..., measure.columns], mix[:-1]) for measure in self._measures]
        ratios = np.stack(sizes, axis=-1) * (usable / np.where(usable, apart, 1))[..., None]
        rows, total, _ = self._known(slots)
        ratios = np.minimum(ratios, np.where(rows > 0, _CAP * (total / (rows + 1e-9) + 1), np.inf))
        entries = np.stack(
            [np.broadcast_to(usable[..., None], ratios.shape), ratios, ratios**2], -1
        )
        np.add.at(self._noise[:, 2], slots, entries.swapaxes(0, 1))

    def _known(self, slots: Ints) -> Floats:
        """[rows, sum, sum of squares], each (rates - 1, rows, measures)."""
        return np.asarray(self._noise[slots, 0].transpose(3, 1, 0, 2))

    def _test(
        self, slots: Ints, means: Floats, mix: Floats, inverse: Floats, armed: Bools, scores: Floats
    ) -> Findings:
        change = means - self._usual[slots]
        rows, total, squares = self._known(slots)[:, [*range(self._rates - 1), -1]]
        dispersion = (total + 1) / (rows + 1)
        spread = (squares + 1) / (rows + 1) / dispersion**2 - 1
        dispersion = np.maximum.accumulate(dispersion, axis=0)
        common = change[..., self._width :] ** 2, mix, inverse, self._error[slots]
        weighed = []
        for at, measure in enumerate(self._measures):
            own, noise = measure.columns, (dispersion[..., at], spread[..., at])
            warm_up = self._steady[slots, own], self._wander[slots, own]
            seen = Evidence(change[..., own], *common, *noise, *warm_up, scores)
            weighed.append(measure.weigh(seen))
        excess, sizes = np.max(weighed, axis=0) * (armed & (inverse * _FEWEST_EVENTS < 1.001))
        fire = excess.max(axis=0) > 1
        clear = (inverse[-1] * _CLEAR_EVENTS < 1.001) & (excess.max(axis=0) < _CLEAR_BELOW)
        shown = np.where(fire, excess.argmax(axis=0), -1), np.arange(len(slots))
        noise_now = mix[shown] @ self._overall.own_variance * inverse[shown]
        sampling = noise_now + mix[shown] ** 2 @ self._overall.own_error
        misfit = squared(means[shown][:, self._overall.columns]) / sampling
        usual = (self._steady_size(slots) + noise_now) / sampling
        lasting = np.maximum((sizes * (excess > _LASTING_ABOVE)).max(axis=0), sizes[-1])
        return Findings(fire, clear, misfit, usual, lasting, sizes, 1 / inverse)


def _as_mix(readings: Floats) -> Floats:
    mix = np.maximum(readings, 0) + 1e-9
    return np.asarray(mix / mix.sum(axis=-1, keepdims=True))
