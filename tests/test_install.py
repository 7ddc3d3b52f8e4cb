"""The package as a user gets it: installed outside the checkout."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def built_wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "dist", ROOT, cwd=folder)
    return str(next(folder.glob("dist/*.whl")))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("package", [built_wheel, git_url])
def test_the_demo_catches_its_shift_when_installed_elsewhere(package, tmp_path):
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-deps", package(tmp_path), cwd=tmp_path)
    # The dependencies are borrowed, to save a minute. The checkout is not among them.
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(packages) in run(python, "-c", "import driftcr; print(driftcr)", cwd=tmp_path)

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
