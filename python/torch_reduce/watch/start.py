"""Switches the watch on in a process. It imports PyTorch only once the program has."""

from __future__ import annotations

import functools
import importlib
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable

from ..common.bytecode import keep_bytecode_in
from ..common.imports import after_import, hasten_import_of_pytorch
from ..reruns.conditions import Conditions
from . import patched
from .event_log import WATCHING, EventLog, Request
from .files import before_each_write
from .surroundings import Surroundings

GROUP_VARIABLE = "TORCH_REDUCE_WATCHED_GROUP"
# If the reducer was killed, process $1 is unwinding, and gets the minute of oracles/watch.h.
GUARD = """exec 3<&0; (
  read -r _ <&3; left=60
  while [ ! -e "$0" ] && [ $left -gt 0 ] && kill -0 "$1"; do sleep 1; left=$((left - 1)); done
  kill -9 0) >/dev/null 2>&1 &"""


def end_with_the_reducer(folder: Path) -> None:
    """Launchers such as torchrun start process groups of their own, which nothing else ends."""
    if os.environ.get(GROUP_VARIABLE) == str(os.getpgrp()):
        return
    os.environ[GROUP_VARIABLE] = str(os.getpgrp())
    lifeline = os.open(folder / "lifeline", os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(lifeline, True)
    guard = ["/bin/sh", "-c", GUARD, str(folder / "ended"), str(os.getpid())]
    subprocess.run(guard, stdin=lifeline, check=True)
    os.close(lifeline)


def start(request: Request, events: EventLog, *, is_command: bool = False) -> Callable[[], Any]:
    """From now on this process and its forks report to the event log. Gives the watcher lazily."""
    conditions = Conditions(**request.rerun or {})
    surroundings = (
        Surroundings(conditions, events.folder, is_command=is_command)
        if request.rerun is not None
        else None
    )

    def run_setup() -> None:
        sys.path.append(str(Path(request.setup).parent))
        try:
            runpy.run_path(request.setup)
        except (Exception, SystemExit) as error:
            events.fail(f"the setup file {request.setup} fails: {type(error).__name__}: {error}")
        watch().already_set = part("..capture.settings", "changed_config")()

    def part(module: str, name: str) -> Any:
        return getattr(importlib.import_module(module, __package__), name)

    def watch() -> Any:
        importlib.import_module("torch._dynamo")  # Its hook asks for the watcher too.
        return only_watcher()

    @functools.cache
    def only_watcher() -> Any:
        tracer = surroundings and part(".tracer", "Tracer")(surroundings)
        return part(".watcher", "Watcher")(request, events, tracer)

    def hook(module: str, name: str) -> None:
        try:
            part(module, name)(watch)
        except Exception as error:
            events.fail(f"cannot watch this PyTorch: {type(error).__name__}: {error}")

    def after_torch() -> None:
        hook(".packages", "watch_archives")
        hook(".torchscript", "watch_torchscript")
        if request.setup:
            run_setup()
        if request.op_reference:
            watch()  # Dynamo's hook must not meet half-imported modules.
            hook("..eager.check", "watch_ops")

    after_import("torch._dynamo", lambda: hook(".hooks", "watch_compiles"))
    after_import("torch._inductor", lambda: hook(".packages", "watch_packages"))
    if request.surveys and request.backend == "eager":  # Another compiler is under test.
        after_import("torch.onnx", lambda: hook(".packages", "watch_onnx_exports"))
    after_import("torch", after_torch)
    return watch


def start_in(folder: Path) -> None:
    if not (folder / WATCHING).exists():  # The command is unwinding.
        return
    if "TORCH_REDUCE_UNWATCHED" in os.environ:  # It is the op check's reference.
        return
    request = Request(**json.loads((folder / "request.json").read_text()))
    keep_bytecode_in(request.bytecode)
    hasten_import_of_pytorch()
    if request.served:
        patched.restart_if_script_is_among(request.served)
        patched.serve(request.served)
        after_import("_pytest.assertion.rewrite", lambda: patched.keep_from_pytest(request.served))
    end_with_the_reducer(folder)
    events = EventLog(folder)
    if request.rerun is None:
        before_each_write(events.note_if_new)
    start(request, events, is_command=True)
