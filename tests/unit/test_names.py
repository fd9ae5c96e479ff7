"""Which template or environment a name means."""

import json

import pytest

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.catalog.owned import Visible
from jupyter_deque.formats.notebook import template_of
from jupyter_deque.model.access import Owned
from jupyter_deque.model.errors import Conflict, Forbidden, NotFound
from jupyter_deque.model.text import kernel_of

ADA, EVE = Caller(name="ada", groups=frozenset({"vision"})), Caller(name="eve", admin=True)


def thing(owner, name="x", **audience):
    return Owned(name=name, owner=owner, by_admin=owner in ("eve", "root"), **audience)


BUILT_IN, ADMINS, ADAS, BOBS, CYS = map(thing, (None, "root", "ada", "bob", "cy"))
BOBS_PRIVATE, ROOTS_PRIVATE = thing("bob", users=["bob"]), thing("root", users=["root"])


@pytest.mark.parametrize(
    ("caller", "name", "there", "meant"),
    [
        pytest.param(ADA, "x", [BOBS, BUILT_IN, ADMINS, ADAS], ADAS, id="one's own comes first"),
        pytest.param(ADA, "x", [BOBS, CYS, ADMINS], ADMINS, id="then an admin's"),
        pytest.param(ADA, "x", [BOBS, BUILT_IN], BUILT_IN, id="or a built-in one"),
        pytest.param(ADA, "x", [BOBS_PRIVATE, ROOTS_PRIVATE, CYS], CYS, id="then the one that is shared"),
        pytest.param(ADA, "x", [thing("bob", groups=["nlp"]), CYS], CYS, id="another group's is no rival"),
        pytest.param(ADA, "bob/x", [ADAS, BOBS], BOBS, id="an owner's name picks exactly"),
        pytest.param(EVE, "bob/x", [BOBS_PRIVATE], BOBS_PRIVATE, id="an admin reaches a private one so"),
        pytest.param(EVE, "x", [BOBS_PRIVATE, ROOTS_PRIVATE, CYS], CYS, id="but not by its bare name"),
    ],
)
def test_what_a_name_means(caller, name, there, meant):
    visible = Visible("template", caller, there)
    assert visible.get(name) == meant
    assert all(visible.get(listed) == entry for listed, entry in visible.by_name().items())


@pytest.mark.parametrize(
    ("caller", "name", "there", "error", "says"),
    [
        (ADA, "x", [BOBS, CYS], Conflict, "Name one of: bob/x, cy/x"),
        (ADA, "x", [ADMINS, thing("eve")], Conflict, "Name one of: eve/x, root/x"),
        (ADA, "x", [BOBS_PRIVATE], NotFound, "There are: none"),
        (ADA, "bob/x", [BOBS_PRIVATE], NotFound, "There are: none"),
        (ADA, "/x", [BUILT_IN], NotFound, "There are: x"),
        (EVE, "x", [BOBS_PRIVATE], NotFound, "Name one of: bob/x"),
    ],
)
def test_a_name_that_means_none_or_several_is_refused(caller, name, there, error, says):
    with pytest.raises(error, match=says):
        Visible("template", caller, there).get(name)


@pytest.mark.parametrize(
    ("caller", "name", "there", "changed"),
    [
        pytest.param(ADA, "x", [BOBS, ADMINS, BUILT_IN], None, id="a user makes their own"),
        pytest.param(ADA, "x", [BOBS, ADAS], ADAS, id="or changes it"),
        pytest.param(EVE, "x", [BOBS], None, id="an admin doesn't overwrite a user's"),
        pytest.param(EVE, "x", [ROOTS_PRIVATE], None, id="nor another admin's private one"),
        pytest.param(EVE, "bob/x", [BOBS], BOBS, id="unless they name it"),
        pytest.param(EVE, "x", [BOBS, ADMINS], ADMINS, id="admins keep one between them"),
        pytest.param(EVE, "x", [BUILT_IN], BUILT_IN, id="and change a built-in one"),
    ],
)
def test_which_one_a_definition_replaces(caller, name, there, changed):
    assert Visible("template", caller, there).to_change(name, None, is_whole=True) == changed


@pytest.mark.parametrize("revision", [None, "read before"])
def test_an_admin_changes_a_users_only_by_its_exact_name(revision):
    with pytest.raises(Forbidden, match="name it in full: bob/x"):
        Visible("template", EVE, [BOBS]).to_change("x", revision, is_whole=bool(revision))


def test_a_user_changes_nothing_of_anothers():
    for name, there in (("bob/x", BOBS), ("x", BOBS), ("x", BUILT_IN)):
        with pytest.raises(Forbidden):
            Visible("template", ADA, [there]).to_change(name, None, is_whole="/" in name)
    with pytest.raises(NotFound):
        Visible("template", ADA, []).to_change("bob/x", None, is_whole=True)


def test_no_colleague_takes_the_kernel_of_another_template():
    there = [BUILT_IN, thing("bob", "X"), thing("a.b", "c"), thing("a", "b.c"), thing("cy", "c"), thing("cy", "b.c")]
    there += [thing("cy", "bob.x"), thing("zoë@lab", "x")]
    names = list(Visible("template", ADA, there).by_name())
    assert len({kernel_of(name) for name in names}) == len(there)
    for name in names:
        assert kernel_of(name).replace(".", "").replace("-", "").replace("_", "").encode().isalnum()
        assert (
            template_of(json.dumps({"metadata": {"kernelspec": {"name": kernel_of(name), "display_name": name}}}))
            == name
        )
