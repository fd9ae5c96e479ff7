"""The Cluster and Manage tabs, against a controller that is reached over TLS, and real agents."""

import os
import re
import signal
import socket
from types import SimpleNamespace

import pytest
import yaml
from playwright.sync_api import expect

from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import DequeError
from tests.jupyter.browser import Window, choose, press
from tests.jupyter.lab import Lab, bare_path
from tests.rig.accounts import account
from tests.rig.sshd import sshd
from tests.support import Deque, wait_for
from tests.support.nvml import Hardware, card
from tests.support.team import team

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("panel-cluster")]

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    """Ada is an admin. On the controller's host, something outside Deque uses one of two GPUs."""
    folder = tmp_path_factory.mktemp("office")
    hardware, deque = Hardware(folder), Deque(folder, PATH=bare_path(folder / "bin"))
    hardware.set(card("GPU-a", pid=os.getpid(), use=80), card("GPU-b"))
    hardware.attach(deque).configure(
        gpu_lock_folder=str(folder), reserve_after="0s", check_every="2s", idle_gpus_after="1s"
    )
    with team(deque, "--tls", "--name", "head", "--cpus", "8", apart=False) as agents:
        for name in ("gpu1", "gpu2"):
            flags = ("--gpu-ids", "0,1,2,3", "--cpus", "8", "--pool", "lab")
            agents.agent(name, *flags, start=False, LD_LIBRARY_PATH="").launch()
        token = deque("token", "create", "--user", "ada", "--admin").strip()
        lab = Lab(folder / "lab")
        lab.variables |= {"DEQUE_URL": agents.url, "DEQUE_TOKEN": token}
        try:
            lab.start()
            for agent in agents.agents.values():
                agent.until("online")
            yield SimpleNamespace(deque=deque, team=agents, lab=lab)
        finally:
            lab.stop()


@pytest.fixture(scope="module")
def shared_window(browser, office):
    with Window(browser, office.lab, "cluster") as window:
        yield window


@pytest.fixture
def window(shared_window, office):
    with shared_window.borrowed():
        yield shared_window
    active = [job["id"] for job in office.deque.api("GET", "jobs") if not job["ended_at"]]
    for job in active:
        office.deque.api("POST", f"jobs/{job}/cancel")
    for job in active:
        office.deque.until(job)


@pytest.fixture
def crowd(office):
    """gpu2 is drained. One job has two of gpu1's GPUs, and the other two are reserved for a job that needs four."""
    deque = office.deque
    deque("node", "drain", "gpu2")
    running = deque.submit("--name", MARKUP, "--pool", "lab", "--gpus", 2, "--time", "2h", "--", "sleep 999")
    deque.until(running, "running")
    big = deque.submit("--name", "big", "--gpus", 4, "--time", "1h", "--", "true")
    yield SimpleNamespace(running=running, big=big, user=deque.job(running)["user"])
    deque("node", "resume", "gpu2")


WATCH_FOCUS = """dialog => {
  const seen = {};
  new MutationObserver(() => {
    seen.focused ??= dialog.querySelector('[aria-invalid=true]')?.matches(':focus');
  }).observe(dialog, {subtree: true, attributeFilter: ['aria-invalid']});
  return seen;
}"""


def test_the_cluster_shows_each_gpu_and_its_state(window, crowd):
    cluster = window.open_page("Cluster")
    expect(cluster.get_by_role("list", name="GPUs by state").get_by_role("listitem")).to_have_text(
        ["Free 1", "In use 2", "Reserved 2", "Used outside 1", "Drained 4"]
    )
    expect(cluster.get_by_role("img", name=f"GPU 0, Used outside, {crowd.user}")).to_be_visible()
    expect(cluster.get_by_role("button", name=f"Reserved, {crowd.user}, job {crowd.big}, from")).to_have_count(2)
    window.audit(cluster)
    cluster.get_by_label("Filter nodes").fill("a100")
    expect(cluster.get_by_role("group")).to_have_text([re.compile("^head")])


@pytest.mark.usefixtures("crowd")
def test_the_timeline_is_an_arrow_key_away_and_shows_what_runs_and_waits(window):
    cluster = window.open_page("Cluster")
    cluster.get_by_role("tab", name="GPUs").press("ArrowRight")
    expect(cluster.get_by_role("tabpanel").get_by_role("button")).to_contain_text([MARKUP, "Starts by"])
    window.audit(cluster)
    window.page.keyboard.press("Home")
    expect(cluster.get_by_role("list", name="GPUs by state")).to_be_visible()


