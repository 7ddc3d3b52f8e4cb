"""The error bounds beside the real error: python -m benchmarks.paper.bounds"""

import numpy as np

import driftcr
from driftcr.data.types import Floats

_REFERENCES = 100
_CLASS_ROWS = 1000
_FIELDS = 5
_WINDOWS = (100, 10_000)


def _events(labels: np.ndarray, rng: np.random.Generator) -> Floats:
    """Gaussian classes, each moved by three deviations along a field of its own."""
    return rng.normal(size=(len(labels), _FIELDS)) + 3 * np.eye(_FIELDS)[labels]


def _errors_and_bounds(classes: int, seed: int) -> list[tuple[float, float, float]]:
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(classes), _CLASS_ROWS)
    reference = driftcr.fit(_events(labels, rng), labels, method="median", seed=seed)
    results = []
    for events in _WINDOWS:
        mix = rng.dirichlet(np.ones(classes))
        ratios = reference.estimate(_events(rng.choice(classes, events, p=mix), rng)).ratios
        error = np.linalg.norm((list(ratios.values()) - mix)[1:])
        bound = reference.bound(events)
        results.append((float(error), bound.tight, bound.paper))
    return results


def main() -> None:
    print(
        "| Classes | Events | Real 95% error | `tight` | `paper` | Both held |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for classes in (2, 4):
        runs = np.array([_errors_and_bounds(classes, seed) for seed in range(_REFERENCES)])
        for events, (errors, tight, paper) in zip(_WINDOWS, runs.transpose(1, 2, 0), strict=True):
            sizes = (np.quantile(errors, 0.95), np.median(tight), np.median(paper))
            held = np.sum(errors <= np.minimum(tight, paper))
            cells = [classes, f"{events:,}", *(f"{size:.3f}" for size in sizes)]
            print("|", " | ".join(map(str, cells)), f"| {held} of {_REFERENCES} |")


if __name__ == "__main__":
    main()
