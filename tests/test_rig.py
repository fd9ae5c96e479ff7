"""The container rig itself, so that its faults are not taken for Deque's."""

import pytest

from tests.support import engines

engine = engines.engine
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("containers")]


def test_each_engine_runs_a_container(engine):
    assert engine.run("run", "--rm", "--pull=never", "--network=host", engine.image, "echo", "hello") == "hello\n"