def test_a_nodes_page_shows_its_jobs_and_checks_it(window, crowd):
    press(window.open_page("Cluster"), "gpu1")
    node = window.region("Node gpu1")
    expect(node.get_by_role("button", name=f"In use, {crowd.user}, job {crowd.running}, until")).to_have_count(2)
    expect(node).to_contain_text(f"Added by{crowd.user}")
    expect(node).to_contain_text(re.compile("Enforced(Memory, by watching processes|A cgroup for each job)"))
    expect(node.get_by_role("img", name="Memory: at most")).to_be_visible()
    press(node, "Check now gpu1")
    expect(node.get_by_role("table", name="Checks")).to_contain_text("Healthy")
    window.audit(node)


def test_a_nodes_gpus_are_tested_from_its_page(window):
    press(window.open_page("Cluster"), "head")
    node = window.region("Node head")
    press(node, "Test GPUs head")
    expect(node).to_contain_text("GPU-a (NVIDIA A100-SXM4-40GB): Not tested.")  # only a whole report says so


def test_a_pools_page_comes_back_after_a_reload(window):
    press(window.open_page("Cluster"), "gpu1")
    press(window.region("Node gpu1"), "lab")
    wait_for(lambda: "deque-pages:jp-deque-pool-lab" in window.saved(), "JupyterLab to save its layout")
    window.reload()
    expect(window.region("Pool lab").get_by_role("group")).to_contain_text(["Free", "Free"])


def test_the_pages_follow_a_node_that_goes_silent_and_comes_back(office, window, crowd):
    gpu1 = office.team.agents["gpu1"]
    press(window.open_page("Cluster"), "gpu1")
    node, pool = window.region("Node gpu1"), window.region("Pool lab")
    gpu1.kill()
    try:
        expect(node.get_by_role("table", name="Checks")).to_contain_text("Unreachable")
        expect(node.get_by_label(re.compile(r"^GPU \d, Offline"))).to_have_count(4)
        expect(window.panel).to_contain_text("Its node, gpu1, is not answering")
        press(node, "lab")
        expect(pool.get_by_role("group")).to_contain_text(["Offline", "Drained"])
        window.audit(pool)
    finally:
        gpu1.start()
    office.deque("cancel", crowd.running)
    expect(window.row(crowd.big, "Succeeded")).to_be_visible()
    expect(pool.get_by_role("group")).to_contain_text(["Free", "Drained"])


def test_usage_is_shown_by_user_and_over_time(office, window):
    job = office.deque.until(office.deque.submit("--gpus", 1, "--pool", "lab", "--", "true"))
    choose(cluster := window.open_page("Cluster"), "Usage")
    expect(cluster.get_by_role("table", name="Usage by user")).to_contain_text(job["user"])
    expect(cluster.get_by_role("img", name="GPUs held, on average")).to_be_visible()
    window.audit(cluster)


def test_storage_shows_the_largest_first_and_deletes_a_job(office, window):
    deque = office.deque
    small, large = (
        deque.submit("--name", MARKUP, "--", f"head -c {n}M /dev/urandom >$DEQUE_OUTPUT/f") for n in (20, 30)
    )
    deque("wait", small, large)
    choose(cluster := window.open_page("Cluster"), "Storage")
    rows = cluster.get_by_role("table", name="What takes the disk").get_by_role("row")
    expect(rows).to_contain_text([f"Job {large}, {MARKUP}", f"Job {small}, "])
    window.audit(cluster)
    press(cluster, f"Delete job {large}")
    window.fill({f"Type {large} to confirm": str(large)})
    window.press("Delete")
    expect(rows.nth(1)).to_contain_text(f"Job {small}, ")
    press(cluster, "Delete…")
    expect(window.page.get_by_role("dialog")).to_contain_text("No job of yours to delete ended that long ago.")
    window.accept("Close")


