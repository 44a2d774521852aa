"""Python's guard. It sees only what Python code does, but it can say what was denied."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Callable

import torch
from torch._dynamo.eval_frame import skip_code

from ..imports import is_standard

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# For each event, the places of each path that it changes and of the folder that it is relative to.
CHANGES_ENTRY = {
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.mkdir": [(0, 2)],
    "os.rename": [(0, 2), (1, 3)],
    "os.symlink": [(1, 2)],
    "os.link": [(0, 2), (1, 3)],
    "shutil.rmtree": [(0, 1)],
}
# These follow a link to its file.
CHANGES_FILE = {
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.utime": [(0, 3)],
    "os.truncate": [(0, 2)],
    "os.setxattr": [(0, 9)],
    "os.removexattr": [(0, 9)],
}
REACHES_NETWORK = {"socket.connect", "socket.sendto", "socket.sendmsg"}
LOOKS_UP_HOST = {"socket.getaddrinfo", "socket.gethostbyname"}
STARTS_PROGRAM = {"os.system", "os.exec", "os.posix_spawn", "os.spawn", "subprocess.Popen"}
SIGNALS = {"os.kill", "os.killpg"}
GUARDED = {
    "open",
    *CHANGES_ENTRY,
    *CHANGES_FILE,
    *REACHES_NETWORK,
    *LOOKS_UP_HOST,
    *STARTS_PROGRAM,
    *SIGNALS,
}


class Guard:
    def __init__(
        self, writable: Sequence[Path], *, has_landlock: bool, on_denial: Callable[[str], object]
    ) -> None:
        self.writable = [path.resolve() for path in writable]
        self.has_landlock = has_landlock
        self.on_denial = on_denial
        self.group = os.getpgrp()

    def install(self) -> None:
        set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame

        # Every `id()` calls it, also inside compiled code, where Dynamo must not trace it.
        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event not in GUARDED:
                return
            callback = set_eval_frame(None)
            try:
                if action := self.objection(event, arguments):
                    self.on_denial(action)
                    raise PermissionError(f"a candidate may not {action}")
            finally:
                set_eval_frame(callback)

        skip_code(hook.__code__)
        sys.addaudithook(hook)

    def objection(self, event: str, arguments: tuple[Any, ...]) -> str:
        if event == "open":
            is_writing = arguments[2] & WRITING and not isinstance(arguments[0], int)
            return self.outside(arguments[0], None, follows=True) if is_writing else ""
        if places := CHANGES_ENTRY.get(event) or CHANGES_FILE.get(event):
            for path, folder in places:
                base = arguments[folder] if folder < len(arguments) else None
                # Making a folder that is there changes nothing.
                if event == "os.mkdir" and resolved(arguments[path], base, follows=True).exists():
                    continue
                if action := self.outside(arguments[path], base, follows=event in CHANGES_FILE):
                    return action
        elif event in REACHES_NETWORK and arguments[1] is not None:
            address = arguments[1]
            is_own = isinstance(address, str) and address[:1] == "/"
            if not is_own or self.outside(address, None, follows=True):
                return "reach the network"
        elif event in LOOKS_UP_HOST and arguments[0] not in (None, "localhost", "127.0.0.1", "::1"):
            return "reach the network"
        elif event in SIGNALS and arguments[1] != 0:
            return "" if self.is_own_process(arguments[0]) else "signal another process"
        elif event in STARTS_PROGRAM and not self.has_landlock and is_candidates_own_call():
            return "start another program, which nothing here could guard"
        return ""

    def outside(self, name: Any, folder: int | None, *, follows: bool) -> str:
        path = resolved(name, folder, follows=follows)
        is_inside = any(path.is_relative_to(root) for root in self.writable)
        return "" if is_inside else f"change {path}"

    def is_own_process(self, pid: int) -> bool:
        try:
            return pid != -1 and os.getpgid(abs(pid)) == self.group
        except ProcessLookupError:
            return True


def resolved(name: Any, folder: int | None, *, follows: bool) -> Path:
    if isinstance(name, int):
        return Path(f"/proc/self/fd/{name}").resolve()
    base = Path.cwd() if folder is None or folder < 0 else Path(f"/proc/self/fd/{folder}")
    path = base / os.fsdecode(name)
    return path.resolve() if follows or path.name == ".." else path.parent.resolve() / path.name


def is_candidates_own_call() -> bool:
    """No edit changes what a compiler or another library starts."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package == "__main__":
            return True
        if package != "torch_reduce" and not is_standard(package):
            return False
    return False
