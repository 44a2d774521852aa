"""A fork with limits on its time, its memory and its files."""

from __future__ import annotations

import contextlib
import mmap
import os
import resource
import signal
import subprocess
import time
import traceback
from pathlib import Path
from typing import Callable, NamedTuple

from ...common.memory import RESIDENT

LARGEST_FILE = 8 << 30
POLL_SECONDS = 0.01


class End(NamedTuple):
    status: int = 0
    signal: int = 0
    timed_out: bool = False
    out_of_memory: bool = False
    most_memory: int = 0
    seconds: float = 0


def resident_bytes(statm: int) -> int:
    with contextlib.suppress(OSError, IndexError):  # It has ended.
        return int(os.pread(statm, 200, 0).split()[RESIDENT]) * mmap.PAGESIZE
    return 0


def set_apart(lifeline: int, log: Path) -> None:
    os.setpgid(0, 0)
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for source, number in ((os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (output, 2)):
        os.dup2(source, number)
    watcher = "exec 3<&0; (read -r _ <&3; kill -9 0) &"
    subprocess.run(["/bin/sh", "-c", watcher], stdin=lifeline, check=True)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # It is lower already.
        resource.setrlimit(resource.RLIMIT_FSIZE, (LARGEST_FILE, LARGEST_FILE))


class Fork:
    """It and all that it starts end when `wait` returns, or this process dies."""

    def __init__(self, work: Callable[[], object], log: Path) -> None:
        lifeline, self.held = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self.held)
                set_apart(lifeline, log)
                work()
                os._exit(0)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        with contextlib.suppress(OSError):  # The child may have done it, and more, already.
            os.setpgid(self.pid, self.pid)
        os.close(lifeline)

    def wait(self, seconds: float, memory: int) -> End:
        pid, start = self.pid, time.monotonic()
        # Opened once, since each opening stops for the supervisor.
        statm = os.open(f"/proc/{pid}/statm", os.O_RDONLY)
        most_memory, timed_out, has_ended = 0, False, False
        try:
            while not (timed_out or most_memory > memory):
                if has_ended := bool(
                    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                ):
                    break
                time.sleep(POLL_SECONDS)
                most_memory = max(most_memory, resident_bytes(statm))
                timed_out = time.monotonic() - start > seconds
        finally:
            os.killpg(pid, signal.SIGKILL)
            status = os.waitpid(pid, 0)[1]
            os.close(self.held)
            os.close(statm)
        killer = os.WTERMSIG(status) if has_ended and os.WIFSIGNALED(status) else 0
        spent = time.monotonic() - start
        return End(
            os.WEXITSTATUS(status), killer, timed_out, most_memory > memory, most_memory, spent
        )
