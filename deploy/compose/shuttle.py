"""Sample data: real Shuttle readings, dealt out at random to made-up sites."""

import csv
import json
import sys
import time
from datetime import UTC, datetime, timedelta

import click
from kafka import KafkaProducer

from driftcr.demo.rows import SHIFTED_SHARE, USUAL_SHARE, DemoRows

SITES = ("north", "south", "west")
SHIFTED_SITE = "west"
EVENTS_PER_SITE_AND_SECOND = 100


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def labelled() -> None:
    """Print the labelled rows as CSV."""
    rows, labels = DemoRows().reference_rows()
    writer = csv.DictWriter(sys.stdout, [*rows[0], "class"])
    writer.writeheader()
    writer.writerows({**row, "class": label} for row, label in zip(rows, labels, strict=True))


@main.command()
def history() -> None:
    """Print twelve hours of other rows as JSON Lines. One site has more anomalies at 09:00."""
    rows = DemoRows()
    for hour in range(12):
        mixes = dict.fromkeys(SITES, USUAL_SHARE)
        if hour == 9:
            mixes[SHIFTED_SITE] = SHIFTED_SHARE
        drawn = {site: rows.draw(3600, mix)[0] for site, mix in mixes.items()}
        for second in range(3600):
            at = datetime(2026, 1, 1, hour, tzinfo=UTC) + timedelta(seconds=second)
            for site in SITES:
                print(json.dumps({**drawn[site][second], "site": site, "time": at.isoformat()}))


@main.command()
@click.argument("broker")
@click.argument("topic")
@click.option("--usual", "usual_s", default=240, help="Seconds at the usual mix.")
@click.option(
    "--shifted", "shifted_s", default=240, help="Seconds with more anomalies in one site."
)
@click.option("--rest", "rest_s", default=600, help="Seconds at the usual mix before it repeats.")
def produce(broker: str, topic: str, usual_s: int, shifted_s: int, rest_s: int) -> None:
    """Write other rows to a topic, without their labels, until stopped."""
    rows = DemoRows()
    producer = KafkaProducer(bootstrap_servers=broker)
    phases = (USUAL_SHARE, usual_s), (SHIFTED_SHARE, shifted_s), (USUAL_SHARE, rest_s)
    while True:
        for share, seconds in phases:
            print(f"Anomalies in {SHIFTED_SITE}: {share:.0%} for {seconds} s", flush=True)
            for _ in range(seconds):
                send_one_second(producer, topic, rows, share)


def send_one_second(producer: KafkaProducer, topic: str, rows: DemoRows, share: float) -> None:
    next_s = time.monotonic() + 1
    for site in SITES:
        mix = share if site == SHIFTED_SITE else USUAL_SHARE
        for row in rows.draw(EVENTS_PER_SITE_AND_SECOND, mix)[0]:
            producer.send(topic, json.dumps({**row, "site": site}).encode())
    producer.flush()
    time.sleep(max(next_s - time.monotonic(), 0))


if __name__ == "__main__":
    main()
