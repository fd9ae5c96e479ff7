"""The disk of a Debian server that has never seen Deque. It is built once, from this machine's package sources."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import HAS_UV, need

CHECKOUT = Path(__file__).parents[2]
CACHE = Path.home() / ".cache/jupyter-deque-guest"
PACKAGES = (
    "linux-image-cloud-amd64 kmod systemd systemd-sysv udev dbus dbus-user-session libpam-systemd polkitd procps "
    "iproute2 sudo openssh-server openssh-client python3 python3-venv zstd"
)
EXTRAS = "nfs-kernel-server podman crun"
"""Only the long tests use these."""
CLOUD = "cloud-init iptables nfs-kernel-server"
SITE = "opt/deque/lib/python3.11/site-packages"
USERS = {"admin": 1000, "ada": 1001, "bo": 1002}

# Runs each line from the test in a shell, and answers with the exit code and the output.
CONSOLE = """\
import json, subprocess, tempfile
port = open("/dev/virtio-ports/test", "r+b", buffering=0)
def say(message):
    data = json.dumps(message).encode() + b"\\n"
    while data:
        data = data[port.write(data):]
say("ready")
for line in open(port.fileno(), "rb"):
    with tempfile.TemporaryFile(dir="/run") as out, tempfile.TemporaryFile(dir="/run") as err:
        code = subprocess.call(["bash", "-ec", json.loads(line)], stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        say([code, *((file.seek(0), file.read().decode(errors="replace"))[1] for file in (out, err))])
"""
FILES = {
    "usr/local/lib/console.py": CONSOLE,
    "etc/systemd/system/console.service": (
        "[Unit]\nAfter=multi-user.target\n[Service]\nUser=root\nExecStartPre=udevadm settle\n"
        "ExecStart=/usr/bin/python3 /usr/local/lib/console.py\n"
        "OOMScoreAdjust=-500\nOOMPolicy=continue\n[Install]\nWantedBy=multi-user.target\n"
    ),
    "etc/hosts": "127.0.0.1 localhost\n10.0.0.1 gpu1\n10.0.0.2 gpu2\n",
    "etc/sudoers.d/admin": "admin ALL=(ALL) NOPASSWD: ALL\n",
    "etc/ssh/ssh_config.d/test.conf": "KexAlgorithms curve25519-sha256\n",  # the default takes seconds to emulate
    # With no route out, and ten times slower than the host, it has Deque's dependencies already.
    "etc/pip.conf": "[global]\nno-index = true\nno-build-isolation = false\ndisable-pip-version-check = true\n",
    **{
        f"etc/systemd/network/{name}.network": f"[Match]\nHost={name}\nType=ether\n[Network]\n"
        f"Address=10.0.0.{name[-1]}/24\nLinkLocalAddressing=no\n[Link]\nRequiredForOnline=no\n"
        for name in ("gpu1", "gpu2")
    },
}
CUSTOMISE = f"""
rm /etc/hostname
{"; ".join(f"useradd -m -s /bin/bash -u {uid} -p '*' {name}" for name, uid in USERS.items())}
usermod -aG sudo admin
ssh-keygen -q -t ed25519 -N '' -f /root/key
for user in {" ".join(USERS)}; do
    install -d -o $user -m 700 /home/$user/.ssh
    install -o $user -m 600 /root/key /home/$user/.ssh/id_ed25519
    install -o $user -m 600 /root/key.pub /home/$user/.ssh/authorized_keys
done
echo "* $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >/etc/ssh/ssh_known_hosts
systemctl enable console systemd-networkd
systemctl mask systemd-networkd-wait-online getty.target apt-daily.timer apt-daily-upgrade.timer e2scrub_reap
python3 -m compileall -q -j0 -x '/(tests?|babel|debugpy|jedi|pygments)/' /{SITE} >/dev/null || true
"""
DISABLE_EXTRAS = """
systemctl disable nfs-server rpcbind rpcbind.socket nfs-blkmap nfs-client.target
systemctl disable podman podman-restart podman-auto-update
"""


def requirements():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    builders = [name for name in project["build-system"]["requires"] if "nodejs" not in name]
    return [*project["project"]["dependencies"], *builders]


def image(extras):
    """A folder with `disk`, `kernel` and `initrd`. `extras` is True, False or "cloud"."""
    for program in ("mmdebstrap", "mkfs.ext4", "qemu-system-x86_64", "qemu-img"):
        need(program)
    if os.geteuid() != 0:
        pytest.skip("needs root, to build the guest's disk")
    kind, packages, customise = "plain", PACKAGES, CUSTOMISE
    if extras == "cloud":
        kind, packages = "cloud", f"{PACKAGES} {CLOUD}"
    elif extras:
        kind, packages, customise = "extras", f"{PACKAGES} {EXTRAS}", CUSTOMISE + DISABLE_EXTRAS
    recipe = repr([packages, FILES, customise, requirements()])
    folder = CACHE / f"{kind}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "disk").exists():
            for old in CACHE.glob(f"{kind}-*/"):
                shutil.rmtree(old)
            _build(folder, packages, customise)
    return folder


def _run(*words):
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"The guest's disk could not be built: {done.stderr[-2000:]}"


def _build(folder, packages, customise):
    root = folder / "root"
    folder.mkdir()
    sources = next(filter(os.path.exists, ["/etc/apt/sources.list.d/debian.sources", "/etc/apt/sources.list"]))
    include = f"--include={','.join(packages.split())}"
    # In a mount namespace of its own, so that nothing stays mounted beneath the folder if it is interrupted.
    bootstrap = ["mmdebstrap", "--quiet", "--variant=minbase", "--dpkgopt=force-unsafe-io", include, "bookworm"]
    _run("unshare", "--mount", *bootstrap, root, sources)
    wheels = ["--python-version=3.11", "--only-binary=:all:", "--quiet", "--target", root / SITE]
    install = ["uv", "pip", "install", "--link-mode=copy"] if HAS_UV else ["pip", "install", "--no-compile"]
    _run(sys.executable, "-m", *install, *wheels, *requirements())
    for name, text in FILES.items():
        (root / name).write_text(text)
    _run("chroot", root, "/usr/bin/env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-ec", customise)
    shutil.copy(next(root.glob("boot/vmlinuz-*")), folder / "kernel")
    shutil.copy(next(root.glob("boot/initrd.img-*")), folder / "initrd")
    _run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0", "-d", root, folder / "draft", "6G")
    shutil.rmtree(root)
    (folder / "draft").rename(folder / "disk")
