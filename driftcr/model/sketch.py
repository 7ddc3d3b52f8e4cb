"""A count and a sum of feature vectors: all that is kept of any number of events."""

from dataclasses import dataclass, field

from driftcr.data.types import Floats
from driftcr.errors import InputError


@dataclass(frozen=True, eq=False)
class Sketch:
    """A summary of `events` events, of fixed size. Sketches of one reference add, in any order.

    >>> import driftcr
    >>> reference = driftcr.fit([[i % 7 + 9 * (i % 2)] for i in range(80)], ["a", "b"] * 40)
    >>> parts = [reference.sketch([[1], [2], [3]]), reference.sketch([[12]])]
    >>> (parts[0] + parts[1]).events, sum(parts).events
    (4, 4)
    """

    events: int
    sums: Floats = field(repr=False)
    fingerprint: str
    # Further events, which were left out.
    rejected: int = 0

    def __add__(self, other: "Sketch") -> "Sketch":
        if not isinstance(other, Sketch):
            return NotImplemented
        check_same_reference(self, other.fingerprint)
        events, rejected = self.events + other.events, self.rejected + other.rejected
        return Sketch(events, self.sums + other.sums, self.fingerprint, rejected)

    def __radd__(self, other: int) -> "Sketch":
        # The built-in sum() starts from 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented


def check_same_reference(sketch: Sketch, fingerprint: str) -> None:
    if sketch.fingerprint != fingerprint:
        raise InputError(
            f"The sketch was made with the features {sketch.fingerprint}, not {fingerprint}. "
            "Sketches of different references cannot be mixed."
        )
