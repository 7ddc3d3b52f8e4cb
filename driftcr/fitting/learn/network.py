"""Learning periodic features by gradient descent: one small network a fold, all trained at once."""

import numpy as np

from driftcr.data.types import Floats32
from driftcr.fitting.learn.task import Task, against_first
from driftcr.model.classifier import Network, softmax

_BATCH = 128
_RATE = 0.01
_DECAY = 0.05
# Noise on the inputs, in each column's own deviations, smooths the fitted function.
_NOISE = 0.15
_NOISE_ROWS = 2048
_FIRST_LOOK = 10
# Training is in radians and crests of 1, which suit the rate; a `Network` has turns and sixteenths.
_TURN, _CREST = 2 * np.pi, 16


def learn_network(task: Task, rng: np.random.Generator) -> Network:
    """Train until the held-out loss stops falling, and keep the best version."""
    steps = int(np.clip(len(task) / 2, 200, 1200) * max(1, len(task) / 5000) ** 0.7)
    trainer = _Trainer(task, rng)
    chances = (task.trains * task.weights + 1e-12).cumsum(axis=1, dtype=np.float64)
    draws = rng.random((steps, task.fold_count, _BATCH))
    batches = np.stack(
        [np.searchsorted(row, draws[:, fold] * row[-1]) for fold, row in enumerate(chances)], axis=1
    )
    best, best_loss, best_step, look = trainer.network(), np.inf, 0, _FIRST_LOOK
    for step, rows in enumerate(batches, start=1):
        trainer.step(rows, _RATE * min(1, step / 20, 2.02 - 2 * step / steps))
        if step in (look, steps):
            look, network = look * 3 // 2, trainer.network()
            loss = task.priced(task.judged.loss(task.judged.held_out(network)), 0)
            if loss < 0.995 * best_loss:
                best_step = step
            if loss < best_loss:
                best, best_loss = network, loss
            if step > 3 * best_step + 50:
                break
    return best


class _Adam:
    """One array of parameters, its optimiser (Kingma and Ba, 2015) and its running average."""

    def __init__(self, start: np.ndarray) -> None:
        self.value: Floats32 = start.astype(np.float32)
        self.average = self.value.copy()
        self._mean, self._square = np.zeros_like(self.value), np.zeros_like(self.value)
        self._steps = 0

    def descend(self, gradient: Floats32, rate: float, decay: float) -> None:
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.02 * (gradient * gradient + 1e-12 - self._square)
        self.value *= 1 - rate * decay
        self.value -= rate * (1 - 0.98**self._steps) ** 0.5 * self._mean / np.sqrt(self._square)
        self.average += min(1, 10 / self._steps) * (self.value - self.average)


class _Trainer:
    """Besides its two layers, a network learns a gain for each column, which mutes useless ones."""

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        folds, width = task.fold_count, len(task.inputs)
        units = min(160 + 48 * task.classes, 800) // folds
        self._rng, self._targets = rng, task.targets.T.copy()
        centre = np.where(task.varies, task.values.mean(axis=0), task.values[0])
        self._centre = np.append(centre, np.float32(0))
        self._rows = np.ascontiguousarray(task.inputs.T) - self._centre
        self._noise = rng.standard_normal((_NOISE_ROWS + folds * _BATCH, width), np.float32)
        self._noise *= _NOISE * self._rows.std(axis=0)
        # Adam moves every weight equally far, which is too far where thousands feed one unit.
        self._inner_pace = min(1, 8 / width**0.5)
        used = np.append(task.varies, True)[:, None]
        self._inner = _Adam(rng.standard_normal((folds, width, units)) * used / used.sum() ** 0.5)
        self._outer = _Adam(rng.standard_normal((folds, task.classes, units)) * 0.1 / units**0.5)
        self._log_gains = _Adam(np.zeros((folds, width, 1)))

    def step(self, rows: np.ndarray, rate: float) -> None:
        start = self._rng.integers(_NOISE_ROWS)
        batch = self._rows[rows]
        batch += self._noise[start : start + rows.size].reshape(batch.shape)
        gains = np.exp(self._log_gains.value)
        inner, outer = self._inner.value * gains, self._outer.value
        phases = batch @ (inner / _TURN)
        steepness = _CREST / _TURN * (0.5 - 2 * np.abs(phases - np.rint(phases)))
        waves = _CREST * Network.waves(phases)
        errors = softmax(outer @ waves.transpose(0, 2, 1))
        errors -= self._targets[rows].transpose(0, 2, 1)
        errors /= _BATCH
        slopes = errors.transpose(0, 2, 1) @ outer
        slopes *= steepness
        inner_gradient = batch.transpose(0, 2, 1) @ slopes
        self._log_gains.descend(np.einsum("fcu,fcu->fc", inner_gradient, inner)[..., None], rate, 0)
        self._inner.descend(inner_gradient * gains, rate * self._inner_pace, _DECAY)
        self._outer.descend(errors @ waves, rate, _DECAY)

    def network(self) -> Network:
        inner = (self._inner.average * np.exp(self._log_gains.average)).transpose(0, 2, 1).copy()
        inner[..., -1] -= inner @ self._centre
        return Network(inner / _TURN, _CREST * against_first(self._outer.average))
