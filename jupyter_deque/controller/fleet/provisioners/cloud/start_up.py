"""The script that a machine is launched with. It needs only bash, systemd and Python, and may run at every boot."""

import shlex
from typing import NamedTuple

from jupyter_deque.controller.fleet.provisioners.cloud.api import POWER_OFF_DELETES
from jupyter_deque.model.cloud import SHARED_FOLDER
from jupyter_deque.node.cloud.accounts import GROUP
from jupyter_deque.node.cloud.guard import GUARD
from jupyter_deque.node.keeper.processes import OOM_DEQUE
from jupyter_deque.protocol.cloud import NEEDED, GuestSettings
from jupyter_deque.protocol.tasks import HELD
from jupyter_deque.transport.home import API_PREFIX

OWN, HOME, PREFIX = "/etc/deque-machine", "/var/lib/deque-agent", "/opt/deque"
UNITS = "/etc/systemd/system"
LEAST_PATIENCE_S = 60


class Plan(NamedTuple):
    settings: GuestSettings
    join_timeout_s: float
    idle_period_s: float
    power_off_deletes: bool
    shared_folder: str | None
    ssh_keys: tuple[str, str] | None
    """The machine's private host key, and the controller's public key."""
    is_open_to_all: bool = False
    """Deque's own firewall lets any address reach its port 22."""


# It needs nothing of Deque's but the folders, so it works though the agent was never installed, or has died.
_WATCHDOG = """#!/bin/bash
shopt -s nullglob
{power_off_deletes}
is_needed() {{
    local now last patience={idle_s} path
    for path in {home}/tasks/*/lock; do flock --shared --nonblock "$path" true || return 0; done
    read -r now _ </proc/uptime
    read -r last 2>/dev/null <{needed} || {{ last=0; patience={join_s}; }}
    [ $((${{now%.*}} - last)) -ge $patience ] || return 0
    $power_off_deletes || return 1
    # The disk would go too, so what has no other copy keeps the machine on.
    for path in {home}/tasks/*-jobs-*/started.json; do [ -e "${{path%/*}}/saved.json" ] || return 0; done
    for path in {home}/jobs/*/*{held}*; do return 0; done
    return 1
}}
is_needed && exit
systemctl stop deque-agent 2>/dev/null
if is_needed; then exec systemctl start --no-block deque-agent; fi
echo "It has neither a job nor a controller, so it powers off."
sync
systemctl poweroff
"""

# It takes the installer on stdin.
_INSTALL = f"""#!/bin/bash
set -euo pipefail
umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cat >"$work/zip"
digest=$(sha256sum <"$work/zip" | cut -d' ' -f1)
exec 9>{OWN}/installing
flock 9
[ "$digest" != "$(cat {OWN}/installed 2>/dev/null)" ] || exit 0
/usr/bin/python3 -m zipfile -e "$work/zip" "$work"
[ -x {PREFIX}/bin/python ] || /usr/bin/python3 -m venv --without-pip {PREFIX}
pip() {{ PYTHONPATH=$work {PREFIX}/bin/python -m pip install --quiet --disable-pip-version-check "$@" </dev/null; }}
pip "$work"/*.whl
[ ! -e {OWN}/installed ] || pip --force-reinstall --no-deps "$work"/*.whl
ln -sf {PREFIX}/bin/deque /usr/local/bin/deque
sync -f {PREFIX}
echo "$digest" >{OWN}/installed
"$@"
"""

# All that the controller's key can do.
_COMMANDS = f"""#!/bin/bash
case $SSH_ORIGINAL_COMMAND in
    installed) cat {OWN}/installed 2>/dev/null || true ;;
    install) exec {OWN}/install systemctl restart --no-block deque-agent ;;
    bridge) umask 077; mkdir -p {HOME}; exec {PREFIX}/bin/python -I -m jupyter_deque.node.pilot.bridge {HOME} ;;
    *) echo "This key only installs Deque and carries its calls." >&2; exit 1 ;;
esac
"""

_SSHD = f"""HostKey {OWN}/host_key
PermitRootLogin forced-commands-only
ClientAliveInterval 30
"""
_ALSO_THE_IMAGES_LOGINS = f"AuthorizedKeysFile .ssh/authorized_keys {OWN}/%u.keys\n"
_NO_OTHER_LOGIN = f"""AuthorizedKeysFile {OWN}/%u.keys
AllowUsers root
AuthenticationMethods publickey
AuthorizedKeysCommand none
TrustedUserCAKeys none
"""

# The token is sent only once the certificate has proved to be the controller's.
_FETCH = f"""#!/usr/bin/python3 -I
import hashlib, http.client, json, ssl, subprocess, sys, urllib.parse
told = json.load(open("{OWN}/settings.json"))
url, pinned = urllib.parse.urlsplit(told["join_url"]), told["token"].partition(".")[2]
context = ssl.create_default_context()
if pinned:
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
try:
    call = http.client.HTTPSConnection(url.hostname, url.port, timeout=120, context=context)
    call.connect()
    if pinned and hashlib.sha256(call.sock.getpeercert(True)).hexdigest()[:40] != pinned:
        sys.exit("Its certificate is not the controller's.")
    path = url.path.rstrip("/") + "{API_PREFIX}agents/installer"
    call.request("GET", path, headers=dict(Authorization="Bearer " + told["token"]))
    answer = call.getresponse()
    archive = answer.read()
except (OSError, http.client.HTTPException) as error:
    sys.exit("Cannot reach the controller: %s" % error)
if answer.status != 200:
    sys.exit("The controller refused: %s" % archive[:300])
sys.exit(subprocess.run("{OWN}/install", input=archive).returncode)
"""

