"""The parts that a config describes."""

from functools import partial
from pathlib import Path

from driftcr.config.load import read_small_text
from driftcr.config.options import Config, flag_name
from driftcr.daemon.intake import EventIntake, Intake
from driftcr.errors import InputError, quote
from driftcr.io.decode import Decoder
from driftcr.io.kafka.options import KafkaOptions
from driftcr.io.kafka.shared import SharedTopics
from driftcr.io.source import Source
from driftcr.io.tail import follow
from driftcr.model.reference import Reference
from driftcr.stream.settings import Settings

KAFKA_SCHEME = "kafka://"


def build_settings(config: Config, *, live: bool) -> Settings:
    """`live` input has a time even without a time field: its record's, or its arrival."""
    options = config.keywords()
    settings = Settings.resolve(timed=live, **options)
    if not settings.timed or config.time is not None:
        return settings
    if not live:
        raise InputError(
            "Durations such as 10s need a time clock, and without --time a replay counts rows. "
            "Name the time field with --time, or give the durations as numbers of events."
        )
    on_arrival_time = not (config.source or "").startswith(KAFKA_SCHEME)
    if on_arrival_time and config.grace is None:
        # Nothing can arrive later than its own arrival.
        options["grace"] = 0
        return Settings.resolve(timed=True, **options)
    return settings


def build_sketch_settings(config: Config) -> Settings:
    """For workers and their merger."""
    if not (config.source or "").startswith(KAFKA_SCHEME):
        raise InputError("Sketches need a Kafka topic: give --source kafka://HOST:PORT/TOPIC.")
    settings = build_settings(config, live=True)
    if not settings.timed:
        raise InputError(
            "Workers cannot number the events of a whole topic, so sketches need a time clock. "
            "Give every duration a unit, such as --pane 10s."
        )
    return settings


def build_decoder(config: Config, reference: Reference) -> Decoder:
    return Decoder(
        reference.schema,
        format=config.format,
        time=config.time,
        time_format=config.time_format,
        segment=config.segment,
        avro_schema=config.avro_schema,
        schema_registry=config.schema_registry,
    )


def build_intake(config: Config, settings: Settings, reference: Reference) -> Intake:
    if config.format == "sketch":
        from driftcr.scaleout.merge import SketchIntake

        return SketchIntake(reference, build_sketch_settings(config), to_end=config.exit_at_end)
    return EventIntake(build_decoder(config, reference), settings)


def build_source(
    config: Config, reference: Reference, topics: SharedTopics | None = None
) -> Source:
    if not config.source:
        raise InputError(
            "Say what to read with --source: kafka://HOST:PORT/TOPIC, a file, or - for standard "
            "input."
        )
    if config.source.startswith(KAFKA_SCHEME):
        from driftcr.io.kafka.source import KafkaSource

        options = build_kafka_options(config)
        open_source = partial(KafkaSource, config.source, options, to_end=config.exit_at_end)
        return topics.tap((config.source, options), open_source) if topics else open_source()
    if "://" in config.source:
        scheme = quote(config.source.partition("://")[0] + "://")
        raise InputError(f"--source cannot read {scheme}. A topic is kafka://HOST:PORT/TOPIC.")
    return follow(
        config.source,
        to_end=config.exit_at_end,
        lines=config.format != "json",
        columns=reference.schema.inputs,
        encoding=config.encoding,
    )


def build_kafka_options(config: Config) -> KafkaOptions:
    return KafkaOptions(
        start=config.start,
        client=config.kafka_client,
        group=config.kafka_group or f"driftcr-{config.name}",
        on_lost_offsets=config.on_lost_offsets,
        on_recreated_topic=config.on_recreated_topic,
        on_missing_topic=config.on_missing_topic,
        tls=config.kafka_tls,
        tls_ca=config.kafka_tls_ca,
        tls_cert=config.kafka_tls_cert,
        tls_key=config.kafka_tls_key,
        tls_key_password=_secret(config, "kafka_tls_key_password"),
        sasl_mechanism=config.kafka_sasl_mechanism,
        sasl_username=config.kafka_sasl_username,
        sasl_password=_secret(config, "kafka_sasl_password"),
        settings=config.kafka_settings or {},
    )


def _secret(config: Config, key: str) -> str | None:
    given: str | None = getattr(config, key)
    file: Path | None = getattr(config, f"{key}_file")
    if file is None:
        return given
    if given is not None:
        raise InputError(f"Give {key} or {flag_name(f'{key}_file')}, not both.")
    return read_small_text(file, "the password file").removesuffix("\n")
