"""A Debian server with systemd and cgroup v2, under QEMU's software emulation. It has no route out."""

import io
import json
import shlex
import socket
import subprocess
import tarfile

from tests.rig.guest_image import image
from tests.support import wait_for

MEMORY_MIB = 1500


class Guest:
    def __init__(self, folder, name="gpu1", *, cable=None, extras=True):
        """Two guests reach each other if each has one end of a pair of datagram sockets as its `cable`."""
        self.name, self.folder, self._cable = name, folder / name, cable
        self._image, self._qemu = image(extras), None
        self.options = []
        """More of QEMU's."""
        self.folder.mkdir()
        overlay = ["qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", self._image / "disk"]
        subprocess.run([*overlay, self.folder / "disk"], check=True)
        with open(self.folder / "parcel", "wb") as parcel:
            parcel.truncate(2**27)

    def switch_on(self):
        self._line, theirs = socket.socketpair()
        self._answers = self._line.makefile("rb")
        cable = [self._cable.fileno()] if self._cable else []
        options = f"""
            -accel tcg -cpu Nehalem -smp 2 -m {MEMORY_MIB} -nodefaults -display none -no-reboot -serial file:console.log
            -kernel {self._image}/kernel -initrd {self._image}/initrd -device virtio-rng
            -drive file=disk,if=virtio -drive file=parcel,format=raw,if=virtio,readonly=on
            -chardev socket,id=test,fd={theirs.fileno()}
            -device virtio-serial -device virtserialport,chardev=test,name=test
        """.split()
        options += self.options
        for descriptor in cable:
            options += ["-nic", f"socket,fd={descriptor},model=virtio,mac=52:54:00:00:00:0{self.name[-1]}"]
        boot = f"root=/dev/vda rw console=ttyS0 quiet mitigations=off systemd.hostname={self.name}"
        # Its clock is real, so on a busy host its programs would run into their time-outs. Linux shares the CPUs
        # among sessions first, and all the tests' workers are in one.
        command = ["setsid", "setpriv", "--pdeathsig=KILL", "qemu-system-x86_64", *options, "-append", boot]
        with theirs:
            self._qemu = subprocess.Popen(command, cwd=self.folder, pass_fds=[theirs.fileno(), *cable])
        return self

    def booted(self):
        assert self._answer(240) == "ready"
        return self

    def cut_power(self):
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
            self._answers.close()
            self._line.close()
            self._qemu = None

    def reboot(self):
        self("systemd-run --on-active=1 --timer-property=AccuracySec=100ms systemctl reboot")
        self._qemu.wait(300)
        self.cut_power()
        self.switch_on().booted()

    def until_off(self, timeout):
        self._qemu.wait(timeout)
        assert "reboot: Power down" in (self.folder / "console.log").read_text(errors="replace")

    def _answer(self, patience_s):
        self._line.settimeout(patience_s)
        try:
            return json.loads(self._answers.readline())
        except (TimeoutError, ValueError):
            console = (self.folder / "console.log").read_text(errors="replace")
            raise AssertionError(f"{self.name} does not answer. Its console ends with:\n{console[-3000:]}") from None

    def attempt(self, line, user=None):
        """The exit code, output and errors of a shell line. A user runs it in their home, with no log-in."""
        if user:
            become = f"setpriv --reuid {user} --regid {user} --init-groups --reset-env"
            line = f"{become} bash -ec {shlex.quote(f'cd; {line}')}"
        self._line.sendall(json.dumps(line).encode() + b"\n")
        return self._answer(600)

    def __call__(self, line, user=None):
        code, output, errors = self.attempt(line, user)
        assert code == 0, f"{line}\nended with {code}:\n{output}{errors}"
        return output

    def logged_in(self, user, line):
        """Runs it in a real session, which ends with it."""
        return self(f"ssh -q {user}@localhost {shlex.quote(line)}", "admin")

    def until(self, line, user=None, timeout=240):
        """Waits until the line succeeds, and gives its output."""
        last = []

        def holds():
            last[:] = self.attempt(line, user)
            return last[0] == 0

        wait_for(holds, lambda: f"{line}, which last gave {last}", timeout)
        return last[1]

    def write(self, path, text):
        self(f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} >{path}")

    def copy(self, folder, files):
        """Puts each of these paths of the host in that folder, under its name."""
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for name, path in files.items():
                tar.add(path, name)
        with open(self.folder / "parcel", "r+b") as parcel:
            parcel.write(archive.getvalue())
        self(f"mkdir -p {folder}; blockdev --flushbufs /dev/vdb; tar -xf /dev/vdb -C {folder}")
