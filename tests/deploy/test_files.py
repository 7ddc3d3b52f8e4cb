"""The deployment files against the program that they start. deploy/check runs their own tools."""

import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import click
import pytest
import yaml

from driftcr.cli import main
from driftcr.config.load import load_config
from driftcr.config.wiring import build_settings
from tests.support.prometheus import program

DEPLOY = Path(__file__).parents[2] / "deploy"
UNIT = DEPLOY / "systemd/driftcr.service"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
PODS = [
    next(yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text()))["spec"]["template"]["spec"]
    for name in ("base/daemon.yaml", "scale-out/workers.yaml")
]
CALLS = [
    SERVICES["driftcr"]["command"],
    shlex.split(re.search(r"^driftcr (.*)", SERVICES["fit"]["command"][0], re.M)[1]),
    shlex.split(re.search(r"^ExecStart=.* driftcr (.*)", UNIT.read_text(), re.M)[1]),
    *(pod["containers"][0]["args"] for pod in PODS),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_the_command_line_understands_every_call(call):
    command = main.get_command(click.Context(main), call[0])
    assert command.make_context(call[0], call[1:]).args == []


@pytest.mark.parametrize("name", ["compose/driftcr.toml", "kubernetes/base/driftcr.toml"])
def test_the_configs_load(name):
    config = load_config({}, {}, DEPLOY / name)
    assert config.source.startswith("kafka://")
    assert build_settings(config, live=True).timed


def test_compose_publishes_on_loopback_only_and_mounts_files_that_exist():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert {port.rsplit(":", 2)[0] for port in ports} == {"127.0.0.1"}
    mounted = [v.split(":")[0] for service in SERVICES.values() for v in service.get("volumes", ())]
    assert [path for path in mounted if path[0] == "." and not (DEPLOY / path).exists()] == []


def test_pods_run_this_version_as_the_images_own_user():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    user = int(re.search(r"^USER (\d+)", (DEPLOY / "Dockerfile").read_text(), re.M)[1])
    assert user != 0
    for pod in PODS:
        assert pod["containers"][0]["image"] == f"driftcr:{project['version']}"
        assert pod["securityContext"]["runAsUser"] == user


def test_the_image_has_every_extra_that_reads_a_source():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    extras = re.search(r"^ARG EXTRAS=(.*)", (DEPLOY / "Dockerfile").read_text(), re.M)[1]
    assert set(extras.split(",")) == project["optional-dependencies"].keys() - {
        "test",
        "benchmarks",
        "spark",
    }


def test_composes_alerts_link_to_the_port_that_it_publishes():
    (job,) = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    published = SERVICES["driftcr"]["ports"][0].rpartition(":")[0]
    assert job["static_configs"][0]["labels"] == {"page": f"http://{published}/"}


def test_systemd_accepts_the_unit():
    command = [program("systemd", "systemd-analyze"), "verify", UNIT]
    done = subprocess.run(command, capture_output=True, text=True)
    # An unknown key is only a warning. Other units of the host may have their own.
    complaints = [line for line in done.stderr.splitlines() if UNIT.name in line]
    assert (done.returncode, complaints) == (0, [])
