"""The alert rules, their runbook, and the Alertmanager example."""

import json
import re
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
import yaml

from tests.support.daemon import wait_for
from tests.support.prometheus import Alertmanager, Webhook, promtool

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy/prometheus"
GROUPS = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
RULES = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}


def test_promtool_accepts_the_config_and_passes_every_case():
    promtool("check", "config", "--lint-fatal", FOLDER / "prometheus.yml")
    promtool("test", "rules", FOLDER / "alerts_test.yml")


def test_every_alert_has_a_case_that_fires_and_one_that_does_not():
    cases = yaml.safe_load((FOLDER / "alerts_test.yml").read_text())["tests"]
    checks = [check for case in cases for check in case.get("alert_rule_test", ())]
    covered = {(check["alertname"], "exp_alerts" in check) for check in checks}
    assert covered == {(name, fires) for name in RULES for fires in (True, False)}


def test_every_alert_links_to_a_complete_runbook_entry():
    runbook = (ROOT / "docs/runbook.md").read_text()
    entries = dict(re.findall(r"^## (Driftcr\w+)\n(.*?)(?=^## |\Z)", runbook, re.M | re.S))
    assert entries.keys() == RULES.keys()
    for name, rule in RULES.items():
        assert rule["annotations"]["runbook_url"].endswith(f"docs/runbook.md#{name.lower()}")
        assert re.findall(r"\*\*(\w+)\.\*\*", entries[name]) == [
            "Trigger",
            "Impact",
            "Check",
            "Fix",
        ]
        assert f"Severity: {rule['labels']['severity']}." in entries[name]


def test_the_operators_rule_is_the_same_as_the_plain_one():
    wrapped = yaml.safe_load((ROOT / "deploy/kubernetes/base/prometheus-rule.yaml").read_text())
    assert wrapped["spec"]["groups"] == GROUPS, "Run deploy/kubernetes/update-rule"


@pytest.fixture(scope="module")
def alertmanager():
    config = yaml.safe_load((FOLDER / "alertmanager.yml").read_text())
    config["receivers"] = [{"name": receiver["name"]} for receiver in config["receivers"]]
    with Alertmanager(config) as running:
        yield running


def test_the_alerts_of_one_shift_are_one_page(alertmanager):
    about = {"job": "driftcr", "instance": "z", "monitor": "one", "severity": "critical"}
    sent = [("RatioShift", "fraud", "eu"), ("RatioShift", "ok", "us"), ("Limit", "fraud", "eu")]
    alerts = [
        {"labels": about | {"alertname": f"Driftcr{name}", "class": of, "segment": segment}}
        for name, of, segment in sent
    ]
    headers = {"Content-Type": "application/json"}
    urlopen(
        Request(f"{alertmanager.url}/api/v2/alerts", json.dumps(alerts).encode(), headers)
    ).close()

    def pages():
        groups = alertmanager.get("/api/v2/alerts/groups")
        own = [group for group in groups if group["labels"].get("monitor") == "one"]
        return [(group["receiver"]["name"], len(group["alerts"])) for group in own]

    wait_for(lambda: pages() == [("page", 3)], what="one group")


def test_an_outage_inhibits_the_statistical_alerts_of_its_own_monitors_only(alertmanager):
    sent = {
        ("DriftcrDown", "a", ""): "active",
        ("DriftcrRatioShift", "a", "__all__"): "suppressed",
        ("DriftcrSourceDown", "b", ""): "active",
        ("DriftcrConsumerStalled", "b", ""): "suppressed",
        ("DriftcrMisfit", "b", "eu"): "suppressed",
        ("DriftcrRatioShift", "c", "__all__"): "active",
        ("DriftcrRatioShift", "c", "eu"): "suppressed",
        ("DriftcrMisfit", "c", "eu"): "active",
        ("DriftcrRatioShift", "d", "eu"): "active",
    }
    sent = {(*key, "" if key[0] == "DriftcrDown" else "pay"): state for key, state in sent.items()}
    # Another monitor of the same processes.
    sent |= {("DriftcrRatioShift", name, "eu", "mail"): "active" for name in "bc"}
    keys = "alertname", "instance", "segment", "monitor"
    alerts = [{"labels": {"job": "driftcr", **dict(zip(keys, key, strict=True))}} for key in sent]
    headers = {"Content-Type": "application/json"}
    urlopen(
        Request(f"{alertmanager.url}/api/v2/alerts", json.dumps(alerts).encode(), headers)
    ).close()

    def states():
        return {
            tuple(alert["labels"].get(key, "") for key in keys): alert["status"]["state"]
            for alert in alertmanager.get("/api/v2/alerts")
            if alert["labels"].get("monitor") != "one"
        }

    wait_for(lambda: states() == sent, what="the alerts to be inhibited")


def test_slack_gets_a_short_message_in_which_names_stay_text():
    with Webhook() as slack:
        text = (FOLDER / "alertmanager.yml").read_text().replace("http://127.0.0.1:5001", slack.url)
        config = yaml.safe_load(text) | {"templates": [str(FOLDER / "slack.tmpl")]}
        config["route"] = {"receiver": "slack", "group_wait": "1s", "group_by": ["monitor"]}
        labels = {"alertname": "DriftcrQuality", "monitor": "pay", "severity": "critical"}
        notes = {"summary": "Worse.", "description": "In <!channel> & co.", "runbook_url": "r#q"}
        notes["page_url"] = "http://a/?monitor=pay&segment=eu"
        alerts = [{"labels": labels | {"segment": str(n)}, "annotations": notes} for n in range(7)]
        with Alertmanager(config) as manager:
            body, headers = json.dumps(alerts).encode(), {"Content-Type": "application/json"}
            urlopen(Request(f"{manager.url}/api/v2/alerts", body, headers)).close()
            wait_for(lambda: slack.received, what="a message")
    message = slack.received[0][1]
    assert (message["title"], message["color"]) == ("pay: Worse.", "danger")
    assert message["text"].splitlines() == [
        *["• In &lt;!channel&gt; &amp; co. <http://a/?monitor=pay&amp;segment=eu|Open the page>"]
        * 5,
        "These are 5 of 7.",
        "Runbook: r#q",
    ]
