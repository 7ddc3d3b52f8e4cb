"""The parts that read the labels of a config."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from driftcr.config.options import Config
from driftcr.config.wiring import build_kafka_options, file_options, record_options
from driftcr.daemon.clock import Clock
from driftcr.daemon.late_labels import LateLabels
from driftcr.daemon.loop import Loop
from driftcr.daemon.past_labels import PastLabels
from driftcr.errors import InputError, quote
from driftcr.io.decode import Decoder
from driftcr.io.file_source import FileSource
from driftcr.io.folder import DropFolder
from driftcr.io.kafka.options import is_topic
from driftcr.io.label_records import IdLabelDecoder
from driftcr.io.source import Source
from driftcr.io.tail import follow
from driftcr.model.reference import Reference

log = logging.getLogger(__name__)


def build_label_decoder(config: Config, reference: Reference) -> Decoder | IdLabelDecoder:
    reading = record_options(_for_labels(config), config.labels, lenient=True)
    label = config.label or "label"
    if config.id is not None:
        return IdLabelDecoder(reading, config.id, label)
    if config.time is None:
        raise InputError(
            "To find their windows, labels need --time, or --id. With --time, each record is a "
            "whole event with its label. With --id, it needs only the event's id and the label."
        )
    return Decoder(
        reference.schema,
        reading,
        time=config.time,
        time_format=config.time_format,
        timezone=config.timezone,
        segment=config.segment,
        label=label,
    )


@contextmanager
def attach_labels(config: Config, loop: Loop, clock: Clock) -> Iterator[None]:
    """Have the loop read the config's labels, if it names any."""
    if config.labels is None:
        if (config.id and not config.examples) or config.unlabelled or config.label_wait:
            log.warning("Without --labels, the options on labels and ids have no effect")
        yield
        return
    if config.labels == config.source == "-":
        raise InputError("Events and labels cannot both come from standard input.")
    with ExitStack() as stack:
        source = stack.enter_context(closing(_open(config, loop.tracker.reference, live=True)))
        home = config.state or Path(stack.enter_context(TemporaryDirectory(prefix="driftcr-")))
        build = partial(build_label_decoder, config)
        loop.labels = LateLabels(loop, source, build, home / "ids", clock)
        log.info("Labels come from %s", source.name)
        yield


@contextmanager
def open_past_labels(config: Config, reference: Reference) -> Iterator[PastLabels | None]:
    if config.labels is None:
        yield None
        return
    decoder = build_label_decoder(config, reference)
    with closing(_open(config, reference, live=False)) as source:
        yield PastLabels(source, decoder)


def _for_labels(config: Config) -> Config:
    """Labels have the events' format, unless those are sketches, or a topic beside a file."""
    shared = config.format != "sketch" and (is_topic(config.labels) or not is_topic(config.source))
    form = config.labels_format or (config.format if shared else "json")
    if form == config.format:
        return config
    registry = None if form == "json" else config.schema_registry
    return replace(config, format=form, avro_schema=None, schema_registry=registry)


def _open(config: Config, reference: Reference, *, live: bool) -> Source:
    where, to_end = str(config.labels), config.exit_at_end or not live
    columns = () if config.id else reference.schema.inputs
    if is_topic(where):
        from driftcr.io.kafka.source import KafkaSource

        options = build_kafka_options(config, [*columns, config.label or ""])
        # A label that was sent before the daemon's first start may be for an event that it reads.
        start = options.start if live and config.id is None else "earliest"
        options = replace(options, start=start, group=f"{options.group}-labels")
        return KafkaSource(where, options, to_end=to_end)
    if "://" in where:
        scheme = quote(where.partition("://")[0] + "://")
        raise InputError(f"--labels cannot read {scheme}. A topic is kafka://HOST:PORT/TOPIC.")
    reading = file_options(_for_labels(config), where)
    reading["columns"] = columns
    if not live:
        return FileSource(where, **reading)
    if Path(where).is_dir():
        return DropFolder(Path(where), partial(FileSource, **reading), to_end=to_end)
    return follow(where, to_end=to_end, **reading)
