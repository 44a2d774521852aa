"""A worker's side of a run: prepares its folder, forks it, and reads its notes."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..syntax import dotted, find
from . import inside, sandbox
from .job import SCRIPT, Job, Mode, Setting
from .preloading import Preloader

LAUNCHER = Path(__file__).parents[2] / "launch.py"
READ_ON_IMPORT = ("TORCH", "PYTORCH", "TRITON", "OMP", "MKL", "ATEN", "CUDA")


@dataclasses.dataclass
class Run:
    end: sandbox.End
    events: list[dict[str, Any]]
    notes: Path
    last_words: str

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
        job.in_new_interpreter |= bool(variables)
        root = Path(tempfile.mkdtemp(dir=self.folder))
        try:
            self.prepare(job, root)
            is_plain = job.mode in (Mode.PLAIN, Mode.RECORDED) and not job.in_new_interpreter
            seconds = self.setting.plain_seconds if is_plain else self.setting.seconds
            log = root / "log"
            end = sandbox.run_apart(
                lambda: self.enter(job, root, variables), log, seconds, self.setting.memory
            )
            run = Run(end, read_events(root / "notes"), root / "notes", last_line(log))
            if not job.in_new_interpreter:
                self.preloader.learn(run.first("ended").get("modules", []), libraries)
            yield run
        finally:
            shutil.rmtree(root, ignore_errors=True)

    def prepare(self, job: Job, root: Path) -> None:
        (root / "notes").mkdir()
        if job.has_users_files:
            sandbox.mirror(Path(self.setting.folder), root / "work")
        (root / "work").mkdir(exist_ok=True)
        if job.mode is not Mode.GATHER:
            (root / "work" / SCRIPT).unlink(missing_ok=True)
            (root / "work" / SCRIPT).write_text(job.text, encoding="utf-8")
        given = {"job": dataclasses.asdict(job), "setting": dataclasses.asdict(self.setting)}
        (root / "job.json").write_text(json.dumps(given))

    def enter(self, job: Job, root: Path, variables: dict[str, str]) -> None:
        sandbox.confine(root, Path(self.setting.cache))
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
