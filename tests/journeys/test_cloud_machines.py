"""The real start-up script, sshd and agent, behind moto's records, in a network namespace with no route out."""

import asyncio
import json
import os
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import asyncssh
import boto3
import pytest

from jupyter_deque.controller.fleet.provisioners.cloud.dialling import keys_of
from jupyter_deque.controller.fleet.provisioners.cloud.start_up import HOME, OWN
from jupyter_deque.node.cloud import notices
from jupyter_deque.node.cloud.accounts import OWN_IDS
from jupyter_deque.transport.background import in_thread
from tests.rig.clouds import AWS_REGION, moto_server, no_route_out
from tests.rig.rented import Launched, Machine, metadata_service
from tests.support import Deque, wait_for
from tests.support.notebooks import executed, notebook

pytestmark = pytest.mark.slow
BUCKET = "results"
GATE = "until [ -e /tmp/open ]; do sleep 0.1; done"


class Laptop(Deque):
    may_fork = False

    def rent(self, *flags):
        image = boto3.client("ec2", AWS_REGION).describe_images(Owners=["amazon"])["Images"][0]["ImageId"]
        where = "--aws", "--region", AWS_REGION, "--machine-image", image
        self("pool", "add", "cloud", *where, "--instance-type", "t3.medium", "--max-nodes", 1, *flags)

    def machine(self):
        machine = self.stack.enter_context(closing(Machine(Launched(), self.work.parent / "machine.log")))
        machine.switch_on()
        return machine


@pytest.fixture
def laptop(tmp_path):
    with ExitStack() as stack:
        patch = stack.enter_context(no_route_out())
        stack.enter_context(moto_server(patch))
        laptop = stack.enter_context(closing(Laptop(tmp_path)))
        laptop.stack = stack
        yield laptop.serve()


def objects():
    return [one["Key"] for one in boto3.client("s3", AWS_REGION).list_objects_v2(Bucket=BUCKET).get("Contents", [])]


async def said_to(machine, laptop, command):
    keys = keys_of(laptop.home, json.loads(machine.path(f"{OWN}/settings.json").read_text())["name"])
    how = {"known_hosts": ([keys.host.convert_to_public()], [], []), "client_keys": [keys.client], "config": None}
    async with asyncssh.connect(machine.launched.address, username="root", agent_path=None, **how) as ssh:
        with pytest.raises(asyncssh.ChannelOpenError):
            await ssh.open_connection(machine.launched.address, 22)
        return (await ssh.run(command)).stderr


async def logins_with_the_images_key(machine):
    key, admitted = asyncssh.generate_private_key("ssh-ed25519"), []
    line = f'command="true" {key.export_public_key().decode()}'
    machine.run("useradd --create-home --password '*' ubuntu; mkdir /home/ubuntu/.ssh")
    machine.path("/home/ubuntu/.ssh/authorized_keys").write_text(line)
    how = {"known_hosts": None, "client_keys": [key], "config": None, "agent_path": None}
    with suppress(asyncssh.PermissionDenied):
        async with asyncssh.connect(machine.launched.address, username="ubuntu", **how):
            admitted.append("ubuntu")
    return admitted


def test_a_machine_that_is_alone_saves_its_job_to_the_bucket(laptop):
    boto3.client("s3", AWS_REGION).create_bucket(Bucket=BUCKET)
    laptop.rent("--bucket", BUCKET)
    laptop.write("data.txt", "from the laptop")
    laptop.write("job.sh", f"id -un; cat data.txt {OWN}/settings.json; echo waits; {GATE}\n")
    with (laptop.work / "job.sh").open("a") as script:
        script.write("echo weights >$DEQUE_OUTPUT/model; ln -s model $DEQUE_OUTPUT/best; echo new >beside; echo done")
    job = laptop.submit("--pool", "cloud", "job.sh")
    machine = laptop.machine()
    laptop.until_logged(job, "waits")
    assert laptop.log(job).startswith("deque-root-")
    assert f"from the laptopcat: {OWN}/settings.json: Permission denied" in laptop.log(job)
    assert "only installs Deque" in asyncio.run(said_to(machine, laptop, "id"))
    assert asyncio.run(logins_with_the_images_key(machine)) == []

    wait_for(lambda: list(machine.path(HOME).glob("uploads/*-0")), "its upload addresses")
    laptop.kill_controller()
    assert not machine.would_power_off()
    machine.path("/tmp/open").touch()
    wait_for(lambda: list(machine.path(HOME).glob("tasks/*/result.json")), "its end")
    assert not machine.would_power_off()
    wait_for(machine.would_power_off, "the upload")
    assert len(objects()) == 2
    machine.switch_off()
    machine.launched.ec2.terminate_instances(InstanceIds=[machine.launched.id])

    ended = laptop.serve().until(job, "succeeded")
    output = Path(ended["output"])
    assert (output / "model").read_text() == "weights\n"
    assert os.readlink(output / "best") == "model"
    assert (output / "work/beside").read_text() == "new\n"
    assert (laptop.log(job).count("waits"), laptop.log(job).count("done"), len(ended["attempts"])) == (1, 1, 1)
    wait_for(lambda: not objects(), "the bucket to be cleared")


