"""The panel of Ada, who is no admin, beside a colleague and an admin."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from jupyter_deque.client.connection import Connection
from tests.jupyter.browser import Window
from tests.jupyter.lab import Lab
from tests.support import wait_for
from tests.support.lab import public_deque
from tests.support.team import team

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("panel-names")]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    flags = ("--shared", "--cpus", "4", "--shared-account", "nobody")
    with public_deque() as deque, team(deque, *flags, apart=False) as crew:
        ada, bob = (deque("token", "create", "--user", name).strip() for name in ("ada", "bob"))
        lab = Lab(folder / "lab")
        lab.variables |= {"DEQUE_URL": crew.url, "DEQUE_TOKEN": ada}
        try:
            lab.start()
            yield SimpleNamespace(admin=deque, ada=Connection(crew.url, ada), bob=Connection(crew.url, bob), lab=lab)
        finally:
            lab.stop()


@pytest.fixture
def window(browser, site, request):
    with Window(browser, site.lab, request.node.name[:40]) as window:
        yield window


def press(within, button):
    within.get_by_role("button", name=button, exact=True).click()


def test_her_own_template_stands_beside_a_colleagues_of_the_same_name(site, window):
    site.bob.request("PUT", "templates/mine", {"spec": {"description": "Bob's"}, "users": []})
    press(manage := window.open_page("Manage"), "New template")
    expect(window.dialog.get_by_label("Users", exact=True)).to_have_value("ada")
    window.fill({"Name": "mine", "Description": "Ada's"})
    window.press("Save")
    expect(window.dialog).to_contain_text("not bob/mine")
    window.press("Ok")
    expect(manage.get_by_role("row", name="bob/mine")).to_contain_text("Everyone")
    assert [t["users"] for t in site.admin.api("GET", "templates") if t["owner"] == "ada"] == [["ada"]]

    def kernels():
        return {
            k["spec"]["display_name"] for k in site.lab.request("GET", "api/kernelspecs").json["kernelspecs"].values()
        }

    wait_for(lambda: kernels() >= {"mine", "bob/mine"}, "both kernels")
    press(window.panel, "Actions for bob/mine")
    window.page.get_by_role("menuitem", name="New notebook").click()
    expect(window.page.get_by_role("tab", name="mine.ipynb")).to_be_visible()
    assert '"template": "bob/mine"' in (site.lab.root / "mine.ipynb").read_text()


@pytest.mark.parametrize(("button", "field", "text"), [("Edit", "Description", "hers"), ("YAML", "YAML", "name: hers")])
def test_a_form_does_not_save_over_a_newer_change(site, window, button, field, text):
    site.ada.request("PUT", "templates/raced", {"spec": {"time_limit": "1h"}})
    press(window.open_page("Manage"), f"{button} raced")
    window.fill({field: text})
    site.admin.api("PUT", "templates/ada%2Fraced", {"spec": {"time_limit": "2h"}})
    window.press("Save")
    expect(window.dialog.get_by_role("alert")).to_contain_text("was changed while you edited it")
    expect(window.dialog.get_by_label(field, exact=True)).to_have_value(text)
    assert site.ada.request("GET", "templates/raced")["spec"] == {"time_limit": "2h"}


def test_an_admins_hold_is_named_and_has_no_release_button(site, window):
    job_id = site.ada.request("POST", "jobs", {"command": "true", "hold": True})["id"]
    window.show_panel()
    window.row(job_id).click()
    release = window.tab(job_id).get_by_role("button", name="Release")
    expect(release).to_be_visible()
    site.admin("hold", job_id)
    expect(window.tab(job_id)).to_contain_text("Only an admin can release it.")
    expect(release).to_have_count(0)


def test_an_admins_panel_changes_and_deletes_a_users_by_its_exact_name(site, browser, tmp_path):
    site.bob.request("PUT", "templates/lent", {"spec": {}, "users": []})
    site.bob.request("PUT", "environments/kit", {"text": "six", "users": []})
    token = site.admin("token", "create", "--user", "eve", "--admin").strip()
    lab = Lab(tmp_path / "lab")
    lab.variables |= {"DEQUE_URL": site.lab.variables["DEQUE_URL"], "DEQUE_TOKEN": token}
    try:
        lab.start()
        with Window(browser, lab, "admin") as window:
            manage = window.open_page("Manage")

            def act(button, fields, verb):
                press(manage, button)
                window.fill(fields)
                window.press(verb)
                expect(window.dialog).to_have_count(0)

            act("Edit lent", {"Description": "first"}, "Save")
            act("YAML lent", {"YAML": "name: second"}, "Save")
            assert site.bob.request("GET", "templates/lent")["spec"] == {"name": "second"}
            act("Delete lent", {"Type bob/lent to confirm": "bob/lent"}, "Delete")
            manage.get_by_role("tab", name="Environments").click()
            act("Edit kit", {"Definition": "attrs"}, "Save")
            act("Delete kit", {"Type bob/kit to confirm": "bob/kit"}, "Delete")
            assert site.bob.request("GET", "environments") == []
    finally:
        lab.stop()
