"""Events as the services of docs/envelopes.md write them, with that page's options."""

import json
import re
import shlex
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/envelopes.md").read_text()
RECIPES = ["Debezium", "Kafka Connect", "CloudEvents", "KServe", "SageMaker"]


def recipe(name):
    """The example record, and the options that read it."""
    example, command = re.findall(r"```\w+\n(.*?)```", PAGE.partition(f"\n## {name}\n")[2], re.S)[
        :2
    ]
    return json.loads(example), shlex.split(command)[4:]


def wrapped(name, events):
    """Records that hold these events among others to skip, and the options but for the time."""
    example, options = recipe(name)
    records = []
    for at, event in enumerate(events):
        if name == "Debezium":
            records.append(example | {"after": event, "op": "cr"[at % 2]})
            if at % 5 == 0:
                records.append(example | {"before": event, "after": event, "op": "u"})
                records.append(example | {"before": event, "after": None, "op": "d"})
        elif name == "CloudEvents":
            records.append(example | {"data": event})
            if at % 5 == 0:
                records.append(example | {"type": "till.opened", "data": {"amount": "none"}})
        elif name == "Kafka Connect":
            records.append(example | {"payload": event})
        elif name == "SageMaker":
            records.append(
                example | {"captureData": {"endpointInput": {"data": json.dumps(event)}}}
            )
        elif at % 4 == 0:
            records.append({"instances": events[at : at + 4]})
    return records, options[: options.index("--time")] if "--time" in options else options


def as_kcat(records):
    line = {"topic": "payments", "partition": 0, "tstype": "create", "ts": 1, "key": None}
    return [line | {"offset": at, "payload": json.dumps(r)} for at, r in enumerate(records)]
