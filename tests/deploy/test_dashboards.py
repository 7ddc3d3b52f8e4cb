"""What can be checked of the dashboards without Grafana. test_stack.py runs their queries."""

import json
import re
from itertools import combinations

import pytest

from dashboards.generate import generate

GENERATED = generate()
each_dashboard = pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.stem)


@each_dashboard
def test_the_committed_json_is_what_the_code_generates(path):
    assert path.read_text() == GENERATED[path], "Run python -m dashboards.generate"


@each_dashboard
def test_every_panel_is_described_has_a_unit_and_follows_the_variables(path):
    panels = json.loads(GENERATED[path])["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    for panel in (panel for panel in panels if panel["type"] != "row"):
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"]["uid"] == "${datasource}"
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"])
        assert all(re.search(r'monitor=~?"\$monitor', t["expr"]) for t in panel["targets"])


@each_dashboard
def test_names_from_the_data_are_matched_as_patterns_and_bars_have_an_end(path):
    board = json.loads(GENERATED[path])
    several = {variable["name"] for variable in board["templating"]["list"] if variable["multi"]}
    for panel in board["panels"]:
        for target in panel.get("targets", ()):
            for match, name in re.findall(r'(=~?)"\$(\w+)"', target["expr"]):
                assert (match == "=~") == (name in several) == (name != "monitor")
        assert panel["type"] != "bargauge" or panel["fieldConfig"]["defaults"]["max"] > 0


@each_dashboard
def test_panels_fill_the_grid_without_overlap(path):
    places = [panel["gridPos"] for panel in json.loads(GENERATED[path])["panels"]]
    cells = [
        {(p["x"] + x, p["y"] + y) for x in range(p["w"]) for y in range(p["h"])} for p in places
    ]
    assert not any(one & other for one, other in combinations(cells, 2))
    assert sum(map(len, cells)) == 24 * max(place["y"] + place["h"] for place in places)
