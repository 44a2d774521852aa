"""The kernel's guard. It also holds for native code and for child processes."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterable
from pathlib import Path

# From linux/landlock.h and linux/prctl.h.
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION, PATH_BENEATH, NO_NEW_PRIVILEGES = 1, 1, 38
WRITE_FILE, REFER, TRUNCATE = 1 << 1, 1 << 13, 1 << 14
REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
BIND_AND_CONNECT_TCP = SIGNALS_AND_ABSTRACT_SOCKETS = 0b11

# The first version forbids moving a file between folders, which compilers do.
OLDEST_USABLE, WITH_TRUNCATE, WITH_NETWORK, WITH_SIGNALS = 2, 3, 4, 6

libc = ctypes.CDLL(None, use_errno=True)


def call(*arguments: int | bytes | None) -> int:
    result: int = libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


def version() -> int:
    """0 if the kernel has none that serves."""
    try:
        found = call(CREATE_RULESET, None, 0, ASK_VERSION)
    except OSError:
        return 0
    return found if found >= OLDEST_USABLE else 0


def restrict(writable: Iterable[Path]) -> None:
    """For good, in this thread and all that it starts."""
    known = version()
    on_files = WRITE_FILE | TRUNCATE * (known >= WITH_TRUNCATE)
    on_folders = on_files | REMOVE_AND_MAKE | REFER
    network = BIND_AND_CONNECT_TCP * (known >= WITH_NETWORK)
    scopes = SIGNALS_AND_ABSTRACT_SOCKETS * (known >= WITH_SIGNALS)
    handled = struct.pack("=QQQ", on_folders, network, scopes)
    rules = call(CREATE_RULESET, handled, len(handled), 0)
    for path in filter(Path.exists, writable):
        place = os.open(path, os.O_PATH)
        allowed = struct.pack("=Qi", on_folders if path.is_dir() else on_files, place)
        call(ADD_RULE, rules, PATH_BENEATH, allowed, 0)
        os.close(place)
    libc.prctl(NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    call(RESTRICT_SELF, rules, 0)
    os.close(rules)