def test_a_gang_shows_its_ranks(office, window):
    gang = office.deque.submit("--nodes", 2, "--gpus", 2, "--pool", "lab", "--", "echo from $DEQUE_RANK; sleep 999")
    window.show_panel()
    window.row(gang, "Running").click()
    tab = window.tab(gang)
    expect(window.panel).to_contain_text("4 GPUs on 2 nodes")
    expect(tab.get_by_role("table", name="Attempts")).to_contain_text(re.compile(r"Rank 0: gpu\dRank 1: gpu\d"))
    expect(tab.get_by_role("log")).to_contain_text("from 0")
    tab.get_by_label("Rank").select_option("1")
    expect(tab.get_by_role("log")).to_have_text("from 1")
    window.audit(tab)
    window.audit(window.panel)


def test_an_unused_gpu_is_pointed_out(office, window):
    idle = office.deque.submit("--gpus", 1, "--pool", "default", "--", "sleep 999")
    window.show_panel()
    expect(window.panel).to_contain_text(re.compile("1 GPU, 0% busyIts GPU has been unused for"))
    window.audit(window.panel)
    window.row(idle).click()
    expect(window.tab(idle)).to_contain_text("Its GPU has been unused for")


def test_a_template_is_made_and_edited_by_its_form_and_its_yaml(office, window):
    api, manage = office.deque.api, window.open_page("Manage")
    press(manage, "New template")
    window.fill({"Name": "gpu-1", "Description": MARKUP, "GPUs": "1", "Memory": "16", "Users": "ada"})
    first_mistake = window.dialog.evaluate_handle(WATCH_FOCUS)
    window.press("Save")
    window.expect_mistake("Name", "is taken")
    assert first_mistake.json_value() == {"focused": True}  # any later, and it would take the keys from another field
    window.fill({"Name": "tune"})
    window.press("Save")
    window.expect_mistake("Memory", "GiB")
    window.audit(window.dialog)
    window.fill({"Memory": "1GiB", "Users": ""})
    window.accept()
    expect(manage.get_by_role("row", name="tune")).to_contain_text(MARKUP)
    press(manage, "YAML tune")
    window.fill({"YAML": window.dialog.get_by_label("YAML").input_value() + "environment: {variables: {A: b}}"})
    window.accept()
    press(manage, "Edit tune")
    window.fill({"Memory": "", "Description": ""})
    window.accept()
    assert api("GET", "templates/tune")["spec"]["resources"] == {"gpus": 1}
    assert "A: b" in api("GET", "templates/tune/export")["text"]
    window.audit(manage)


def test_a_templates_variables_are_edited_and_exported_and_a_missing_queue_is_pointed_out(office, window):
    office.deque.api("PUT", "templates/keys", {"text": "environment: {variables: {KEPT: a, DROPPED: b}}"})
    press(manage := window.open_page("Manage"), "Edit keys")
    window.dialog.get_by_text("More", exact=True).click()
    expect(window.dialog.get_by_label("Variables")).to_have_value(re.compile(r"KEPT=\*\*\*"))
    window.fill({"Variables": "KEPT=***\nNEW=c", "Queue": "absent"})
    window.press("Save")
    expect(window.dialog).to_contain_text('There is no queue "absent"')
    window.accept("Ok")
    with window.page.expect_download() as download:
        press(manage, "Export keys")
    assert yaml.safe_load(download.value.path().read_text())["environment"] == {"variables": {"KEPT": "a", "NEW": "c"}}
    office.deque.api("DELETE", "templates/keys")


def test_a_built_in_template_is_reset_and_restored(office, window):
    api, manage = office.deque.api, window.open_page("Manage")
    before = api("GET", "templates/cpu-small")["spec"]
    api("PUT", "templates/cpu-small", {"text": "description: Changed"})
    press(manage, "Reset cpu-small")
    window.fill({"Type cpu-small to confirm": "cpu-small"})
    window.accept("Reset")
    expect(manage.get_by_role("button", name="Reset cpu-small")).to_have_count(0)
    assert api("GET", "templates/cpu-small")["spec"] == before
    api("DELETE", "templates/cpu-small")
    press(manage, "Restore a built-in one")
    window.accept("Restore")
    expect(manage.get_by_role("row", name="cpu-small")).to_contain_text(before["description"])


