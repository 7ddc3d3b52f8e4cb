"""`driftcr sketch`."""

import logging
from contextlib import closing

from driftcr.cli.command import command, required
from driftcr.cli.run import on_signals
from driftcr.config.options import Config
from driftcr.io.logs import configure_logging

log = logging.getLogger(__name__)


@command("[REF]")
def sketch(config: Config, ref: str | None) -> None:
    """Share the work of a busy topic: write its sketches to another.

    Start any number of these workers, and one `driftcr run --format sketch` on their --sink.
    All need the same reference, --pane, --time and --segment. SIGTERM stops a worker cleanly.
    """
    from threadpoolctl import threadpool_limits

    from driftcr.config.wiring import (
        build_decoder,
        build_kafka_options,
        build_sketch_settings,
        for_encoder,
        reference_path,
    )
    from driftcr.daemon.clock import Clock
    from driftcr.io.kafka.group import Group
    from driftcr.model.reference import segmented
    from driftcr.model.reference_file import load
    from driftcr.scaleout.shard import Job, default_flush_s
    from driftcr.scaleout.sketch_record import Recipe
    from driftcr.scaleout.status import render_worker_metrics
    from driftcr.scaleout.worker import Worker
    from driftcr.serve.http import Routes, Server, probe, scrape

    configure_logging(config.log_format, config.log_level)
    path = reference_path(config, ref)
    source, sink = required(config.source, "source"), required(config.sink, "sink")
    settings = build_sketch_settings(config)
    reference = load(path, config.encoder)
    flush_every_s = config.flush_every or default_flush_s(settings)
    reference = segmented(reference, settings.segment_fields)
    job = Job(reference, settings, build_decoder(config, reference, config.source), flush_every_s)
    fingerprint = Recipe.of(reference, settings).fingerprint
    group = Group(
        source,
        sink,
        for_encoder(build_kafka_options(config, reference.schema.inputs), config, reference),
        fingerprint,
        to_end=config.exit_at_end,
    )
    worker = Worker(config.name, job, group, Clock())
    on_signals(worker.stop, lambda: log.warning("A worker reloads nothing: restart it"))
    routes: Routes = {
        "/metrics": lambda _: scrape(render_worker_metrics(worker.status)),
        "/healthz": lambda _: probe(worker.health_problem()),
        "/readyz": lambda _: probe(worker.readiness_problem()),
    }
    server = Server(*config.listen, routes)
    with threadpool_limits(1), server, closing(group):
        log.info("Serving on %s", server.url)
        fields = {"group": group.name, "reference": reference.fingerprint}
        log.info("Sketching %s into %s", group.source, group.sink, extra={"fields": fields})
        worker.run(exit_at_end=config.exit_at_end)
