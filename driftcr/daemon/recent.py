"""What became of the newest events or labels, which totals over months would hide."""

from collections import Counter, deque
from collections.abc import Mapping


class Recent:
    """Follows running totals by kind. `counts` are of the last steps that hold `size` items."""

    def __init__(self, size: int, totals: Mapping[str, int]) -> None:
        self.counts: Counter[str] = Counter()
        self._size = size
        self._totals = Counter(totals)
        self._steps: deque[Counter[str]] = deque()

    def follow(self, totals: Mapping[str, int]) -> None:
        before, self._totals = self._totals, Counter(totals)
        if step := self._totals - before:
            self._steps.append(step)
            self.counts = self.counts + step
            while self.counts.total() - self._steps[0].total() >= self._size:
                self.counts = self.counts - self._steps.popleft()
