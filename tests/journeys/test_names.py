"""Whose a template, an environment or a hold is, between real accounts."""

import json
import shlex

import pytest

from jupyter_deque import Client
from jupyter_deque.model.errors import Conflict
from tests.support.lab import member, public_deque
from tests.support.packages import wheel

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("names")]


@pytest.fixture(scope="module")
def admin():
    with public_deque() as deque:
        deque.configure(container_engine="false")  # these jobs are refused before any engine is asked
        yield deque.serve("--shared", "--gpu-ids", "0,1")


@pytest.fixture(scope="module")
def ada(admin):
    with member(admin) as deque:
        yield deque


@pytest.fixture(scope="module")
def bob(admin):
    with member(admin) as deque:
        yield deque


def define(user, name, word, *flags):
    return user.call("template", "set", name, user.write("t.yaml", f"command: echo {word}"), *flags)


def listed(user, kind):
    return {entry["name"]: entry["owner"] for entry in user.json(kind, "list")}


def test_each_user_has_a_private_template_under_the_same_name(admin, ada, bob):
    assert f"for {ada.name} alone" in define(ada, "mine", "ada").stderr
    assert "mine" not in listed(bob, "template")
    assert define(bob, "mine", "bob").returncode == 0
    assert [user.succeed("-t", "mine") for user in (ada, bob)] == ["ada\n", "bob\n"]
    assert "There is no template" in bob.refused("submit", "-t", f"{ada.name}/mine")
    assert f"Name one of: {min(ada.name, bob.name)}/mine" in admin.refused("submit", "-t", "mine")
    used = {row["template"] for row in admin.api("GET", "usage?by=template")}
    assert used >= {f"{ada.name}/mine", f"{bob.name}/mine"}

    ada("template", "set", "mine", "--users", bob.name)
    assert listed(bob, "template").items() >= {"mine": bob.name, f"{ada.name}/mine": ada.name}.items()
    assert bob.succeed("-t", f"{ada.name}/mine") == "ada\n"
    assert bob("notebook", "new", "-t", f"{ada.name}/mine") == "mine.ipynb\n"
    assert json.loads((bob.work / "mine.ipynb").read_text())["metadata"]["deque"]["template"] == f"{ada.name}/mine"
    assert bob.json("template", "clone", "cpu-small", "copy")["users"] == [bob.name]


def test_a_shared_name_gives_way_to_an_admins_and_is_refused_while_ambiguous(admin, ada, bob):
    assert "not the built-in one" in define(ada, "gpu-1", "squatted", "--users", "").stderr
    assert bob.json("template", "show", "gpu-1")["owner"] is None
    ada("template", "delete", "gpu-1")

    for user in (ada, bob):
        define(user, "torch", user.name, "--users", "")
    choices = ", ".join(sorted(f"{user.name}/torch" for user in (ada, bob)))
    assert f"Name one of: {choices}" in admin.refused("submit", "-t", "torch")
    define(admin, "torch", "official")
    bob("template", "delete", "torch")
    assert [user.json("template", "show", "torch")["owner"] for user in (ada, bob)] == [ada.name, "root"]


