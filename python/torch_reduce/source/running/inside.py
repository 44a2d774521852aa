"""The process of one run: runs the program as `__main__`, and notes what became of it."""

from __future__ import annotations

import ast
import builtins
import json
import os
import random
import runpy
import select
import sys
import traceback
import types
from pathlib import Path
from typing import Any

import numpy
import torch
import torch._dynamo

from ...common.errors import is_own_check
from ...common.vocabulary import Vocabulary
from ...internals.caches import use_empty_graph_caches
from ...internals.warming import compile_once
from ...watch import start as watch
from ...watch.event_log import EventLog, Request
from ...watch.global_state import Streams, same_streams
from ...watch.places import exception_fault, lines_in
from ..compiling import OBSERVE, SURVEY
from ..gathering.commands import gather
from ..libraries import with_library_code
from .job import SCRIPT, Job, Mode, Setting
from .observations import Observations
from .recorder import Recorder


class Notes(EventLog):
    """Nobody outside waits to end this process, and a check may need the rest of its run."""

    def __init__(self, folder: Path, script: Path, *, goes_on: bool) -> None:
        super().__init__(folder)
        self.script, self.goes_on, self.has_fault = str(script), goes_on, False

    def lines_of(self, frames: traceback.StackSummary) -> list[int | None]:
        return [frame.lineno for frame in frames if frame.filename == self.script]

    def tell(self, event: str, **fields: Any) -> None:
        if event == "fault":
            self.has_fault = True
            fields["lines"] = lines_in(self.script)
        super().tell(event, **fields)

    def halt(self) -> None:
        if not (self.goes_on and self.has_fault):
            os._exit(0)
        self.activities.clear()
        self.write_status()
        self.is_over = True


def seed_streams(seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    numpy.random.seed(seed % 2**32)


def streams_drawn_since(start: Streams) -> list[str]:
    now = Streams()
    moved = {
        "torch": not same_streams(start.torch, now.torch) or len(now.torch) > len(start.torch),
        "random": start.python != now.python,
        "numpy": start.numpy != now.numpy,
    }
    return [name for name, has_moved in moved.items() if has_moved]


def execute(code: str | ast.Module, module: types.ModuleType, notes: Notes) -> dict[str, Any]:
    """How it ended."""
    try:
        exec(compile(code, notes.script, "exec", dont_inherit=True), vars(module))
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code:
            traceback.print_exc()
            frames = traceback.extract_tb(error.__traceback__)
            lines = notes.lines_of(frames)
            is_check = is_own_check(error, notes.script)
            return {"error": exception_fault(error, "run"), "lines": lines, "is_check": is_check}
    return {}


def run_program(job: Job, setting: Setting, notes: Notes) -> dict[str, Any]:
    watcher = None
    if job.mode is not Mode.AS_IT_IS:
        request = Request(
            checks_graphs=job.mode is Mode.WATCHED,
            rerun={"compiles": job.compiles, **job.conditions},
            rtol=setting.rtol,
            atol=setting.atol,
            **job.watch,
        )
        watcher = watch.start(request, notes)()
    use_empty_graph_caches(notes.folder / "caches")
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = notes.script
    sys.argv = [SCRIPT]
    vocabulary = Vocabulary(job.text)
    observations = Observations(vocabulary, watcher.note_value if watcher else lambda _: None)
    vars(builtins).update({OBSERVE: observations.observe, SURVEY: observations.survey})
    recorder = Recorder(vars(module), vocabulary) if job.mode is Mode.RECORDED else None
    seed_streams(setting.seed)
    streams = Streams()
    process = os.getpid()
    end = execute(recorder.instrumented(job.text) if recorder else job.text, module, notes)
    if os.getpid() != process:  # Another rank, which the program has forked.
        os._exit(int(bool(end)))
    if watcher:
        watcher.finish(is_failing="error" in end)
    if recorder:
        return {**end, "recording": recorder.finish().to_json()}
    if job.mode is Mode.PLAIN:
        observations.save(notes.folder / "observations.pt")
        return {**end, "marked": observations.summary(), "streams": streams_drawn_since(streams)}
    if job.expected and not end:
        return {"differences": observations.differences_from(Path(job.expected))}
    return end


def new_modules(known: set[str], own_folders: tuple[str, ...]) -> list[str]:
    """The installed ones, which a worker can import once for all of its forks."""
    files = {n: getattr(m, "__dict__", {}).get("__file__") for n, m in list(sys.modules.items())}
    return [
        name
        for name, file in files.items()
        if name not in known
        and isinstance(file, str)
        and ("-packages/" in file or not file.startswith(own_folders))
    ]


def wait_for_job(folder: str, pipe: int, *, compiles: bool) -> None:
    """Starts CUDA meanwhile, and the compiler too unless the job has come by then."""
    known = set(sys.modules)
    if torch.cuda.is_available():
        torch.ones(1, device="cuda")
        if compiles and not select.select([pipe], [], [], 0)[0]:
            compile_once("cuda")
    os.read(pipe, 1)
    main(folder, known)


def main(folder: str, known: set[str] | None = None) -> None:
    """`known` are the modules that the process has inherited."""
    root, known = Path(folder), known or set(sys.modules)
    given = json.loads((root / "job.json").read_text())
    job, setting = Job(**given["job"]), Setting(**given["setting"])
    job.mode = Mode(job.mode)
    notes = Notes(root / "notes", Path(given["script"]), goes_on=job.goes_on)
    if job.in_new_interpreter and setting.setup:
        sys.path.append(str(Path(setting.setup).parent))
        runpy.run_path(setting.setup)
    os.chdir(given["folder"])
    sys.path.insert(0, given["folder"])
    notes.tell("began")
    if job.mode is Mode.GATHER:
        end = gather(job.command)
    elif job.mode is Mode.INLINE:
        end = {"texts": with_library_code(job.text)}
    else:
        end = run_program(job, setting, notes)
    modules = new_modules(known, (folder, setting.folder, setting.cache))
    notes.tell("ended", modules=modules, **end)
    sys.stdout.flush()
    os._exit(0)
