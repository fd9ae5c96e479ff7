"""Machines behind moto's records, for use within `no_route_out`: only there do its addresses mean anything."""

import base64
import hashlib
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import boto3
import psutil

from jupyter_deque.controller.fleet.provisioners.cloud.start_up import HOME, OWN, PREFIX
from jupyter_deque.formats.installer import installer
from jupyter_deque.node.cloud.notices import METADATA
from tests.rig.clouds import AWS_REGION
from tests.support import alive, need, wait_for


def claim(address):
    """Makes it one of this namespace's own."""
    devices = json.loads(subprocess.check_output([need("ip"), "-json", "link"]))
    assert not [one for one in devices if one["ifname"] != "lo" and "UP" in one["flags"]], "it needs `no_route_out`"
    subprocess.run([need("ip"), "address", "replace", f"{address}/32", "dev", "lo"], check=True)


class _Metadata(BaseHTTPRequestHandler):
    """IMDSv2's spot notice, and GCP's."""

    def _answer(self, status, text=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(text.encode())

    def do_PUT(self):
        is_right = self.path == "/latest/api/token" and self.headers["X-aws-ec2-metadata-token-ttl-seconds"]
        self._answer(200 if is_right else 400, "session")

    def do_GET(self):
        notice = self.server.notice
        if self.path.startswith("/computeMetadata/v1/instance/preempted") and self.headers["Metadata-Flavor"]:
            self.server.is_waited_on |= "wait_for_change=true" in self.path
            notice.wait(5 if "wait_for_change=true" in self.path else 0)
            self._answer(200, "TRUE" if notice.is_set() else "FALSE")
        elif self.headers["X-aws-ec2-metadata-token"] != "session":
            self._answer(401)
        elif self.path == "/latest/meta-data/spot/instance-action" and notice.is_set():
            at = datetime.fromtimestamp(time.time() + self.server.notice_s, UTC)
            self._answer(200, json.dumps({"action": "terminate", "time": f"{at:%Y-%m-%dT%H:%M:%SZ}"}))
        else:
            self._answer(404)

    def log_message(self, *_):
        pass


@contextmanager
def metadata_service(notice_s=120):
    """Set its `notice` to take the machine back."""
    claim(METADATA)
    with ThreadingHTTPServer((METADATA, 80), _Metadata) as server:
        server.notice, server.notice_s, server.is_waited_on = threading.Event(), notice_s, False
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Launched:
    """The one instance that moto runs."""

    def __init__(self):
        self.ec2 = boto3.client("ec2", AWS_REGION)
        self.id = wait_for(self._running, "a launch")["InstanceId"]
        self.script = base64.b64decode(self._attribute("userData")["UserData"]["Value"]).decode()

    def _running(self):
        found = self.ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
        return next((one for group in found["Reservations"] for one in group["Instances"]), None)

    def _attribute(self, name):
        return self.ec2.describe_instance_attribute(InstanceId=self.id, Attribute=name)

    def _described(self):
        return self.ec2.describe_instances(InstanceIds=[self.id])["Reservations"][0]["Instances"][0]

    @property
    def state(self):
        return self._described()["State"]["Name"]

    @property
    def address(self):
        return self._described()["PublicIpAddress"]


# The start-up script runs as it is, on folders of its own. Deque is there already, and the test stands in for systemd.
_DISK = f"""
set -eu
mount -t tmpfs -o mode=755 disk /run
mkdir /run/sshd /run/bin
cp -a /etc /run/etc
mount --bind /run/etc /etc
mount -t tmpfs -o mode=1777 disk /tmp
for folder in /var/lib /var/log /home; do mount -t tmpfs -o mode=755 disk $folder; done
mount -t tmpfs -o mode=755 disk /opt
mkdir -p {PREFIX}/bin /etc/systemd/system
printf '#!/bin/sh\\nexec %s "$@"\\n' "$1" >{PREFIX}/bin/python
printf '#!/bin/sh\\n' >/run/bin/systemctl
chmod 755 {PREFIX}/bin/python /run/bin/systemctl
/usr/sbin/usermod -p '*' root
echo ready
exec cat
"""


class Machine:
    """With a real sshd and the real agent, in a mount namespace."""

    def __init__(self, launched, log):
        need("/usr/sbin/iptables")
        log.touch()
        self.launched, self._log, self._children = launched, log, []
        command = [need("unshare"), "--mount", "--propagation=private", "sh", "-c", _DISK, "sh", sys.executable]
        self._holder = subprocess.Popen(command, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline() == b"ready\n"
        self._enter = [need("nsenter"), f"--target={self._holder.pid}", "--mount", "--"]
        self._variables = {"PATH": "/run/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}
        if launched:
            self.run(launched.script)
            self.path(f"{OWN}/installed").write_text(hashlib.sha256(installer()).hexdigest())

    def path(self, path):
        return Path(f"/proc/{self._holder.pid}/root{path}")

    def run(self, script):
        return subprocess.check_output([*self._enter, "bash", "-ec", script], env=self._variables, text=True)

    def _start(self, *command):
        with self._log.open("a") as log:
            self._children.append(subprocess.Popen([*self._enter, *command], env=self._variables, stderr=log))

    def switch_on(self):
        claim(address := self.launched.address)
        options = [f"-oListenAddress={address}", "-oUsePAM=no", "-oPidFile=none"]
        self._start(need("/usr/sbin/sshd"), "-D", "-e", *options)
        self._start(sys.executable, "-I", "-m", "jupyter_deque.node.cloud.app", f"{OWN}/settings.json", HOME)

    def would_power_off(self):
        """What its watchdog decides once its patience has run out."""
        watchdog = self.path(f"{OWN}/watchdog").read_text().replace("</proc/uptime", "<<<999999999.0")
        return "powers off" in self.run(f"sync() {{ :; }}\nset +e\n{watchdog}")

    def switch_off(self):
        namespace = os.readlink(f"/proc/{self._holder.pid}/ns/mnt")

        def all_gone():
            left = False
            for process in psutil.process_iter():
                with suppress(OSError, psutil.NoSuchProcess):
                    is_inside = os.readlink(f"/proc/{process.pid}/ns/mnt") == namespace
                    if is_inside and process.pid != self._holder.pid and alive(process.pid):
                        process.kill()
                        left = True
            return not left

        wait_for(all_gone, "the machine's processes to end")
        for child in self._children:
            child.wait()

    def close(self):
        self.switch_off()
        with self._holder:
            self._holder.kill()
        assert "Traceback" not in self._log.read_text(), self._log.read_text()
