"""The labels of a replay, where they are in a source of their own."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from driftcr.daemon.id_store import last_of_each
from driftcr.daemon.rejects import RejectTally
from driftcr.data.rows import Events
from driftcr.errors import InputError
from driftcr.io.decode import Decoder
from driftcr.io.label_records import IdLabelDecoder
from driftcr.io.source import Chunk, Source
from driftcr.monitor.tracker import Tracker

_POLL_S = 1.0


class PastLabels:
    """All are read first. The learner holds each back until its delay has passed."""

    def __init__(self, source: Source, decoder: Decoder | IdLabelDecoder) -> None:
        self.rejects = RejectTally(source.name, logged=False)
        self.by_id = isinstance(decoder, IdLabelDecoder)
        self._source, self._decoder = source, decoder
        self._keys = self._codes = np.zeros(0, np.int64)
        self._names: list[str | None] = [None]
        self._matched = np.zeros(0, bool)

    @property
    def unmatched(self) -> int:
        """The ids that no event has had."""
        return int((~self._matched).sum())

    def read_into(self, tracker: Tracker) -> None:
        assert tracker.learner is not None
        if isinstance(self._decoder, IdLabelDecoder):
            count = self._read_ids(self._decoder, tracker.learner.outcomes)
        else:
            count = self._read_events(self._decoder, tracker)
        if not count:
            unseen = self._decoder.never_seen() if isinstance(self._decoder, Decoder) else None
            why = unseen or next(iter(self.rejects.first.values()), "")
            raise InputError(f"{self._source.name} holds no label that can be read. {why}".strip())

    def label(self, events: Events) -> Events:
        """The same events, with the labels of their ids."""
        if events.keys is None:
            return events
        places = np.minimum(np.searchsorted(self._keys, events.keys), len(self._keys) - 1)
        found = self._keys[places] == events.keys
        self._matched[places[found]] = True
        codes = np.where(found, self._codes[places], 0).tolist()
        return replace(events, keys=None, labels=list(map(self._names.__getitem__, codes)))

    def _chunks(self) -> Iterator[Chunk]:
        self._source.seek(None)
        while not self._source.status().ended:
            yield from self._source.poll(_POLL_S)

    def _read_ids(self, decoder: IdLabelDecoder, outcomes: Counter[str]) -> int:
        numbers: dict[str | None, int] = {None: 0}
        keys, codes = [self._keys], [self._codes]
        for chunk in self._chunks():
            for part in decoder.read(chunk):
                self.rejects.add(chunk, part.rejects)
                own = np.array([numbers.setdefault(n, len(numbers)) for n in part.labels], np.int64)
                keys.append(part.keys[own > 0])
                codes.append(own[own > 0])
        if count := sum(map(len, keys)):
            self._keys, self._codes = last_of_each(
                np.concatenate(keys), np.concatenate(codes), outcomes
            )
            self._names, self._matched = list(numbers), np.zeros(len(self._keys), bool)
        return count

    def _read_events(self, decoder: Decoder, tracker: Tracker) -> int:
        count = 0
        for chunk in self._chunks():
            for events in decoder.read(chunk):
                self.rejects.add(chunk, events.rejects)
                if events.times_us is not None and any(events.labels or ()):
                    tracker.learn(events, events.times_us)
                    count += len(events.rows)
        return count
