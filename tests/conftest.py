import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

# Before numpy loads, here or in a child. Spare threads spin, and take the other tests' cores.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

pytest_plugins = ["tests.support.broker", "tests.support.commands", "tests.support.traffic"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
# Hypothesis also draws the constants of whichever modules happen to be loaded, so a test's examples
# would depend on the tests before it.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param


def pytest_collection_modifyitems(items):
    """The slow files go first, so that no worker is left alone with one at the end."""
    servers = {"broker", "browser", "secure", "three"}
    slow = {item.path for item in items if servers & set(item.fixturenames)}
    items.sort(key=lambda item: item.path not in slow and item.path.name != "test_install.py")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure under CI=true: {report.longrepr}"
    return report
