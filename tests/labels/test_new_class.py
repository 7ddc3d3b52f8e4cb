"""What the review list and the late labels say of a class that the reference lacks."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.support.traffic import as_lines, traffic


@pytest.fixture
def is_new(call):
    """Writes events, of which a tenth in the second half are refunds."""
    (events, labels), rng = traffic(8000, 0.3), np.random.default_rng(1)
    new = (rng.random(8000) < 0.1) & (np.arange(8000) >= 4000)
    for at in np.flatnonzero(new):
        events[at], labels[at] = events[at] | {"amount": rng.normal(-5), "speed": 4}, "refund"
    rows = ({"label": label} | event for label, event in zip(labels, events, strict=True))
    Path("e.jsonl").write_text(as_lines(rows))
    return new


def test_the_review_list_marks_unfamiliar_events(call, reference_file, is_new):
    flags = ["--window", "1000", "--pane", "500", "--review", "100", "--json"]
    results = map(json.loads, call("replay", reference_file, "e.jsonl", *flags).stdout.splitlines())
    listed = [each for each in results if each["type"] == "review"]
    new = is_new[[int(each["place"].split()[-1]) - 1 for each in listed]]
    marked = np.array([each["unfamiliar"] for each in listed])
    assert new.sum() > 20
    assert marked[new].mean() > 0.9 > 0.15 > marked[~new].mean()


def test_the_page_says_how_large_it_is_now_and_how_to_refit(call, reference_file, is_new):
    flags = ["--window", "1000", "--pane", "500", "--label", "label", "--label-delay", "500"]
    call("replay", reference_file, "e.jsonl", *flags, "--report", "r.html")
    found = re.search(r"refund.*That is ([\d.]+)% of .*fit again", Path("r.html").read_text())
    assert float(found[1]) == pytest.approx(10, abs=2)
