"""One worker's life: it answers requests until its socket closes."""

from __future__ import annotations

import functools
import os
import runpy
import socket
import sys
from pathlib import Path
from typing import Any, Callable

from ..common import memory
from ..common.errors import Unusable, cause_of, spoils_device, summary
from ..common.isolation import isolate
from ..common.protocol import Channel
from .gpus import put_first

Tasks = dict[str, Callable[[Any], dict[str, Any]]]
# Given the reducer's first message.
MakeTasks = Callable[[dict[str, Any], Channel], Tasks]


@functools.cache
def run_setup(setup: str) -> str:
    """Returns what went wrong, if anything."""
    if setup:
        sys.path.append(str(Path(setup).parent))
        try:
            runpy.run_path(setup)
        except (Exception, SystemExit) as error:
            return f"the setup file {setup} fails: {summary(error)}"
    return ""


def serve(connection: socket.socket, make_tasks: MakeTasks) -> None:
    channel = Channel(connection)
    requests = channel.requests()
    start = next(requests)
    log = os.open(start["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    put_first(start["gpu"])
    if start["isolation"]:
        isolate(Path(start["folder"]), start["isolation"])
    tasks = make_tasks(start, channel)
    for request in requests:
        try:
            if problem := run_setup(request.get("setup", start["setup"])):
                raise Unusable(problem)
            body = tasks[request["task"]](request)
            is_spoiled = body.pop("spoiled", False)
            if not is_spoiled:
                memory.release_device()
            channel.answer(body, spoiled=is_spoiled)
        except Unusable as problem:
            channel.fail(problem.cause, str(problem), spoiled=spoils_device(problem))
        except Exception as error:
            channel.fail(cause_of(error) or "tool", summary(error), spoiled=True)
