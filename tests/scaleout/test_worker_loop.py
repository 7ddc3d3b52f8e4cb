"""A worker in this process, with a decoder that is not always there."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

from driftcr.daemon.clock import Clock
from driftcr.io.decode import Decoder
from driftcr.io.kafka.group import Group
from driftcr.io.kafka.options import KafkaOptions
from driftcr.io.payloads.parser import DecoderUnavailableError
from driftcr.scaleout.shard import Job
from driftcr.scaleout.worker import Worker
from driftcr.stream.settings import Settings
from tests.support.daemon import wait_for
from tests.support.traffic import as_payloads, traffic


def test_a_stop_while_the_registry_is_away_skips_nothing(broker, payments_reference):
    source, sink = broker.create_topic(), broker.create_topic()
    broker.produce(source, as_payloads(traffic(100, 0.3)[0]))
    options = KafkaOptions(group=uuid.uuid4().hex)

    def start(decoder):
        group = Group(broker.url(source), broker.url(sink), options, "same", to_end=True)
        job = Job(payments_reference, Settings.resolve(timed=True), decoder, 0.01)
        return Worker("default", job, group, Clock()), closing(group)

    def away(_):
        raise DecoderUnavailableError("The registry is away.")

    worker, group = start(SimpleNamespace(read=away))
    with group, ThreadPoolExecutor(1) as other_thread:
        running = other_thread.submit(worker.run)
        try:
            wait_for(lambda: worker.readiness_problem() == "The registry is away.", 150)
        finally:
            worker.stop()
        running.result()

    worker, group = start(Decoder(payments_reference.schema))
    with group:
        worker.run(exit_at_end=True)
    assert worker.status.events == 100
