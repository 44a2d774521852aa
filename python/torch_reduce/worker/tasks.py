"""One worker's life: run the setup file, then answer requests."""

from __future__ import annotations

import ctypes
import os
import runpy
import socket
import sys
from pathlib import Path
from typing import Any, Callable

from torch.utils import collect_env

from ..capture.exported import capture_archive
from ..common import memory
from ..common.errors import Unusable, cause_of, spoils_device, summary
from ..common.protocol import Channel
from ..ways_out.service import WaysOutService
from . import warming
from .checking import Checker
from .evaluating import evaluate


def run_setup(setup: str) -> str:
    """Returns what went wrong, if anything."""
    if setup:
        sys.path.append(str(Path(setup).parent))
        try:
            runpy.run_path(setup)
        except (Exception, SystemExit) as error:
            return f"the setup file {setup} fails: {summary(error)}"
    return ""


def serve(connection: socket.socket, warm_device: str) -> None:
    channel = Channel(connection)
    requests = channel.requests()
    start = next(requests)
    log = os.open(start["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    if warm_device not in ("", "cpu") and not start["forks"]:
        warming.compile_once(warm_device)
    setup_problem = run_setup(start["setup"])
    tasks: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
        "check": Checker(Path(start["folder"]), channel).check,
        "evaluate": evaluate,
        "source": WaysOutService(Path(start["folder"])).answer,
        "archive": capture_archive,
        "environment": lambda _: {"text": collect_env.get_pretty_env_info()},
    }

    for request in requests:
        try:
            if setup_problem:
                raise Unusable(setup_problem)
            if request["task"] == "host":
                native = ctypes.CDLL(request["library"])
                channel.answer({})
                native.torch_reduce_serve(connection.fileno(), os.fsencode(request["store"]))
                return
            body = tasks[request["task"]](request)
            is_spoiled = body.pop("spoiled", False)
            if not is_spoiled:
                memory.release_device()
            channel.answer(body, spoiled=is_spoiled)
        except Unusable as problem:
            channel.fail(problem.cause, str(problem), spoiled=spoils_device(problem))
        except Exception as error:
            channel.fail(cause_of(error) or "tool", summary(error), spoiled=True)