def test_an_environment_is_made_and_deleted(window):
    choose(manage := window.open_page("Manage"), "Environments")
    press(manage, "New environment")
    window.fill({"Name": "tools", "Definition": "six\n"})
    window.audit(window.dialog)
    window.accept()
    expect(manage.get_by_role("row", name="tools")).to_be_visible()
    window.audit(manage)
    press(manage, "Delete tools")
    window.press("Delete")
    window.expect_mistake("Type tools to confirm", 'This is not "tools"')
    window.audit(window.dialog)
    window.fill({"Type tools to confirm": "tools"})
    window.page.keyboard.press("Enter")
    expect(manage).to_contain_text("There are no environments yet")


def test_a_queue_is_made_and_hands_its_jobs_on_when_deleted(office, window):
    choose(manage := window.open_page("Manage"), "Queues")
    press(manage, "New queue")
    window.fill({"Name": "night", "Priority": "high", "Groups": "root"})
    window.dialog.get_by_label("Policy").select_option("fair")
    window.dialog.get_by_label("Preemptible").check()
    window.press("Save")
    window.expect_mistake("Priority", "whole number")
    window.audit(window.dialog)
    window.fill({"Priority": "-5"})
    window.accept()
    expect(manage.get_by_role("row", name="night")).to_contain_text("Priority -5 · preemptible · fair sharegroup root")
    window.audit(manage)
    waiting = office.deque.submit("--queue", "night", "--gpus", 2, "--pool", "default", "--", "true")
    press(manage, "Delete night")
    window.fill({"Type night to confirm": "night"})
    window.press("Delete")
    window.expect_mistake("Move its jobs to", "Move its jobs to")
    window.dialog.get_by_label("Move its jobs to").select_option("spare")
    window.accept("Delete")
    assert office.deque.api("POST", f"jobs/{waiting}/cancel")["queue"] == "spare"


def test_a_spark_cluster_is_added_checked_and_deleted(window):
    choose(manage := window.open_page("Manage"), "Spark")
    press(manage, "New Spark cluster")
    window.fill({"Name": "big", "Master": "host:7077"})
    window.press("Save")
    window.expect_mistake("Master", "spark://host:7077")
    with socket.create_server(("127.0.0.1", 0)) as master:
        window.fill({"Master": f"spark://127.0.0.1:{master.getsockname()[1]}"})
        window.accept()
        expect(manage.get_by_role("row", name="big")).to_contain_text("Healthy")
    press(manage, "Check big")
    expect(manage.get_by_role("row", name="big")).to_contain_text("No connection")
    window.audit(manage)
    press(manage, "Delete big")
    window.fill({"Type big to confirm": "big"})
    window.accept("Delete")
    expect(manage.get_by_role("row", name="big")).to_have_count(0)


def test_an_elastic_pool_is_made_shown_again_and_deleted(window):
    choose(manage := window.open_page("Manage"), "Pools")
    press(manage, "New pool")
    expect(window.dialog.get_by_label("Name", exact=True)).to_be_focused()
    for part in ("For each job", "Growing and shrinking"):
        window.dialog.get_by_text(part).press("Enter")
    window.fill({"Name": "cloud", "Variables": "KEY=secret", "Most nodes": "2", "Add command": "true"})
    window.press("Save")
    window.expect_mistake("Remove command", "also needs “Remove command” and “Shapes”")
    window.audit(window.dialog)
    window.fill({"Remove command": "true", "Shapes": "gpus=1,cpus=4,memory=8GiB,label.spot=yes"})
    window.accept()
    expect(manage.get_by_role("row", name="cloud")).to_contain_text("Elastic, 0 to 2 nodes")
    window.audit(manage)
    press(manage, "Edit cloud")
    expect(window.dialog.get_by_label("Variables")).to_have_value("KEY=***")
    expect(window.dialog.get_by_label("Shapes")).to_have_value("gpus=1,cpus=4,memory=8GiB,label.spot=yes")
    window.press("Cancel")
    press(manage, "Delete cloud")
    window.fill({"Type cloud to confirm": "cloud"})
    window.accept("Delete")
    expect(manage.get_by_role("row", name="cloud")).to_have_count(0)