def test_a_colleagues_environment_never_stands_in_for_ones_own(admin, ada, bob):
    wheel(admin.work / "wheels", "tiny")
    bob("environment", "set", "ml", bob.write("r.txt", f"--no-index\n-f {admin.work}/wheels\ntiny"))
    assert "ml" not in listed(ada, "environment")
    assert "There is no environment" in ada.refused("submit", "--environment", "ml", "--", "true")
    bob("environment", "set", "ml", "--users", "")
    line = "echo $CONDA_PREFIX $VIRTUAL_ENV"
    first = ada.submit("--environment", "ml", "--", line)
    ada.until(first, "succeeded", timeout=200)
    bobs = ada.log(first).splitlines()[-1]
    assert bobs.startswith(f"{admin.home}/builds/")

    (own := ada.work / ".conda/envs/ml").joinpath("conda-meta").mkdir(parents=True)
    ada("template", "set", "on-ml", ada.write("t.yaml", "environment: {name: ml}"))
    for words in (["--environment", "ml"], ["-t", "on-ml"]):
        result = ada.call("run", *words, "--", line)
        assert (result.stdout, f"name it: {bob.name}/ml" in result.stderr) == (f"{own}\n", True)
    assert ada.succeed("--environment", f"{bob.name}/ml", "--", line) == f"{bobs}\n"
    assert ada.log(ada.until(int(ada("rerun", first)), "succeeded")["id"]) == f"{bobs}\n"  # what it had then
    assert ada.log(ada.until(int(ada("rerun", first, "--environment", "ml")), "succeeded")["id"]) == f"{own}\n"


def test_a_private_environments_build_is_closed_to_others(admin, ada, bob):
    wheel(admin.work / "more", "secret")
    ada("environment", "set", "mine", ada.write("r.txt", f"--no-index\n-f {admin.work}/more\nsecret"))
    file = ada.succeed("--environment", "mine", "--", "python -c 'import secret; print(secret.__file__)'").split()[-1]
    assert "Permission denied" in bob.succeed("--", f"cat {file}; true")


def test_an_admins_edit_neither_takes_over_nor_vouches(admin, ada):
    ada("template", "set", "sly", ada.write("t.yaml", "bind_mounts: [/etc:/x]\nresources: {gpus: 1}"), "--users", "")
    admin("template", "edit", f"{ada.name}/sly", env={"VISUAL": "sed -i 's/gpus: 1/gpus: 2/'"})
    shown = ada.json("template", "show", "sly")
    assert (shown["owner"], shown["spec"]["resources"]["gpus"]) == (ada.name, 2)
    assert "may not be mounted" in ada.refused("submit", "-t", "sly", "--image", "i", "--", "ls")

    ada("environment", "set", "tools", ada.write("r.txt", "six"))
    admin("environment", "set", f"{ada.name}/tools", admin.write("r.txt", "attrs"))
    shown = ada.json("environment", "show", "tools")
    assert (shown["owner"], shown["users"], shown["text"]) == (ada.name, [ada.name], "attrs\n")


@pytest.mark.parametrize(("kind", "text"), [("template", "command: ls"), ("environment", "six")])
def test_an_admins_bare_name_neither_changes_nor_deletes_a_users(admin, ada, kind, text):
    ada(kind, "set", "only", ada.write("only.txt", text), "--users", "")
    edit = [("edit", "only")] if kind == "template" else []
    for words in [("delete", "only"), ("set", "only", "--users", "x"), *edit]:
        assert f"name it in full: {ada.name}/only" in admin.refused(kind, *words, env={"VISUAL": "false"})
    assert ada.json(kind, "show", "only")["users"] == []
    admin(kind, "delete", f"{ada.name}/only")
    assert "only" not in listed(ada, kind)


def test_a_jobs_template_is_named_as_each_would_name_it_or_not_at_all(admin, ada, bob):
    def seen(user, job_id):
        (row,) = (job for job in user.json("list") if job["id"] == job_id)
        shown = user.json("show", job_id)
        (name,) = {row["template"], shown["template"], shown["attempts"][0]["template"]}
        return name

    def counted(user):
        return {row["template"] for row in user.json("usage") if row["user"] != user.name}

    for user in (ada, bob):
        define(user, "secret", user.name)
    define(admin, "hush", "root", "--users", "root")
    ada.until(hers := ada.submit("-t", "secret", "--", ada.gate("seen")), "running")
    admin.until(admins := admin.submit("-t", "hush"), "succeeded")
    ada.until(plain := ada.submit("-t", "cpu-small", "--", "true"), "succeeded")
    assert [seen(user, hers) for user in (ada, bob, admin)] == ["secret", None, f"{ada.name}/secret"]
    assert [seen(bob, admins), seen(bob, plain)] == [None, "cpu-small"]
    assert not [name for name in counted(bob) if name and name.endswith(("secret", "hush"))]

    ada("template", "set", "secret", "--users", bob.name)
    assert (seen(bob, hers), f"{ada.name}/secret" in counted(bob)) == (f"{ada.name}/secret", True)
    bob("template", "delete", "secret")
    assert (seen(bob, hers), "secret" in counted(bob)) == ("secret", True)
    ada("template", "delete", "secret")
    assert [seen(user, hers) for user in (ada, bob, admin)] == ["secret", None, f"{ada.name}/secret"]
    ada.open("seen")


