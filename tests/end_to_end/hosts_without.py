"""Makes a child see a kernel or a container that lacks some facility."""

import ctypes
import errno
import platform
import struct

SYSCALLS = {
    "x86_64": {"namespaces": [272], "ptrace": [101]},
    "aarch64": {"namespaces": [97], "ptrace": [117]},
}[platform.machine()] | {"landlock": [444, 445, 446]}
LOAD_NUMBER, SKIP_UNLESS, ANSWER, ERROR, ALLOW = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000


def without(*facilities):
    """For `preexec_fn`."""
    code = [(LOAD_NUMBER, 0, 0, 0)]
    for number in (number for name in facilities for number in SYSCALLS[name]):
        code += [(SKIP_UNLESS, 0, 1, number), (ANSWER, 0, 0, ERROR | errno.EPERM)]
    code.append((ANSWER, 0, 0, ALLOW))
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in code))
    prctl = ctypes.CDLL(None).prctl

    def install():
        assert prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0  # PR_SET_NO_NEW_PRIVS
        header = struct.pack("HP", len(code), ctypes.addressof(program))
        assert prctl(22, ctypes.c_ulong(2), header) == 0  # PR_SET_SECCOMP

    return install
