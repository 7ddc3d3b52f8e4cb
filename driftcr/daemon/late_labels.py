"""The labels that a running monitor reads beside its events."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from driftcr.daemon.clock import Clock
from driftcr.daemon.feed import Feed, Take
from driftcr.daemon.id_store import IdsState, IdStore
from driftcr.data.rows import Reject
from driftcr.errors import InputError
from driftcr.io.decode import Decoder
from driftcr.io.label_records import IdLabelDecoder
from driftcr.io.source import Chunk, Source
from driftcr.labels.learner import NO_LABEL, Learner
from driftcr.labels.live_audit import BIASED, about_new_classes
from driftcr.model.reference import Reference
from driftcr.monitor.tracker import Tracker
from driftcr.serve.snapshot import LabelHealth
from driftcr.stream.view import WHOLE_STREAM

log = logging.getLogger(__name__)

LABELS = "labels"

_JOIN_EVERY_S = 1.0
# This many labels without an event, and none with one, is a mistake and no accident.
_MANY_LABELS = 100
# The time of a label that came before any event: it waits for as long as there is room.
_NO_TIME = 2**62


BuildDecoder = Callable[[Reference], Decoder | IdLabelDecoder]


class Owner(Protocol):
    """What the labels need of the `Loop` that owns them. A new reference replaces its tracker."""

    tracker: Tracker
    events: Feed

    @property
    def all_read(self) -> bool: ...

    def attach(self, name: str, source: Source, take: Take) -> Feed: ...


class LabelsState(Struct):
    last_label_s: float
    identity: tuple[str, bool, str | None]
    ids: IdsState | None


class LateLabels:
    """Reads `source` in the loop's turns. Ids are kept in `folder`, if the decoder reads ids."""

    def __init__(
        self, loop: Owner, source: Source, build_decoder: BuildDecoder, folder: Path, clock: Clock
    ) -> None:
        self.feed = loop.attach(LABELS, source, self._take)
        self._loop, self._folder, self._clock = loop, folder, clock
        self._build_decoder = build_decoder
        self._store: IdStore | None = None
        self._last_label_s = clock.wall_s()
        self._join_at_s = 0.0
        self._warned: set[str] = set()
        self._open(None)

    def after_reading(self) -> None:
        """Once in each turn, before panes close."""
        store, tracker, events = self._store, self._loop.tracker, self._loop.events
        # Labels that run far ahead of a backlog of events would overflow what is kept for them.
        far_ahead = self._learner.far_ahead or (store is not None and store.far_ahead)
        self.feed.paused = far_ahead and not events.resting
        if store is None:
            tracker.identified.clear()
            return
        while tracker.identified:
            store.add_events(tracker.identified.pop(0))
        if store.full or self._clock.steady_s() >= self._join_at_s:
            self.join()

    def join(self) -> None:
        """Count the labels that have been read, as a checkpoint needs."""
        store, tracker = self._store, self._loop.tracker
        self._join_at_s = self._clock.steady_s() + _JOIN_EVERY_S
        if store is None or not store.has_new:
            return
        now = tracker.now
        if labels := store.join(_NO_TIME if now is None else now, self._learner.outcomes):
            tracker.learn_joined(labels)
        # Not by the newest event: in a backlog, one partition can be months ahead of another.
        if (closed := tracker.closed_until) is not None:
            # Events wait while labels are still unread, and labels while events are.
            before = closed - tracker.settings.label_wait - tracker.settings.window
            labels_read = self.feed.activity.all_quiet(0)
            events_read = self._loop.events.activity.all_quiet(0)
            store.expire(before, events=labels_read, labels=events_read)

    def to_state(self) -> LabelsState:
        ids = None if self._store is None else self._store.to_state()
        return LabelsState(self._last_label_s, self._identity, ids)

    def start(self, state: LabelsState | None) -> None:
        if state is not None:
            self._last_label_s = state.last_label_s
            self._open(state)

    def start_again(self) -> None:
        """With the loop's new reference."""
        self._open(None)

    def saved(self, state: LabelsState) -> None:
        if self._store is not None and state.ids is not None:
            self._store.saved(state.ids)

    def health(self) -> LabelHealth:
        self._warn()
        status, store = self.feed.activity.status, self._store
        return LabelHealth(
            source=self.feed.source.name,
            source_up=status.up and self.feed.blocked_by is None,
            source_problem=self.feed.blocked_by or status.problem,
            lag=sum(status.lag.values()) if status.topic else None,
            incidents={**status.incidents, **({} if store is None else store.incidents)},
            rejected=dict(self.feed.rejects.totals),
            last_label_s=self._last_label_s,
            ids=None if store is None else len(store),
            sampled=None if store is None else 0.5**store.level,
        )

    @property
    def _learner(self) -> Learner:
        assert self._loop.tracker.learner is not None
        return self._loop.tracker.learner

    @property
    def _identity(self) -> tuple[str, bool, str | None]:
        tracker = self._loop.tracker
        return tracker.reference.fingerprint, tracker.settings.timed, tracker.settings.time_field

    def _open(self, state: LabelsState | None) -> None:
        self._decoder = self._build_decoder(self._loop.tracker.reference)
        if isinstance(self._decoder, IdLabelDecoder):
            self._store = IdStore(self._folder, self._learner.readings.width)
            if state and state.ids and state.identity == self._identity:
                self._store.restore(state.ids)
            elif state and state.ids:
                log.warning("The ids that waited for labels were of another reference or clock")

    def _take(self, chunk: Chunk) -> Sequence[Reject]:
        rejects: list[Reject] = []
        try:
            if isinstance(self._decoder, IdLabelDecoder):
                self._take_ids(self._decoder, chunk, rejects)
            else:
                self._take_events(self._decoder, chunk, rejects)
        except InputError as error:
            # One export without a column must not stop the monitor.
            return [Reject(at, "no_fields", str(error)) for at in range(len(chunk.places))]
        return rejects

    def _take_ids(self, decoder: IdLabelDecoder, chunk: Chunk, rejects: list[Reject]) -> None:
        assert self._store is not None
        for keys, labels, faults in decoder.read(chunk):
            rejects += faults
            classes = self._learner.class_indexes(labels)
            if (some := classes != NO_LABEL).any():
                self._store.add_labels(keys[some], classes[some])
                self._last_label_s = self._clock.wall_s()

    def _take_events(self, decoder: Decoder, chunk: Chunk, rejects: list[Reject]) -> None:
        for events in decoder.read(chunk):
            rejects += events.rejects
            if len(events.rows) and events.times_us is not None:
                self._loop.tracker.learn(events, events.times_us)
            if any(events.labels or ()):
                self._last_label_s = self._clock.wall_s()
        if problem := decoder.never_seen():
            self._warn_once(f"Among the labels: {problem}")

    def _warn(self) -> None:
        view = self._loop.tracker.view().labels
        assert view is not None
        for name in view.new_classes:
            self._warn_once(about_new_classes([name], self._loop.tracker.reference.classes))
        unmatched = view.outcomes["no_event"] - view.outcomes["early"]
        counted = self._loop.tracker.view().events and self._loop.all_read
        joined = self._store is not None and not self._store.has_new
        if counted and joined and unmatched >= _MANY_LABELS and not view.outcomes["learned"]:
            self._warn_once(
                "No label has met its event yet. Unless they are all of events from before the "
                "start, check that events and labels write --id alike, and that workers, if there "
                "are any, have --id too."
            )
        if WHOLE_STREAM in view.audits and view.audits[WHOLE_STREAM].biased:
            self._warn_once(BIASED)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)
