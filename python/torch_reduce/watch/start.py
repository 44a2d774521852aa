"""Switches the watch on in a process. It imports PyTorch only once the program has."""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable

from . import patched
from .journal import WATCHING, Journal, Request

FOLDER_VARIABLE = "TORCH_REDUCE_WATCH"
GROUP_VARIABLE = "TORCH_REDUCE_WATCHED_GROUP"
# If the reducer was killed, process $1 is unwinding, and gets the minute of oracles/watch.h.
GUARD = """exec 3<&0; (
  read -r _ <&3; left=60
  while [ ! -e "$0" ] && [ $left -gt 0 ] && kill -0 "$1"; do sleep 1; left=$((left - 1)); done
  kill -9 0) >/dev/null 2>&1 &"""


class AfterImport:
    """A finder that only adds an action to the end of a module's import."""

    def __init__(self, name: str, action: Callable[[], object]) -> None:
        self.name, self.action, self.is_searching = name, action, False

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> Any:
        if name != self.name or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_act(module: object) -> None:
                del spec.loader.exec_module
                sys.meta_path.remove(self)
                execute(module)
                self.action()

            spec.loader.exec_module = execute_and_act
        return spec


def after_import(name: str, action: Callable[[], object]) -> None:
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, AfterImport(name, action))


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


def start(request: Request, journal: Journal) -> None:
    """From now on this process and its forks report their compiled calls to the journal."""

    def run_setup() -> None:
        sys.path.append(str(Path(request.setup).parent))
        try:
            runpy.run_path(request.setup)
        except (Exception, SystemExit) as error:
            journal.fail(f"the setup file {request.setup} fails: {type(error).__name__}: {error}")
        watch().set_by_setup = part("..capture.settings", "changed_config")()

    def part(module: str, name: str) -> Any:
        return getattr(importlib.import_module(module, __package__), name)

    @functools.cache
    def watch() -> Any:
        importlib.import_module("torch._dynamo")  # Its hook must not meet half-imported modules.
        return part(".watcher", "Watcher")(request, journal)

    def hook(module: str, name: str) -> None:
        try:
            part(module, name)(watch)
        except Exception as error:
            journal.fail(f"cannot watch this PyTorch: {type(error).__name__}: {error}")

    def after_torch() -> None:
        hook(".packages", "watch_archives")
        if request.setup:
            run_setup()

    after_import("torch._dynamo", lambda: hook(".hooks", "watch_compiles"))
    after_import("torch._dynamo.aot_compile", lambda: hook(".hooks", "watch_precompiled"))
    after_import("torch._inductor", lambda: hook(".packages", "watch_packages"))
    if request.surveys and request.backend == "eager":  # Another compiler is under test.
        after_import("torch.onnx", lambda: hook(".packages", "watch_onnx_exports"))
    after_import("torch", after_torch)


def start_from_environment() -> None:
    folder = Path(os.environ[FOLDER_VARIABLE])
    if not (folder / WATCHING).exists():  # The command is unwinding.
        return
    request = Request(**json.loads((folder / "request.json").read_text()))
    if request.served:
        patched.restart_if_script_is_among(request.served)
        patched.serve(request.served)
        after_import("_pytest.assertion.rewrite", lambda: patched.keep_from_pytest(request.served))
    end_with_the_reducer(folder)
    start(request, Journal(folder))
