"""A worker's side of a run: prepares its folder, forks it, and reads its notes."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...common.isolation import isolate, refusals_in
from ...reruns.trace import Trace
from ..syntax import dotted, find
from . import inside, limits
from .job import SCRIPT, Job, Mode, Setting
from .preloading import Preloader

LAUNCHER = Path(__file__).parents[2] / "launch.py"
SECONDS_WITHOUT_GPUS = 0.5  # After that, a CUDA context is the cheaper.
MANY_STREAMS = re.compile("Stream|distributed")
READ_ON_IMPORT = ("TORCH", "PYTORCH", "TRITON", "OMP", "MKL", "ATEN", "CUDA")


@dataclasses.dataclass
class Run:
    end: limits.End
    events: list[dict[str, Any]]
    notes: Path
    last_words: str
    script: Path
    refusals: list[str]

    @functools.cached_property
    def trace(self) -> Trace:
        ended = self.first("ended")
        return Trace(
            self.notes, self.notes.parent / "log", ends_well=bool(ended) and "error" not in ended
        )

    def first(self, event: str) -> dict[str, Any]:
        return next((each for each in self.events if each["event"] == event), {})


def early_variables(text: str) -> dict[str, str]:
    """Settings that the program makes, and that a fork has read long before."""
    pairs = []
    tree = ast.parse(text)
    for statement in find(tree, ast.Assign):
        target = statement.targets[0]
        if isinstance(target, ast.Subscript) and dotted(target.value).endswith("environ"):
            pairs.append([target.slice, statement.value])
    calls = find(tree, ast.Call)
    pairs += [call.args for call in calls if dotted(call.func).endswith("environ.setdefault")]
    constants = [[str(n.value) for n in pair if isinstance(n, ast.Constant)] for pair in pairs]
    return {p[0]: p[1] for p in constants if len(p) == 2 and p[0].startswith(READ_ON_IMPORT)}


class Runner:
    def __init__(self, setting: Setting, folder: Path) -> None:
        self.setting, self.folder = setting, folder
        self.preloader = Preloader(Path(setting.shared))

    @contextlib.contextmanager
    def run(self, job: Job, libraries: list[str]) -> Iterator[Run]:
        """The run's files last as long as the block."""
        self.preloader.load(libraries)
        variables = early_variables(job.text)
        job.in_new_interpreter = bool(variables)
        root = Path(tempfile.mkdtemp(dir=self.folder))
        try:
            script = self.prepare(job, root)
            is_plain = job.mode in (Mode.PLAIN, Mode.RECORDED) and not job.in_new_interpreter
            seconds = self.setting.plain_seconds if is_plain else self.setting.seconds
            seconds = SECONDS_WITHOUT_GPUS if job.hides_gpus else seconds
            log = root / "log"
            has_one_stream = not libraries and not MANY_STREAMS.search(job.text)
            enter = functools.partial(self.enter, job, root, script, variables, has_one_stream)
            end = limits.run_apart(enter, log, seconds, self.setting.memory)
            notes = root / "notes"
            run = Run(end, read_events(notes), notes, last_line(log), script, refusals_in(root))
            if not job.in_new_interpreter:
                self.preloader.learn(run.first("ended").get("modules", []), libraries)
            yield run
        finally:
            shutil.rmtree(root, ignore_errors=True)

    def prepare(self, job: Job, root: Path) -> Path:
        """Returns the path at which the program finds itself."""
        (root / "notes").mkdir()
        (root / "work").mkdir()
        (root / "work" / SCRIPT).write_text(job.text, encoding="utf-8")
        has_folder = Path(self.setting.folder).is_dir()
        folder = Path(self.setting.folder) if has_folder else root / "work"
        # Only in isolation can it lie beside the user's files, where `__file__` leads to them.
        script = (folder if self.setting.isolation else root / "work").resolve() / SCRIPT
        given = {"job": dataclasses.asdict(job), "setting": dataclasses.asdict(self.setting)}
        given_places = {"folder": str(folder.resolve()), "script": str(script)}
        (root / "job.json").write_text(json.dumps({**given, **given_places}))
        return script

    def enter(
        self, job: Job, root: Path, script: Path, variables: dict[str, str], has_one_stream: bool
    ) -> None:
        os.environ.update(self.setting.variables)
        if job.hides_gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        if has_one_stream:  # It halves the time for a new CUDA context.
            os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")
        if policy := self.setting.isolation:
            placed = {} if job.mode is Mode.GATHER else {str(script): str(root / "work" / SCRIPT)}
            writable = [*policy["writable"], str(root / "notes")]
            isolate(root, {**policy, "writable": writable, "placed": placed})
        if job.in_new_interpreter:
            words = [sys.executable, str(LAUNCHER), "source.running.inside", str(root)]
            os.execve(sys.executable, words, {**os.environ, **variables})
        inside.main(str(root))


def read_events(notes: Path) -> list[dict[str, Any]]:
    events = []
    with contextlib.suppress(OSError, ValueError):  # The program has removed it, or died in a line.
        for line in (notes / "events.jsonl").read_text().splitlines():
            events.append(json.loads(line))
    return events


def last_line(log: Path) -> str:
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 2000))
        return file.read().decode(errors="replace").strip().rpartition("\n")[2]
    return ""