# Each step is tried again with the agent, until it works.
_PREPARE = """#!/bin/bash
set -eu
need() {{
    command -v $1 >/dev/null && return
    export DEBIAN_FRONTEND=noninteractive
    apt-get -o DPkg::Lock::Timeout=600 update -qq
    apt-get -o DPkg::Lock::Timeout=600 install -yqq $2
}}
need iptables iptables
{own}/guard
{steps}
test -e {own}/installed
"""
_MOUNT = """need mount.nfs nfs-common
mkdir -p {folder}
mountpoint -q {folder} || mount -t nfs -o hard,nosuid,nodev,timeo=600 -- {export} {folder}"""

_AGENT_UNIT = f"""[Unit]
Description=Deque's agent
Wants=network-online.target
After=network-online.target ssh.service remote-fs.target
StartLimitIntervalSec=0
[Service]
TimeoutStartSec=30min
ExecStartPre={OWN}/prepare
ExecStart={PREFIX}/bin/python -I -m jupyter_deque.node.cloud.app {OWN}/settings.json {HOME}
Restart=always
RestartSec=5
KillMode=process
OOMPolicy=continue
OOMScoreAdjust={OOM_DEQUE}
LimitNOFILE=1024:65536
LimitMEMLOCK=infinity
[Install]
WantedBy=multi-user.target
"""
_GUARD_UNIT = f"""[Unit]
Description=Keep jobs from the metadata service
Before=cron.service atd.service systemd-user-sessions.service
[Service]
Type=oneshot
ExecStart={OWN}/guard
[Install]
WantedBy=multi-user.target
"""
_WATCHDOG_UNIT = f"""[Unit]
Description=Power off once nothing needs this machine
[Service]
ExecStart=/bin/sh -c 'while :; do {OWN}/watchdog; sleep 5; done'
Restart=always
OOMScoreAdjust=-1000
[Install]
WantedBy=multi-user.target
"""


def watchdog(plan: Plan, home: str = HOME, needed: str = NEEDED) -> str:
    return _WATCHDOG.format(
        power_off_deletes=POWER_OFF_DELETES if plan.power_off_deletes else "power_off_deletes=false",
        idle_s=round(max(plan.idle_period_s, LEAST_PATIENCE_S)),
        join_s=round(max(plan.join_timeout_s, LEAST_PATIENCE_S)),
        home=home,
        needed=needed,
        held=HELD,
    )


def files(plan: Plan) -> dict[str, str]:
    """All but the watchdog's."""
    steps = [_MOUNT.format(folder=SHARED_FOLDER, export=shlex.quote(plan.shared_folder))] if plan.shared_folder else []
    own = {"settings.json": plan.settings.model_dump_json(), "guard": GUARD, "install": _INSTALL}
    sshd, unit = f"DenyGroups {GROUP}\n", _AGENT_UNIT
    if plan.ssh_keys:
        allowed = f'restrict,command="{OWN}/commands" {plan.ssh_keys[1]}'
        own |= {"commands": _COMMANDS, "host_key": plan.ssh_keys[0], "root.keys": allowed}
        sshd += _SSHD + (_NO_OTHER_LOGIN if plan.is_open_to_all else _ALSO_THE_IMAGES_LOGINS)
        unit += f"[Unit]\nConditionPathExists={OWN}/installed\n"  # the install starts it
    else:
        own["fetch"] = _FETCH
        steps.append(f"{OWN}/fetch || true")  # without its controller, the agent may still have results to save
    own["prepare"] = _PREPARE.format(own=OWN, steps="\n".join(steps))
    return {f"{OWN}/{name}": text for name, text in own.items()} | {
        "/etc/ssh/sshd_config.d/00-deque.conf": sshd,
        f"{UNITS}/deque-guard.service": _GUARD_UNIT,
        f"{UNITS}/deque-agent.service": unit,
    }


def _writing(files: dict[str, str]) -> str:
    return "".join(f"cat >{path} <<'DEQUE_END'\n{text.strip()}\nDEQUE_END\n" for path, text in files.items())


def script(plan: Plan) -> str:
    first = {f"{OWN}/watchdog": watchdog(plan), f"{UNITS}/deque-watchdog.service": _WATCHDOG_UNIT}
    return f"""#!/bin/bash
set -eu
exec 9>/run/deque-start-up
flock 9
[ ! -e {OWN}/ready ] || exit 0
mkdir -p /etc/ssh/sshd_config.d
install -d -m 700 {OWN}
{_writing(first)}chmod 700 {OWN}/watchdog
systemctl enable deque-watchdog
systemctl start --no-block deque-watchdog
{_writing(files(plan))}chmod 700 {OWN}/*
{OWN}/guard || true
systemctl enable deque-guard deque-agent
systemctl start --no-block deque-agent
systemctl try-restart --no-block ssh || true
touch {OWN}/ready
sync
"""
