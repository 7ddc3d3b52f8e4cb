"""The next offset of each partition, and the policies for when the topic no longer fits them."""

import logging
from collections.abc import Collection, Mapping

from driftcr.data.types import State
from driftcr.errors import DriftcrError, InputError, quote
from driftcr.io.kafka.client import Admin, Topic
from driftcr.io.kafka.options import KafkaOptions

log = logging.getLogger(__name__)


class Cursor:
    """A place in a topic. Each change is made only after Kafka has answered all it depends on."""

    def __init__(self, name: str, options: KafkaOptions, incidents: dict[str, int]) -> None:
        self._name = name
        self._options = options
        self._incidents = incidents
        self.topic_id: str | None = None
        # Partitions from this number on came after the first start, so --start is not for them.
        self._first_partitions: int | None = None
        self.offsets: dict[int, int] = {}

    def to_state(self) -> State:
        return {
            "topic": self._name,
            "topic_id": self.topic_id,
            "first_partitions": self._first_partitions,
            "offsets": {str(partition): at for partition, at in sorted(self.offsets.items())},
        }

    def restore(self, state: State) -> None:
        stored = state.get("topic")
        if stored != self._name:
            was = f"topic {quote(str(stored))}" if stored else "a file"
            raise InputError(
                f"The checkpoint was made from {was}, not from topic {quote(self._name)}. "
                "Correct --source, or give this topic a state folder of its own."
            )
        self.topic_id = state["topic_id"]
        self._first_partitions = state["first_partitions"]
        self.offsets = {int(partition): int(at) for partition, at in state["offsets"].items()}

    def fit(self, admin: Admin, topic: Topic, partitions: Collection[int]) -> None:
        """Have an offset for each of `partitions`, none of them before the start of its log."""
        other_id = self.topic_id and topic.id and self.topic_id != topic.id
        if other_id or max(self.offsets, default=0) >= topic.partitions:
            self._start_again(admin, topic, partitions)
        self.topic_id = topic.id
        self._add(admin, topic, set(partitions) - set(self.offsets))
        firsts = admin.first_offsets(partitions)
        if behind := [p for p in partitions if self.offsets[p] < firsts[p]]:
            lost = "; ".join(
                f"partition {p}, offsets {self.offsets[p]} to {firsts[p] - 1}" for p in behind
            )
            to_end = self._options.on_lost_offsets == "latest"
            resume = admin.end_offsets(behind) if to_end else {p: firsts[p] for p in behind}
            self._lose(f"deleted before they were read, most likely by retention: {lost}", resume)

    def pull_back(self, ends: Mapping[int, int]) -> None:
        """Leave offsets that are past the end of a log. What remains of it was already counted."""
        if beyond := {p: ends[p] for p, at in self.offsets.items() if at > ends[p]}:
            lost = "; ".join(
                f"partition {p} ends at {end}, not {self.offsets[p]}" for p, end in beyond.items()
            )
            self._lose(f"cut from the end of the log by the broker: {lost}", beyond)

    def _add(self, admin: Admin, topic: Topic, unknown: set[int]) -> None:
        first_partitions = self._first_partitions or topic.partitions
        if original := {p for p in unknown if p < first_partitions}:
            self.offsets |= self._find_start(admin, original)
        self._first_partitions = first_partitions
        if added := sorted(unknown - original):
            log.info("Topic %s has new partitions, read from their start: %s", self._name, added)
            self.offsets |= dict.fromkeys(added, 0)

    def _find_start(self, admin: Admin, partitions: Collection[int]) -> dict[int, int]:
        if self._options.start == "earliest":
            return admin.first_offsets(partitions)
        ends, time_ms = admin.end_offsets(partitions), self._options.start_ms()
        return ends if time_ms is None else ends | admin.offsets_at(partitions, time_ms)

    def _start_again(self, admin: Admin, topic: Topic, partitions: Collection[int]) -> None:
        policy = self._options.on_recreated_topic
        what = f"Topic {quote(self._name)} was deleted and recreated, or is on another cluster"
        if policy == "stop":
            raise DriftcrError(f"{what}. To go on, set --on-recreated-topic earliest or latest.")
        find = admin.first_offsets if policy == "earliest" else admin.end_offsets
        self.offsets = find(partitions)
        self._first_partitions = topic.partitions
        self._incidents["topic_recreated"] += 1
        log.error(
            "%s. Anything unread in the old topic is lost. Reading the new one from its %s offsets",
            what,
            policy,
        )

    def _lose(self, how: str, resume: Mapping[int, int]) -> None:
        what = f"Records of topic {quote(self._name)} were {how}"
        if self._options.on_lost_offsets == "stop":
            raise DriftcrError(f"{what}. To go on, set --on-lost-offsets earliest or latest.")
        self.offsets |= resume
        self._incidents["offsets_lost"] += 1
        log.error("%s. They are lost. Going on from these offsets: %s", what, resume)