def test_the_form_of_a_slurm_pool_puts_each_refusal_by_its_field(window):
    choose(manage := window.open_page("Manage"), "Pools")
    press(manage, "New Slurm pool")
    expect(window.dialog.get_by_label("Name", exact=True)).to_be_focused()
    window.fill({"Name": "uni", "Most nodes": "2", "Pilot time": "4h", "Options for sbatch": "-p\ngpu\n--time=5"})
    window.press("Save")
    window.expect_mistake("Options for sbatch", "Use “Pilot time”")
    window.audit(window.dialog)
    window.fill({"Options for sbatch": "--partition=gpu"})
    window.press("Save")
    window.expect_mistake("Shapes", "needs both “Shapes” and “Most nodes”")
    window.press("Cancel")


def test_the_form_of_a_cloud_pool_puts_each_refusal_by_its_field(window):
    choose(manage := window.open_page("Manage"), "Pools")
    press(manage, "New cloud pool")
    window.fill({"Name": "rented", "Region": "us-east-1", "Instance types": "g6.xlarge"})
    window.press("Save")
    window.expect_mistake("Most nodes", "needs a cap on its machines")
    window.fill({"Most nodes": "2", "Project": "lab"})
    window.press("Save")
    window.expect_mistake("Project", "Clear “Project”")
    window.audit(window.dialog)
    window.press("Cancel")


def test_a_node_joins_by_the_line_is_changed_and_is_removed(office, window):
    manage = window.open_page("Manage")
    choose(manage, "Nodes")
    press(manage, "Join line")
    window.fill({"Node name": "gpu3"})
    window.press("Create")
    line = window.dialog.locator("code").inner_text()
    window.audit(window.dialog)
    window.accept("Close")
    assert line.startswith("sudo deque setup agent ")
    env = {"DEQUE_HOME": str(office.team.private / "gpu3"), "LD_LIBRARY_PATH": ""}
    agent = office.deque.start(*line.split()[3:], "--gpu-ids", "0,1", env=env)
    row = manage.get_by_role("row", name="gpu3")
    expect(row).to_contain_text("2 × pretend GPU")  # noqa: RUF001
    assert office.deque.api("GET", "nodes/gpu3")["added_by"] == "ada"

    press(row, "Edit gpu3")
    window.dialog.get_by_text("Hardware").click()
    window.fill({"Pool": "spot", "Labels": "disk = ssd", "GPUs to offer": "1", "GPU model": "L4"})
    window.dialog.get_by_label("GPU fence").select_option("off")
    window.audit(window.dialog)
    window.accept()
    expect(row).to_contain_text(re.compile("spot1 . L4"))
    assert office.deque.api("GET", "nodes/gpu3")["labels"] == {"disk": "ssd"}
    assert office.deque.api("GET", "nodes/gpu3")["settings"]["fence"] == "off"
    press(row, "Drain gpu3")
    expect(row).to_contain_text("Drained")
    window.audit(manage)
    press(row, "Resume gpu3")
    office.deque.until(office.deque.submit("--pool", "spot", "--", "sleep 999"), "running")
    agent.send_signal(signal.SIGSTOP)  # a node that is offline may still run its jobs
    expect(row).to_contain_text("Offline")
    press(row, "Remove gpu3")
    window.fill({"Type gpu3 to confirm": "gpu3"})
    window.press("Remove")
    window.expect_mistake("Force", "or tick “Force” to lose the job.")
    window.dialog.get_by_label("Force").check()
    window.accept("Remove")
    expect(row).to_have_count(0)
    agent.send_signal(signal.SIGCONT)
    wait_for(lambda: agent.poll() is not None, "the agent to exit")


def test_ssh_sends_the_password_only_to_a_confirmed_host_and_keeps_it_nowhere(office, window, tmp_path):
    with account() as user, sshd(tmp_path) as server:
        password = server.allow_password(user.pw_name)
        choose(manage := window.open_page("Manage"), "Nodes")
        press(manage, "Add over SSH")
        window.fill({"Account and host": f"{user.pw_name}@127.0.0.1", "Port": "ssh", "Password": "wrong"})
        window.press("Add")
        window.expect_mistake("Port", "whole number")
        window.fill({"Port": str(server.port)})
        window.press("Add")
        window.expect_mistake(confirmation := f"{server.fingerprint} is this host's key", "nothing was sent")
        assert "password" not in server.log.read_text().lower()
        window.audit(window.dialog)
        window.dialog.get_by_label(confirmation).check()
        window.press("Add")
        expect(window.dialog.get_by_role("alert")).to_contain_text("refused the password")

        # A whole installation takes a minute, and the command's own test has one.
        window.dialog.get_by_text("More", exact=True).click()
        window.fill({"Password": password, "Python": "/no/python"})
        window.press("Add")
        expect(window.dialog.get_by_role("alert")).to_contain_text(re.compile("Could not install.*/no/python"))
        assert password not in office.lab.log.read_text()
        assert password not in window.page.evaluate("JSON.stringify(localStorage)")
        window.accept("Cancel")


