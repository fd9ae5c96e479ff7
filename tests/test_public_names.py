"""A name that has been released keeps working: commands, flags, routes, JSON fields, settings and the Python API."""

import pytest

from jupyter_deque.client.api import Client
from jupyter_deque.client.handles import Job
from scripts.reference import pins

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("reference")]


def test_no_public_name_has_gone():
    gone = pins.stored() - pins.current()
    assert not gone, f"Users rely on these. Bring them back, if need be as aliases:\n{pins.as_text(gone)}"


def test_every_public_name_is_pinned():
    new = pins.current() - pins.stored()
    assert not new, f"These are new. Pin them with `make reference`:\n{pins.as_text(new)}"


def test_a_lost_method_and_a_changed_signature_are_seen(monkeypatch):
    before = pins.current()
    monkeypatch.delattr(Client, last := [name for name in vars(Client) if name[0] != "_"][-1])  # it is put back last
    monkeypatch.setattr(Job, "wait", lambda self, *, timeout: self)
    gone, changed = pins.as_text(before - pins.current()).splitlines()
    assert (gone.partition("(")[0], changed) == (f"python Client.{last}", "python Job.wait(): 1:timeout timeout=")
