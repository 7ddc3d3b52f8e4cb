"""Random clusters, clocks and faults, played to the watermark turn by turn with no broker."""

from dataclasses import dataclass

import numpy as np

from driftcr.scaleout.merge import Heartbeats
from driftcr.scaleout.sketch_record import SAMPLED_TIMES
from driftcr.stream.clocks import spread_sample
from driftcr.stream.settings import Settings
from driftcr.stream.watermark import SourceProgress, Watermark
from tests.support.sketches import header
from tests.support.streams import stored

SECOND, START_S, SECONDS = 1_000_000, 1_767_225_600, 600
READERS = ("daemon", "merger", "file")
TURN_S, FLUSH_S, FETCH_EVENTS = 2, 5, 500
# A silent broker is noticed after this long, and its producers retry within this long.
NOTICED_S, RETRY_S = 3, 3


@dataclass(frozen=True)
class Schedule:
    seed: int
    partitions: int
    per_second: float
    placement: str
    producers: int
    wrong_producers: int
    # Consecutive events that come from one producer.
    batch: int
    # How the whole stream is dated: by record time, or by a field that is on time or hours off.
    dating: str
    pane_s: int
    grace_s: int
    # When each begins and ends: the reader is stopped, a broker is frozen, nothing is produced.
    stop: range
    freeze: range
    silence: range

    @classmethod
    def draw(cls, seed):
        rng = np.random.default_rng(seed)

        def one_of(*choices):
            return choices[rng.integers(len(choices))]

        def spell():
            start = int(rng.integers(0, 400))
            return range(start, start + one_of(0, 20, 55, 100))

        producers, per_second = one_of(5, 10, 50), one_of(0.5, 2, 2, 5, 20, 50)
        return cls(
            seed,
            one_of(1, 1, 2, 3, 3, 6, 6, 12, 12, 24, 48, 200),
            per_second,
            one_of("even", "by producer", "one busy"),
            producers,
            one_of(0, 1, producers // 5, producers // 5),
            # A batch is the traffic of five seconds at most.
            min(one_of(1, 10, 10, 100), int(5 * per_second)),
            one_of("record", "record", "field", "field", "3 hours late", "5 hours ahead"),
            *one_of((10, 30), (10, 30), (60, 30), (2, 10)),
            *(spell(), spell(), spell()),
        )

    @property
    def settings(self):
        time = None if self.dating == "record" else "at"
        return Settings.resolve(time=time, pane=f"{self.pane_s}s", grace=f"{self.grace_s}s")

    def events(self):
        """Each event's partition, its time, whether that is right, and when the broker has it."""
        rng = np.random.default_rng([self.seed, 1])
        made = np.sort(rng.uniform(0, SECONDS, int(self.per_second * SECONDS)))
        made = made[(made < self.silence.start) | (made >= self.silence.stop)]
        count = len(made)
        producer = np.repeat(rng.integers(self.producers, size=count), self.batch)[:count]
        skews = rng.choice([-1, 1, 1], self.producers) * rng.uniform(120, 480, self.producers)
        punctual = producer >= self.wrong_producers
        shift = {"3 hours late": -3 * 3600, "5 hours ahead": 5 * 3600}.get(self.dating, 0)
        times = ((START_S + made + shift + ~punctual * skews[producer]) * SECOND).astype(np.int64)
        partition = rng.integers(self.partitions, size=count)
        if self.placement == "by producer":
            partition = rng.integers(self.partitions, size=self.producers)[producer]
        elif self.placement == "one busy":
            partition *= rng.random(count) < 0.1
        stored = made + rng.uniform(0, 0.5, self.producers)[producer]
        kept = (partition % 3 == 0) & (stored >= self.freeze.start) & (stored < self.freeze.stop)
        stored[kept] = self.freeze.stop + rng.uniform(0, RETRY_S, self.producers)[producer[kept]]
        return partition, times, punctual, made, stored


@dataclass
class Outcome:
    # Events with right clocks that were left out.
    lost: int = 0
    # The most that results trailed the newest such event, beyond a pane and the grace.
    excess_s: float = 0.0


def play(schedule, reader):
    return _play_file(schedule) if reader == "file" else _Cluster(schedule, reader).play()


def _play_file(schedule):
    """All partitions in the order of making. A file's reader can only wait for more events."""
    _, times, punctual, made, _ = schedule.events()
    settings = schedule.settings
    marks = Watermark(settings).observe(0, times, None)[0] // settings.pane
    lost = (punctual & (times // settings.pane < marks[:-1])).sum()
    # After the start, and after a silence, it takes a vote.
    calm = punctual & (made > 300) & ((made > schedule.silence.stop + 300) | (not schedule.silence))
    trail = (times[calm] - marks[1:][calm] * settings.pane).max(initial=0)
    return Outcome(int(lost), max((trail - settings.pane - settings.grace) / SECOND, 0))


class _Cluster:
    def __init__(self, schedule, reader):
        self.schedule, self.settings, self.merged = schedule, schedule.settings, reader == "merger"
        partition, self.times, self.punctual, _, self.stored = schedule.events()
        order = np.argsort(self.stored, kind="stable")
        self.logs = [order[partition[order] == p] for p in range(schedule.partitions)]
        seconds = np.arange(SECONDS)
        self.ends = np.array([np.searchsorted(self.stored[log], seconds) for log in self.logs]).T
        self.offsets = np.zeros(schedule.partitions, np.int64)
        self.rng = np.random.default_rng([schedule.seed, 2])
        self.watermark, self.heartbeats = Watermark(self.settings), Heartbeats()
        self.partitions = range(schedule.partitions)
        self.watermark.partitions = self.partitions
        self.counted = np.zeros(len(self.times), bool)
        self.outcome = Outcome()

    def play(self):
        schedule = self.schedule
        # The source is behind for a while after a fault, and a broker's producers get a grace.
        settled = schedule.grace_s + 20
        faults = [spell for spell in (range(1), schedule.stop, schedule.freeze) if spell]
        for second in range(SECONDS):
            if second in schedule.stop:
                if second == schedule.stop.start:
                    self._restart()
                continue
            if second % (FLUSH_S if self.merged else TURN_S) == 0:
                self._turn(second)
                if not any(spell.start <= second < spell.stop + settled for spell in faults):
                    self._measure()
        return self.outcome

    def _restart(self):
        state = stored(self.watermark.to_state())
        self.watermark = Watermark(self.settings)
        self.watermark.restore(state)
        self.watermark.partitions = self.partitions

    def _turn(self, second):
        now, freeze = (START_S + second) * SECOND, self.schedule.freeze
        frozen = self.partitions[::3] if second in freeze else ()
        noticed = second >= freeze.start + NOTICED_S
        # A backlog comes a few partitions at a time, so that they are far out of step.
        for _ in range(50):
            unread = self.offsets < self.ends[second]
            unread[list(frozen)] = False
            waiting = self.rng.permutation(np.flatnonzero(unread)).tolist()
            backlog = (self.ends[second] - self.offsets).sum() > 10 * self.schedule.per_second
            read = waiting[: max(1, len(waiting) // 2) if backlog else None]
            batches = {p: self._fetch(p, second) for p in read}
            behind = set(np.flatnonzero(self.offsets < self.ends[second]).tolist())
            level = {p: now for p in self.partitions if p not in behind}
            for p in frozen:
                level.pop(p, None)
                if not noticed:
                    level[p] = (START_S + freeze.start) * SECOND
            progress = SourceProgress(now, self.partitions, level, frozen if noticed else ())
            self.watermark.advance(self._deliver(batches, progress))
            if not behind.difference(frozen):
                return

    def _fetch(self, partition, second):
        start = self.offsets[partition]
        self.offsets[partition] = min(self.ends[second, partition], start + FETCH_EVENTS)
        return self.logs[partition][start : self.offsets[partition]]

    def _deliver(self, batches, progress):
        now, pane = progress.now_us, self.settings.pane
        for partition, batch in batches.items():
            times = self.times[batch]
            sample = spread_sample(times, SAMPLED_TIMES) if self.merged else times
            marks, _, ceiling = self.watermark.observe(partition, sample, now)
            marks = marks[0] if self.merged else marks[:-1]
            self.counted[batch] = (times // pane >= marks // pane) & (times <= ceiling)
            self.outcome.lost += int((self.punctual[batch] & ~self.counted[batch]).sum())
        if not self.merged:
            return progress
        for p in self.partitions:
            age = now - progress.caught_up[p] if p in progress.caught_up else None
            news = {"caught_up_age_us": age, "unreadable": p in progress.unreadable}
            beat = header(partitions=len(self.partitions), partition=p, **news)
            self.heartbeats.add(beat, p, now, now)
        return self.heartbeats.progress()

    def _measure(self):
        """By the first event that is in no result yet, which a silence does not inflate."""
        pane, times = self.settings.pane, self.times[self.counted & self.punctual]
        waiting = times[times // pane >= self.watermark.time // pane]
        # After a silence, the stream's time moves again, and the other partitions get a grace.
        resumed = (self.stored[self.counted].max(initial=0)) - self.schedule.silence.stop
        if len(waiting) and not (self.schedule.silence and 0 <= resumed < 120):
            trail = waiting.max() - waiting.min() - pane - self.settings.grace
            self.outcome.excess_s = max(self.outcome.excess_s, trail / SECOND)
