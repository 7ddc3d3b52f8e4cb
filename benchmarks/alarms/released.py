"""The pages of release 2.0 with no options, from its source in this repository's history."""

import copy
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import driftcr

_RELEASE = "63a7b4b"


def released_pages(trial, plants: dict[int, np.ndarray]) -> list[list[tuple]]:
    """In the order of `incidents._judge`: the stream up to each incident, that, and the rest."""
    root, end = Path(__file__).parents[2], trial.windows[-1][-1] + 1
    with tempfile.TemporaryDirectory() as folder:
        source = subprocess.check_output(["git", "archive", _RELEASE, "driftcr"], cwd=root)
        subprocess.run(["tar", "-x", "-C", folder], input=source, check=True)
        given = pickle.dumps((trial.fields, trial.labels, trial.pool.iloc[:end], plants))
        command, env = [sys.executable, "-P", __file__], os.environ | {"PYTHONPATH": folder}
        return pickle.loads(subprocess.check_output(command, input=given, env=env))


def _play(fields, labels, pool, plants) -> list[list[tuple]]:
    assert not hasattr(driftcr, "replay"), "Not the released source"
    reference = driftcr.fit(fields, labels, ordered=True)
    monitor, pages, done = driftcr.Monitor(reference), [], 0

    def feed(fed: driftcr.Monitor, rows) -> None:
        shifts = [a for a in fed.update(pool.iloc[rows]) if getattr(a, "kind", "") == "shift"]
        sides = [int(a.firing * np.sign(a.estimate - a.baseline)) for a in shifts]
        classes = [reference.classes.index(a.class_name) for a in shifts]
        pages.append(list(zip([a.time for a in shifts], classes, sides, strict=True)))

    for start, rows in plants.items():
        feed(monitor, slice(done, start))
        feed(copy.deepcopy(monitor, {id(reference): reference}), rows)
        done = start
    feed(monitor, slice(done, None))
    return pages


if __name__ == "__main__":
    pickle.dump(_play(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
