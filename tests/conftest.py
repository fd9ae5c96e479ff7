import os
import signal
import sys

import pytest
from hypothesis import settings

from jupyter_deque.payload import module_changes, module_places
from tests.support import Deque, cluster

# Some CI images set this, and then each of the thousands of processes that tests start compiles all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# With this one, a missing flush would go unseen, and jobs would inherit what Deque must set for them.
os.environ.pop("PYTHONUNBUFFERED", None)
# A shell's `&` makes us ignore Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# An executor in this process would send its workers whatever earlier tests have changed in the suite's own modules.
_SUITE = ("tests", "scripts", "benchmarks")
module_changes.is_own = lambda name, file: name.partition(".")[0] not in _SUITE and module_places.is_own(name, file)
Deque.may_fork = True
collect_ignore = ["machines/long", "gpu"]  # `make test-machines` and `make test-gpu` name them
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so a skip there means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    """Those that ask for more time start first, so that none of them runs alone at the end."""
    for item in items:
        if (cases := item.get_closest_marker("extended_for")) and any(case in item.callspec.id for case in cases.args):
            item.add_marker(pytest.mark.extended)
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))


@pytest.fixture(scope="session", autouse=True)
def _no_cluster_left():
    yield
    cluster.end_shared()


@pytest.fixture(autouse=True)
def _no_idle_cluster(request):
    """A worker runs a group in one go, so the first test outside a cluster's group can end it."""
    group = request.node.get_closest_marker("xdist_group")
    if request.config.getoption("loadgroup", False) and not (group and group.args[0] in cluster.GROUPS):
        cluster.end_shared()


@pytest.fixture
def idle(tmp_path):
    """A home in which no controller runs yet."""
    instance = Deque(tmp_path)
    yield instance
    instance.close()


@pytest.fixture
def deque(idle):
    """A controller of the test's own, with two pretend GPUs."""
    return idle.serve("--gpu-ids", "0,1", "--cpus", "8", "--memory", "8GiB")


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    """The same, shared by a module's tests that leave no job active."""
    instance = Deque(tmp_path_factory.mktemp("common"))
    yield instance.serve("--gpu-ids", "0,1", "--cpus", "8", "--memory", "8GiB")
    instance.close()
