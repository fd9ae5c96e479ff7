"""A guest as a GPU server: stand-in devices with NVIDIA's numbers, the driver's stub, and Deque's command."""

import compileall
import json
import shlex
import shutil
import socket
from contextlib import ExitStack, contextmanager

from tests.rig.guest import Guest
from tests.rig.guest_image import CHECKOUT, SITE
from tests.support import wait_for
from tests.support.nvml import card, compile_stub, description, uuid

LIBRARIES = "/usr/lib/x86_64-linux-gnu"
STUB = "/etc/nvml-stub/devices"
# Minor numbers are in neither NVML's order nor the bus's.
CARDS = card(uuid(3, 0)), card(uuid(1, 1), "NVIDIA L4")
SLICED = card(uuid(2, 2), kind="mig"), *(card(uuid(n, 0, "MIG"), f"slice {n}", kind="slice") for n in (4, 5))
CAPS = {f"gpu2/gi{n}{part}/access": 10 * n + i for n in (4, 5) for i, part in enumerate(("", "/ci0"))}
DEVICES = {
    **{f"/dev/nvidia{minor}": f"195:{minor}" for minor in (1, 2, 3)},
    **{f"/dev/nvidia-caps/nvidia-cap{minor}": f"240:{minor}" for minor in CAPS.values()},
    "/dev/nvidiactl": "195:255",
    "/dev/nvidia-uvm": "239:0",
    "/dev/nvidia-nvswitch0": "238:0",
    "/dev/infiniband/uverbs0": "231:192",
}
DENIED = (
    f"for file in {' '.join(DEVICES)} /dev/fuse /dev/ptmx; do "
    'case $({ : <$file; } 2>&1) in *"not permitted") echo ${file##*[/-]};; esac; done | xargs'
)
"""Prints the ends of the names of the devices that a fence denies."""
COMMAND = "#!/opt/deque/bin/python\nfrom jupyter_deque.cli.main import script\nscript()\n"


class Server(Guest):
    def fit_gpus(self, *devices):
        """They are there after a reboot too."""
        stub = compile_stub(self.folder / "stub.so")
        self.copy(LIBRARIES, {"libnvidia-ml.so.1": stub, "libcuda.so.1": shutil.copy(stub, self.folder / "cuda.so")})
        self.write("/etc/tmpfiles.d/gpus.conf", "".join(f"c {path} 666 - - - {n}\n" for path, n in DEVICES.items()))
        self("systemd-tmpfiles --create gpus.conf; mount -t tmpfs none /proc/driver")
        self.write("/proc/driver/nvidia-caps/mig-minors", "".join(f"{name} {n}\n" for name, n in CAPS.items()))
        self.set_gpus(*devices)

    def set_gpus(self, *devices, **state):
        self.write(f"{STUB}.new", description(*devices, **state))
        self(f"mv {STUB}.new {STUB}")

    def install(self, source=CHECKOUT):
        """What pip would leave, in a tenth of its time."""
        package = self.folder / "jupyter_deque"
        shutil.rmtree(package, ignore_errors=True)
        shutil.copytree(source / package.name, package, ignore=shutil.ignore_patterns("labextension", "__pycache__"))
        shutil.copytree(source / "templates", package / "templates")
        compileall.compile_dir(package, quiet=1, ddir=f"/{SITE}/{package.name}")
        self(f"rm -rf /{SITE}/{package.name}; test -e /opt/deque/bin || python3 -m venv --without-pip /opt/deque")
        self.copy(f"/{SITE}", {package.name: package})
        self.write("/usr/local/bin/deque", COMMAND)
        self("chmod 755 /usr/local/bin/deque")

    def json(self, words, user="admin"):
        return json.loads(self(f"deque {words} --json", user))

    def submit(self, user, flags, line):
        return int(self(f"deque submit {flags} -- {shlex.quote(line + ';')}", user))

    def run(self, user, flags, line):
        """The log of a job that must succeed."""
        return self(f"deque run {flags} -- {shlex.quote(line + ';')}", user)

    def start(self, user, flags, line):
        """A job's id and its cgroup, once it runs."""
        self("rm -f cgroup", user)
        job = self.submit(user, flags, f"cut -d: -f3 /proc/self/cgroup >draft; mv draft cgroup; {line}")
        return job, "/sys/fs/cgroup" + self.until("cat cgroup", user).strip()

    def until_metered(self, job, memory_bytes):
        ask = (
            "import json; from jupyter_deque.client.connection import Connection; "
            f"print(json.dumps(Connection().request('GET', 'jobs/{job}/charts')))"
        )

        def has_reached():
            points = json.loads(self(f'/opt/deque/bin/python -c "{ask}"', "admin"))["use"]
            return any(point["memory_bytes"] >= memory_bytes for point in points)

        wait_for(has_reached, f"job {job} to be seen using {memory_bytes} bytes", timeout=180)

    def ended(self, job):
        self.attempt(f"deque wait {job}", "admin")
        return self.json(f"show {job}")


@contextmanager
def servers(folder, *names, extras=True):
    """Booted, and joined by a cable."""
    with ExitStack() as undo:
        ends = [undo.enter_context(end) for end in socket.socketpair(type=socket.SOCK_DGRAM)]
        guests = [
            Server(folder, name, cable=end if names[1:] else None, extras=extras)
            for name, end in zip(names, ends, strict=False)
        ]
        for guest in guests:
            undo.callback(guest.cut_power)
            guest.switch_on()
        yield [guest.booted() for guest in guests]


def eat(mebibytes):
    return f"""perl -e 'vec($x[$_], 2**20 - 1, 8) = 1 for 1..{mebibytes}; open F, ">eaten"; sleep 9999'"""


def gate(name):
    return f"until [ -e /tmp/{name} ]; do sleep 0.5; done"
