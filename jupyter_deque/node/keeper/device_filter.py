"""Has the kernel deny some devices to a cgroup. Version 2 takes that as a BPF program.

systemd's own filter can only list what is allowed, which would cut off terminals, InfiniBand, FUSE and NVSwitch.
The numbers are those of <linux/bpf.h>.
"""

import ctypes
import errno
import os
import struct

_SYS_BPF = {"x86_64": 321, "aarch64": 280, "riscv64": 280, "ppc64le": 361}
_PROG_LOAD, _PROG_ATTACH, _PROG_DETACH = 5, 8, 9
_PROG_TYPE_CGROUP_DEVICE, _CGROUP_DEVICE = 15, 6
_ALLOW_MULTI = 2  # the filters of cgroups above and below hold too
_CHARACTER_DEVICE = 2
_LOAD, _AND, _SKIP_UNLESS_EQUAL, _SET, _EXIT = 0x61, 0x57, 0x55, 0xB7, 0x95
_VERDICT, _REQUEST, _KIND, _MAJOR, _MINOR = range(5)  # registers

_libc = ctypes.CDLL(None, use_errno=True)


def _instruction(code: int, target: int = 0, *, source: int = 0, offset: int = 0, value: int = 0) -> bytes:
    return struct.pack("<BBhi", code, source << 4 | target, offset, value)


def _program(devices: set[int]) -> bytes:
    program = [
        _instruction(_LOAD, _KIND, source=_REQUEST, offset=0),
        _instruction(_AND, _KIND, value=0xFFFF),
        _instruction(_LOAD, _MAJOR, source=_REQUEST, offset=4),
        _instruction(_LOAD, _MINOR, source=_REQUEST, offset=8),
    ]
    for device in devices:
        program += [
            _instruction(_SKIP_UNLESS_EQUAL, _KIND, value=_CHARACTER_DEVICE, offset=4),
            _instruction(_SKIP_UNLESS_EQUAL, _MAJOR, value=os.major(device), offset=3),
            _instruction(_SKIP_UNLESS_EQUAL, _MINOR, value=os.minor(device), offset=2),
            _instruction(_SET, _VERDICT, value=0),
            _instruction(_EXIT),
        ]
    return b"".join([*program, _instruction(_SET, _VERDICT, value=1), _instruction(_EXIT)])


def _bpf(command: int, attributes: bytes) -> int:
    answer = int(_libc.syscall(_SYS_BPF.get(os.uname().machine, -1), command, attributes, len(attributes)))
    if answer < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return answer


def deny(cgroup: str, paths: list[str], in_place_of: int | None = None) -> int:
    """By number, so another file for the same device is denied too. Returns the filter, which lasts with the cgroup."""
    code = _program({os.stat(path).st_rdev for path in paths})
    buffer, licence = ctypes.create_string_buffer(code), ctypes.create_string_buffer(b"BSD")
    addresses = ctypes.addressof(buffer), ctypes.addressof(licence)
    program = _bpf(_PROG_LOAD, struct.pack("IIQQ", _PROG_TYPE_CGROUP_DEVICE, len(code) // 8, *addresses))
    folder = os.open(cgroup, os.O_RDONLY)
    try:
        _bpf(_PROG_ATTACH, struct.pack("IIII", folder, program, _CGROUP_DEVICE, _ALLOW_MULTI))
        if in_place_of is not None:
            _bpf(_PROG_DETACH, struct.pack("IIII", folder, in_place_of, _CGROUP_DEVICE, 0))
            os.close(in_place_of)
    finally:
        os.close(folder)
    return program


def prove_denied(path: str) -> None:
    """Raises unless a filter keeps this process from that device. A file's mode would give EACCES instead."""
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError as error:
        if error.errno == errno.EPERM:
            return
    raise OSError(f"{path} is not denied to it")
