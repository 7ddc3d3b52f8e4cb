"""`--review`: the list, and its labels on their way back."""

import csv
import io
import json
import re
from collections import Counter
from itertools import groupby
from operator import itemgetter

import numpy as np
import pytest

import driftcr
from driftcr.data.frames import as_table
from driftcr.labels.readings import Readings
from driftcr.labels.review import BANDS, Candidate, Draw, band_of
from tests.support.commands import call_driftcr
from tests.support.daemon import Daemon, wait_for
from tests.support.labelled import FLAGS
from tests.support.traffic import START_S, as_lines, traffic

EVENTS, CLASSES = traffic(6000, 0.03, seed=3)
EVENTS = [event | {"at": START_S + at / 10, "id": f"=p{at}"} for at, event in enumerate(EVENTS)]
TRUTH = {event["id"]: name for event, name in zip(EVENTS, CLASSES, strict=True)}


@pytest.fixture(scope="module")
def rare_reference(tmp_path_factory):
    path = tmp_path_factory.mktemp("rare") / "rare.ref"
    driftcr.fit(*traffic(3000, 0.03, seed=4)).save(path)
    return path


def reviews_in(text):
    return [result for result in map(json.loads, text.splitlines()) if result["type"] == "review"]


def test_an_event_is_drawn_with_the_chance_that_is_stated():
    rng, shares = np.random.default_rng(0), np.array([0.98, 0.02])
    fraud = rng.beta(0.1, 4.9, 400)
    posterior, weights = np.column_stack([1 - fraud, fraud]), np.zeros(400)
    for _ in range(500):
        draw, keys = Draw.empty(), rng.integers(2**63, size=400)
        for rows in np.split(np.arange(400), 2):
            named = [
                Candidate(key, row, None, "") for key, row in zip(keys[rows], rows, strict=True)
            ]
            draw.add(keys[rows], posterior[rows], shares, 40, named.__getitem__)
        for candidate, chance in draw.drawn(40):
            weights[candidate.time] += 1 / chance / 500
    by_fraud = weights[np.argsort(fraud)].reshape(8, -1).mean(axis=1)
    assert by_fraud == pytest.approx(1, abs=0.06)


def test_the_first_list_is_of_the_window_that_the_monitor_goes_on_to_choose(
    rare_reference, tmp_path
):
    (tmp_path / "e.jsonl").write_text(as_lines(EVENTS))
    given = "--source", tmp_path / "e.jsonl", "--results", tmp_path / "r.jsonl", "--exit-at-end"
    call_driftcr(
        "run", rare_reference, *given, "--time", "at", "--review", "50", "--listen", "127.0.0.1:0"
    )
    reviews = reviews_in((tmp_path / "r.jsonl").read_text())
    assert set(Counter(each["time"] for each in reviews).values()) == {50}
    assert sum(each["weight"] for each in reviews) == pytest.approx(len(EVENTS))


@pytest.mark.parametrize("by_id", [[], ["--id", "id"]])
def test_a_daemon_that_restarts_draws_the_lists_of_a_replay(rare_reference, tmp_path, by_id):
    events, flags = tmp_path / "e.jsonl", [*FLAGS, *by_id, "--review", "50"]
    for count in (2500, 6000):
        events.write_text(as_lines(EVENTS[:count]))
        given = (
            "--source",
            events,
            "--state",
            tmp_path / "state",
            "--results",
            tmp_path / f"{count}",
        )
        call_driftcr(
            "run", rare_reference, *given, *flags, "--exit-at-end", "--listen", "127.0.0.1:0"
        )
    replayed = reviews_in(call_driftcr("replay", rare_reference, events, *flags, "--json").stdout)
    before, after = (reviews_in((tmp_path / name).read_text()) for name in ("2500", "6000"))
    assert [each for each in before if each["time"] < after[0]["time"]] + after == replayed
    assert list(Counter(each["time"] for each in replayed).values()) == pytest.approx(
        [50] * 6, abs=3
    )
    assert set(replayed[0]) == {
        "type",
        "monitor",
        "time",
        "id",
        "place",
        "event_time",
        "chance",
        "weight",
        "unfamiliar",
    }
    classes = [CLASSES[int(each["place"].removeprefix("line ")) - 1] for each in replayed]
    assert classes.count("fraud") > 4 * 0.03 * len(classes)


def test_the_sheet_outlives_a_restart_and_comes_back_as_labels(rare_reference, tmp_path):
    (tmp_path / "e.jsonl").write_text(as_lines(EVENTS))
    (tmp_path / "done").mkdir()
    flags = ["--source", tmp_path / "e.jsonl", "--state", tmp_path / "state", *FLAGS]
    flags += ["--id", "id", "--labels", tmp_path / "done", "--label", "verdict", "--review", "50"]
    call_driftcr("run", rare_reference, *flags, "--exit-at-end", "--listen", "127.0.0.1:0")
    with Daemon(rare_reference, *flags) as daemon:
        rows = list(csv.DictReader(io.StringIO(daemon.get("/review.csv")[1])))
        assert len(rows) == pytest.approx(250, abs=10)
        assert all(row["id"].startswith("'=p") for row in rows)
        assert rows[0]["id"][1:] in daemon.get("/")[1]
        assert daemon.get("/review.csv?monitor=other")[0] == 404
        for row in rows[:120]:
            row["verdict"] = TRUTH[row["id"][1:]]
        with (tmp_path / "done/monday.csv").open("w") as file:
            sheet = csv.DictWriter(file, rows[0])
            sheet.writeheader()
            sheet.writerows(rows)
        wait_for(lambda: daemon.value("driftcr_labels_total", outcome="learned") == 120)


@pytest.mark.parametrize("others", ["none", "all that look like fraud", "all"])
def test_lists_that_are_partly_done_show_a_disguise_whatever_else_is_labelled(
    rare_reference, tmp_path, others
):
    events, looks = traffic(30_000, 0.03, seed=5)
    fraud = (np.array(looks) == "fraud") | (np.random.default_rng(6).random(len(looks)) < 0.1)
    events = [event | {"id": at} for at, event in enumerate(events)]
    (tmp_path / "e.jsonl").write_text(as_lines(events))
    flags = [rare_reference, tmp_path / "e.jsonl", "--window", "1000", "--pane", "1000"]
    flags += ["--id", "id", "--review", "100", "--json"]
    listed = reviews_in(call_driftcr("replay", *flags).stdout)
    days = groupby(listed, itemgetter("time"))
    done = {int(each["id"]) for _, day in days for each in list(day)[:60]}
    assert fraud[list(done)].mean() > fraud.mean() + 0.1
    if others == "all":
        done = range(len(events))
    elif others != "none":
        reference = driftcr.load(rare_reference)
        posterior = Readings(reference).of_rows(reference.schema.encode(as_table(events)).rows)
        done |= set(
            np.flatnonzero(band_of(posterior, reference.solver.shares) == BANDS - 1).tolist()
        )
    labels = [{"id": at, "label": "fraud" if fraud[at] else "fine"} for at in done]
    (tmp_path / "l.jsonl").write_text(as_lines(labels))
    played = call_driftcr("replay", *flags, "--labels", tmp_path / "l.jsonl")
    lines = played.stdout.splitlines()
    # Against the labels as they lie, the audit would find over 10 points.
    assert float(re.search(r"Error: ([\d.]+) points on average", played.stderr)[1]) < 7
    shares = [r["ratios"]["fraud"] for r in map(json.loads, lines) if r["type"] == "estimate"]
    assert np.mean(shares[10:]) == pytest.approx(
        fraud.mean(), abs=0.005 if others == "all" else 0.02
    )
