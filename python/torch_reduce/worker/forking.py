"""Forks a worker for each socket that the reducer sends."""

from __future__ import annotations

import array
import contextlib
import gc
import os
import select
import signal
import socket
import subprocess

import torch

from ..common.protocol import Channel
from .gpus import list_gpus
from .serving import MakeTasks, serve

CONTROL = 3
LIFELINE = 4  # Closes when the reducer ends, however it ends.
POLL_MILLISECONDS = 20


class Server:
    def __init__(self, control: socket.socket, make_tasks: MakeTasks) -> None:
        self.control = control
        self.make_tasks = make_tasks
        self.workers: dict[int, socket.socket] = {}

    def run(self) -> None:
        gc.freeze()  # Otherwise each worker's first collection would copy every page.
        while True:
            poller = select.poll()
            poller.register(self.control, select.POLLIN)
            for connection in self.workers.values():
                poller.register(connection, select.POLLRDHUP)
            ready = dict(poller.poll(POLL_MILLISECONDS))
            for pid, connection in list(self.workers.items()):
                self.look_after(pid, abandoned=connection.fileno() in ready)
            if CONTROL in ready:
                _, attached, _, _ = self.control.recvmsg(1, socket.CMSG_SPACE(4))
                if not attached:
                    return
                self.fork(socket.socket(fileno=array.array("i", attached[0][2])[0]))

    def look_after(self, pid: int, *, abandoned: bool) -> None:
        """Ends a worker that is no longer wanted, and reports one that has died."""
        if not abandoned and not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            return
        os.killpg(pid, signal.SIGKILL)
        status = os.waitpid(pid, 0)[1]
        killer = os.WTERMSIG(status) if os.WIFSIGNALED(status) else 0
        with self.workers.pop(pid) as connection, contextlib.suppress(OSError):
            Channel(connection).report_exit(os.WEXITSTATUS(status), killer)

    def fork(self, connection: socket.socket) -> None:
        connection.set_inheritable(False)
        pid = os.fork()
        if pid:
            os.setpgid(pid, pid)
            self.workers[pid] = connection
            return
        try:
            os.setpgid(0, 0)
            for other in (self.control, *self.workers.values()):
                other.close()
            # A thread could not do this while native code holds the interpreter.
            subprocess.Popen(["/bin/sh", "-c", "read -r _; kill -9 0"], stdin=LIFELINE)
            serve(connection, self.make_tasks)
        finally:
            os._exit(1)


def greet(variables: dict[str, str]) -> socket.socket:
    control = socket.socket(fileno=CONTROL)
    control.set_inheritable(False)
    found = {"version": torch.__version__, "gpus": list_gpus()}
    Channel(control).answer({**found, "variables": variables})
    return control
