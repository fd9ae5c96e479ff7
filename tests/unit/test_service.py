"""Running `deque setup` again, over a configuration that an admin has edited."""

import pytest

from jupyter_deque.model.errors import Invalid
from jupyter_deque.node.service import with_settings


def test_only_the_given_settings_change_however_they_were_written():
    before = """\
# c.Controller.cpus = 1
c.Controller.cpus = 1
c.Controller.admin_users = [
    "ada",
]
c.Controller.listen = "0.0.0.0:1"  # ours
c.Controller.cpus = 16"""
    after = with_settings(before, "Controller", {"listen": "x", "tls": True}, {"cpus": 2, "admin_users": ["bo"]})
    assert after.splitlines() == [
        "# c.Controller.cpus = 1",
        "c.Controller.cpus = 2",
        "c.Controller.admin_users = ['bo']",
        'c.Controller.listen = "0.0.0.0:1"  # ours',
        "c.Controller.cpus = 2",
        "c.Controller.tls = True",
    ]


def test_a_broken_configuration_is_refused():
    with pytest.raises(Invalid, match="Line 2"):
        with_settings("\nc.Controller.cpus = (", "Controller", {}, {"cpus": 2})
