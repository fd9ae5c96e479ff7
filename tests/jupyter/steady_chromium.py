#!/usr/bin/env python3
"""Runs Chromium so that it cannot see the machine's networks come and go.

It drops its requests with ERR_NETWORK_CHANGED whenever any address changes, and other tests make networks meanwhile.
It has no option against that, but takes the network to be steady if it is refused a routing socket.
"""

import ctypes
import errno
import os
import socket
import sys

ALLOW, REFUSE, EQUALS = 0x7FFF0000, 0x50000 | errno.EAFNOSUPPORT, 4  # from seccomp.h


class Comparison(ctypes.Structure):
    _fields_ = (("argument", ctypes.c_uint), ("operator", ctypes.c_int), ("values", ctypes.c_uint64 * 2))


def refuse_routing_sockets():
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
    call = seccomp.seccomp_syscall_resolve_name(b"socket")
    arguments = (Comparison * 2)((0, EQUALS, (socket.AF_NETLINK,)), (2, EQUALS, (socket.NETLINK_ROUTE,)))
    assert seccomp.seccomp_rule_add_array(rules, REFUSE, call, len(arguments), arguments) == 0
    assert seccomp.seccomp_load(rules) == 0


if __name__ == "__main__":
    if sys.platform == "linux":
        refuse_routing_sockets()
    os.execvp("chromium", ["chromium", *sys.argv[1:]])
