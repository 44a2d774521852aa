"""A scratch copy of the user's folder, and a process that can change nothing else."""

from __future__ import annotations

import collections
import contextlib
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Callable, NamedTuple

from ...common.memory import RESIDENT, bytes_in_use
from . import landlock

MOST_ENTRIES = 400
MOST_COPIED_BYTES = 16 << 20
LARGEST_FILE = 8 << 30
POLL_SECONDS = 0.01
DEVICES = ("null", "zero", "shm", "nvidia*", "dri", "kfd", "dxg")


class End(NamedTuple):
    status: int = 0
    signal: int = 0
    timed_out: bool = False
    out_of_memory: bool = False
    most_memory: int = 0
    seconds: float = 0


def mirror(folder: Path, copy: Path) -> None:
    """Copies what is near and small. The rest is linked, and so can only be read."""
    waiting = collections.deque([(folder, copy)])
    entries, room = 0, MOST_COPIED_BYTES
    while waiting:
        source, target = waiting.popleft()
        try:
            inside = sorted(source.iterdir())
        except OSError:
            inside = []
        entries += len(inside)
        if entries > MOST_ENTRIES and target != copy:
            target.symlink_to(source)
            continue
        target.mkdir()
        for entry in inside:
            with contextlib.suppress(OSError):  # It has gone, or cannot be read.
                is_plain = not entry.is_symlink() and not entry.name.startswith(".")
                if is_plain and entry.is_dir() and not copy.is_relative_to(entry):
                    waiting.append((entry, target / entry.name))
                elif entry.is_file() and entries <= MOST_ENTRIES and entry.stat().st_size <= room:
                    room -= entry.stat().st_size
                    shutil.copy(entry, target / entry.name)
                else:
                    (target / entry.name).symlink_to(entry)


def writable_places(root: Path, cache: Path) -> list[Path]:
    devices = [path for pattern in DEVICES for path in Path("/dev").glob(pattern)]
    # CUDA names its threads there.
    return [root, cache, *devices, Path("/proc/self/task")]


def confine(root: Path, cache: Path) -> None:
    """The part of the guard that outlasts an exec."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # It is lower already.
        resource.setrlimit(resource.RLIMIT_FSIZE, (LARGEST_FILE, LARGEST_FILE))
    temporary = root / "tmp"
    temporary.mkdir()
    tempfile.tempdir = str(temporary)
    os.environ.update(PYTHONDONTWRITEBYTECODE="1", HF_HUB_OFFLINE="1")
    os.environ.setdefault("CUDA_CACHE_PATH", str(cache / "cuda"))
    sys.dont_write_bytecode = True
    if landlock.version():
        landlock.restrict(writable_places(root, cache))


def resident_bytes(pid: int) -> int:
    with contextlib.suppress(OSError, IndexError):
        return bytes_in_use(RESIDENT, pid)
    return 0


def run_apart(work: Callable[[], object], log: Path, seconds: float, memory: int) -> End:
    """In a fork. It and all that it starts end when this returns, or this process dies."""
    lifeline, held = os.pipe()
    start = time.monotonic()
    pid = os.fork()
    if pid == 0:
        try:
            os.setpgid(0, 0)
            os.close(held)
            output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            for source, number in ((os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (output, 2)):
                os.dup2(source, number)
            watcher = "exec 3<&0; (read -r _ <&3; kill -9 0) &"
            subprocess.run(["/bin/sh", "-c", watcher], stdin=lifeline, check=True)
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    with contextlib.suppress(OSError):  # The child may have done it, and more, already.
        os.setpgid(pid, pid)
    os.close(lifeline)
    most_memory, timed_out, has_ended = 0, False, False
    try:
        while not (timed_out or most_memory > memory):
            if has_ended := bool(os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
                break
            time.sleep(POLL_SECONDS)
            most_memory = max(most_memory, resident_bytes(pid))
            timed_out = time.monotonic() - start > seconds
    finally:
        os.killpg(pid, signal.SIGKILL)
        status = os.waitpid(pid, 0)[1]
        os.close(held)
    killer = os.WTERMSIG(status) if has_ended and os.WIFSIGNALED(status) else 0
    spent = time.monotonic() - start
    return End(os.WEXITSTATUS(status), killer, timed_out, most_memory > memory, most_memory, spent)