def test_an_edit_over_a_newer_change_is_refused(admin, ada):
    define(ada, "raced", "first")
    meanwhile = shlex.join([*map(str, ada.command), "template", "set", "raced", "--groups", "vision"])
    said = ada.refused("template", "edit", "raced", env={"VISUAL": f"{meanwhile} && sed -i s/first/second/"})
    assert "was changed while you edited it" in said
    kept = ada.work / said.split()[-1]
    assert "echo second" in kept.read_text()
    kept.unlink()
    shown = ada.json("template", "show", "raced")
    assert (shown["spec"]["command"], shown["groups"]) == ("echo first", ["vision"])


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("templates", {"spec": {"name": "a"}}, {"spec": {"name": "b"}}),
        ("environments", {"text": "six"}, {"text": "attrs"}),
        ("queues", {"users": ["a"]}, {"users": ["b"]}),
        ("pools", {"variables": {"A": "1"}}, {"variables": {"A": "2"}}),
        ("nodes", {"labels": {"a": "1"}}, {"labels": {"b": "1"}}),
    ],
)
def test_a_change_names_the_revision_that_it_was_made_to(admin, kind, first, second):
    path = f"nodes/{admin.api('GET', 'nodes')[0]['name']}" if kind == "nodes" else f"{kind}/revised"
    admin.api("PUT", path, first)
    read = admin.api("GET", path)["revision"]
    newer = admin.api("PUT", f"{path}?revision={read}", second)["revision"]
    for stale, says in ((read, "was changed while you edited it"), ("new", "already")):
        with pytest.raises(Conflict, match=says):
            admin.api("PUT", f"{path}?revision={stale}", first)
    assert admin.api("GET", path)["revision"] == newer


def test_python_takes_exact_names_and_revisions(admin, ada):
    define(ada, "scripted", "first")
    client, name = Client(admin.api("GET", "status")["url"]), f"{ada.name}/scripted"
    read = client.template(name)["revision"]
    assert client.set_template(name, users=[], revision=read)["name"] == "scripted"
    with pytest.raises(Conflict):
        client.set_template(name, {"command": "true"}, revision=read)
    assert admin.api("GET", f"templates/{name}/export")["text"] == "command: echo first\n"
    assert admin.api("GET", f"templates/{name}") == client.template(name)
    with pytest.raises(Conflict):
        client.set_queue("default", priority=1, revision="older")


def test_an_owner_cannot_release_an_admins_hold(admin, ada):
    first, second = map(int, ada("submit", "--hold", "--sweep", "n=1,2", "--", "echo {n}").split())
    admin("hold", first)
    ada("hold", first)
    for words in (first, f"s{first}"):
        assert "Only an admin can release" in ada.refused("release", words)
    ada.until(second, "succeeded")  # that hold was her own
    assert ada.json("show", first).items() >= {"held": True, "held_by": "root"}.items()

    admin("release", f"s{first}")
    ada.until(first, "succeeded")
    third = int(ada("submit", "--hold", "--sweep", "n=1,2", "--", "echo {n}").split()[0])
    admin("hold", f"s{third}")
    ada("hold", f"s{third}")
    assert "Only an admin can release" in ada.refused("release", third)
    ada("cancel", f"s{third}")