def test_a_token_is_shown_once_and_works_until_it_is_revoked(office, window):
    choose(manage := window.open_page("Manage"), "Tokens")
    press(manage, "New token")
    window.fill({"User": "cy", "Note": "laptop"})
    window.audit(window.dialog)
    window.press("Create")
    token = window.dialog.locator("code").inner_text()
    window.accept("Close")
    expect(manage.get_by_role("row", name="laptop")).to_contain_text("cy")
    window.audit(manage)
    assert token not in window.page.content()

    (own,) = Connection(office.team.url, token).request("GET", "tokens")
    assert own["user"] == "cy"
    press(manage, f"Revoke {own['id']}")
    window.fill({f"Type {own['id']} to confirm": own["id"]})
    window.accept("Revoke")
    with pytest.raises(DequeError, match="was revoked"):
        Connection(office.team.url, token).request("GET", "tokens")


def test_a_secret_is_stored_replaced_and_deleted_and_never_shown(office, window):
    choose(manage := window.open_page("Manage"), "Secrets")
    for button, fields in (("New secret", {"Name": "HF", "Value": "first"}), ("New value HF", {"Value": "hunter-2"})):
        press(manage, button)
        window.fill(fields)
        window.accept("Save")
    window.audit(manage)
    assert "hunter-2" not in window.page.content()
    press(manage, "New secret")
    window.fill({"Name": "HF", "Value": "third"})
    window.press("Save")
    window.expect_mistake("Name", "is taken")
    window.press("Cancel")
    press(manage, "Delete HF")
    window.fill({"Type HF to confirm": "HF"})
    window.accept("Delete")
    expect(manage).to_contain_text("There are no secrets yet.")
    expect(window.page.get_by_role("tabpanel", name="Manage")).to_be_focused()


def test_an_admin_changes_and_deletes_a_users_by_its_exact_name(office, window):
    bob = Connection(office.team.url, office.deque("token", "create", "--user", "bob").strip())
    bob.request("PUT", "templates/lent", {"spec": {}, "users": []})
    bob.request("PUT", "environments/kit", {"text": "six", "users": []})
    manage = window.open_page("Manage")

    def act(button, fields, verb):
        press(manage, button)
        window.fill(fields)
        window.accept(verb)

    act("Edit lent", {"Description": "first"}, "Save")
    act("YAML lent", {"YAML": "name: second"}, "Save")
    assert bob.request("GET", "templates/lent")["spec"] == {"name": "second"}
    act("Delete lent", {"Type bob/lent to confirm": "bob/lent"}, "Delete")
    choose(manage, "Environments")
    act("Edit kit", {"Definition": "attrs"}, "Save")
    act("Delete kit", {"Type bob/kit to confirm": "bob/kit"}, "Delete")
    assert bob.request("GET", "environments") == []


def test_hundreds_of_nodes_are_drawn_in_part_and_found_by_the_filter(office, throwaway_window):
    window = throwaway_window

    def multiplied(key):
        def answer(route):
            ours = [item for item in route.fetch().json() if item[key] == "gpu1"]
            route.fulfill(json=[item | {key: f"n{number:03}"} for number in range(800) for item in ours])

        return answer

    window.page.route(re.compile(r"/deque/api/v1/nodes(\?|$)"), multiplied("name"))
    window.page.route(re.compile(r"/deque/api/v1/gpus(\?|$)"), multiplied("node"))
    window.load()
    cluster = window.open_page("Cluster")
    press(cluster, "Show more (750 left)")
    expect(cluster.get_by_role("group")).to_have_count(100)
    cluster.get_by_label("Filter nodes").fill("n799")
    expect(cluster.get_by_role("group").get_by_role("listitem")).to_have_count(4)
    window.page.unroute_all(behavior="ignoreErrors")