@pytest.mark.extended
def test_without_a_bucket_it_stops_and_hands_over_at_its_next_address(laptop):
    with pytest.raises(AssertionError, match="The bucket takes no upload"):
        laptop.rent("--bucket", "missing")
    laptop.rent()
    cells = "import os, time; print('waits')", "while not os.path.exists('/tmp/open'): time.sleep(0.1)", "6 * 7"
    laptop.write("study.ipynb", notebook(*cells))
    job = laptop.submit("--pool", "cloud", "study.ipynb")
    machine = laptop.machine()
    laptop.until_logged(job, "waits")
    laptop.kill_controller()
    machine.path("/tmp/open").touch()
    wait_for(machine.would_power_off, "its end")
    machine.switch_off()
    machine.launched.ec2.stop_instances(InstanceIds=[machine.launched.id])

    laptop.serve()
    wait_for(lambda: machine.launched.state == "running", "it to be started")
    machine.switch_on()
    ended = laptop.until(job, "succeeded")
    assert executed(ended, "study.ipynb").cells[-1].outputs[0].data["text/plain"] == "42"
    wait_for(lambda: machine.launched.state == "terminated", "its end")


@pytest.mark.extended
def test_a_job_that_runs_in_place_gets_its_result_and_metrics_from_the_bucket(laptop):
    boto3.client("s3", AWS_REGION).create_bucket(Bucket=BUCKET)
    laptop.rent("--bucket", BUCKET)
    shared = Path(laptop.stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))  # the machine sees it
    shared.chmod(0o777)
    report = "python -c 'import jupyter_deque; jupyter_deque.report(loss=0.5)'"
    (shared / "job.sh").write_text(f"echo waits; {GATE}; echo new >beside; {report}; exit 3")
    job = laptop.submit("--pool", "cloud", "--output", shared / "out", "job.sh", cwd=shared)
    machine = laptop.machine()
    laptop.until_logged(job, "waits")
    wait_for(lambda: list(machine.path(HOME).glob("uploads/*-0")), "its upload addresses")
    laptop.kill_controller()
    machine.path("/tmp/open").touch()
    wait_for(machine.would_power_off, "the upload")
    machine.switch_off()
    machine.launched.ec2.terminate_instances(InstanceIds=[machine.launched.id])
    ended = laptop.serve().until(job, "failed")
    assert (ended["reason"], ended["metrics"]) == ("Exited with code 3.", {"loss": 0.5}), laptop.log(job)
    assert (shared / "beside").read_text() == "new\n"
    wait_for(lambda: not laptop.api("GET", "pools/cloud")["nodes"], "the node to be forgotten")


STUBBORN = """
import os, signal, time
def note(number, _):
    print(signal.Signals(number).name, flush=True)
    open(os.environ["DEQUE_OUTPUT"] + "/checkpoint", "w").write("saved")
for number in (signal.SIGUSR1, signal.SIGTERM):
    signal.signal(number, note)
print("trains")
time.sleep(600)
"""


def test_a_spot_notice_is_a_preemption_that_costs_no_retry(laptop):
    metadata = laptop.stack.enter_context(metadata_service(notice_s=4))
    laptop.rent("--spot")
    laptop.write("train.py", STUBBORN)
    job = laptop.submit("--pool", "cloud", "--signal", "USR1@1m", "--time", "1h", "train.py")
    laptop.machine()
    laptop.until_logged(job, "trains")
    metadata.notice.set()
    waiting = wait_for(lambda: (now := laptop.job(job))["state"] == "pending" and now, "it to be back in the queue")
    assert [attempt["outcome"] for attempt in waiting["attempts"]] == ["preempted"]
    assert "AWS took back the spot machine" in waiting["attempts"][0]["reason"]
    assert "trains\nSIGUSR1\nSIGTERM\n" in laptop.log(job)
    assert Path(waiting["output"], "checkpoint").read_text() == "saved"


ACCOUNTS = """
from jupyter_deque.model.probe import Login
from jupyter_deque.node.cloud.accounts import provide
for user, uid, gid in [("ada", 20000, 20000), ("ada", 1, 1), ("bo", 4100, 4200), ("image", 20001, 20001), ("cy", 0, 0)]:
    print(provide(user, Login(uid=uid, gid=gid, home=f"/shared/home/{user}")))
"""


def test_accounts_get_their_ids_and_none_of_the_image_s_rights(tmp_path):
    with no_route_out(), closing(Machine(None, tmp_path / "log")) as machine:
        machine.run("groupadd -g 4200 engine; useradd -u 4100 -G engine image")
        ada, again, bo, image, cy = machine.run(f"/opt/deque/bin/python -c '{ACCOUNTS}'").split()
        assert (ada, again, bo, cy) == ("ada", "ada", "bo", "cy")
        assert machine.run("getent passwd ada") == "ada:x:20000:20000::/shared/home/ada:/bin/bash\n"
        assert machine.run("id -un 4100; id -Gn bo") == "bo\nbo deque-jobs\n"
        assert machine.run(f"id -u {image}; id -Gn {image}") == f"20001\n{image} deque-jobs\n"
        assert int(machine.run("id -u cy")) in OWN_IDS


def test_gcp_s_notice_ends_the_wait_for_it():
    async def heard(metadata):
        waiting = asyncio.create_task(in_thread(lambda: notices.wait_for_notice("gcp")))
        await in_thread(lambda: wait_for(lambda: metadata.is_waited_on, "the question"))
        assert not waiting.done()
        metadata.notice.set()
        return await waiting

    with no_route_out(), metadata_service() as metadata:
        assert asyncio.run(heard(metadata)) == notices.GCP_NOTICE_S
