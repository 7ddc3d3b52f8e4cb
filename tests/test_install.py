"""The package as a user gets it: installed outside the checkout."""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import click
import pytest

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(package, folder):
    """Into a new environment. Returns its folder of packages."""
    venv.create(folder / "venv")
    python = folder / "venv/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-deps", "--no-compile", package, cwd=folder)
    # The dependencies are borrowed, to save a minute. The checkout is not among them.
    [packages] = folder.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(str(Path(click.__file__).parents[1]))
    assert str(packages) in run(python, "-c", "import driftcr; print(driftcr)", cwd=folder)
    return packages


def test_a_git_url_installs_every_file_and_the_command(tmp_path):
    packages = install(f"git+{ROOT.as_uri()}", tmp_path)
    committed = run("git", "ls-tree", "-r", "--name-only", "HEAD", "driftcr", cwd=ROOT).split()
    assert "driftcr/serve/assets/page.js" in committed
    assert [name for name in committed if not (packages / name).exists()] == []
    assert "rebaseline" in run(tmp_path / "venv/bin/driftcr", "--help", cwd=tmp_path)


def test_the_demo_catches_its_shift_when_installed_from_a_wheel(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "dist", ROOT, cwd=tmp_path)
    packages = install(next(tmp_path.glob("dist/*.whl")), tmp_path)
    output = run(tmp_path / "venv/bin/driftcr", "demo", "--listen", "127.0.0.1:0", cwd=tmp_path)
    assert re.search(r"Page: +http://127\.0\.0\.1:\d+/", output)
    true, estimated = map(float, re.search(r"events: true (.+)%, estimated (.+)%", output).groups())
    assert estimated == pytest.approx(true, abs=3)
    assert "False alarms before the planted shift: 0" in output
    assert "The shift alarm fired" in output
    blind, mended = (map(float, pair) for pair in re.findall(r"(\S+)% for a true (\S+)%", output))
    assert next(blind) < next(blind) - 10
    assert next(mended) == pytest.approx(next(mended), abs=3)
    assert (packages / "driftcr/serve/assets/page.js").exists()


def test_importing_driftcr_loads_no_kafka_prometheus_or_river(tmp_path):
    loaded = run(
        sys.executable, "-c", "from driftcr import *; import sys; print(*sys.modules)", cwd=tmp_path
    )
    assert "numpy" in loaded.split()
    assert not {"kafka", "prometheus_client", "river", "plotly", "pandas"} & set(loaded.split())
