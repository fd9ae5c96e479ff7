"""Finding the account that a name stands for."""

import pwd

import pytest

from jupyter_deque.node.accounts import find_account

STUDENT = pwd.struct_passwd(("20231234", "x", 51234, 100, "", "/home/20231234", "/bin/sh"))


@pytest.mark.parametrize(
    ("name", "found"),
    [
        pytest.param("20231234", (51234, "/home/20231234"), id="a login that is all digits"),
        pytest.param("60000", (60000, "/"), id="a uid with no name"),
        pytest.param("ada", None, id="nobody's"),
    ],
)
def test_a_login_comes_before_a_uid(monkeypatch, name, found):
    monkeypatch.setattr(pwd, "getpwnam", {STUDENT.pw_name: STUDENT}.__getitem__)
    monkeypatch.setattr(pwd, "getpwuid", {STUDENT.pw_uid: STUDENT}.__getitem__)
    account = find_account(name)
    assert (account and (account.uid, account.home)) == found
