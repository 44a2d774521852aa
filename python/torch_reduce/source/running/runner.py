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
from typing import Any, NamedTuple

from ...common.isolation import isolate, refusals_in
from ...reruns.trace import Trace
from ..syntax import dotted, find
from . import inside, limits
from .job import SCRIPT, Job, Mode, Setting
from .preloading import Preloader

LAUNCHER = Path(__file__).parents[2] / "launch.py"
SECONDS_WITHOUT_GPUS = 0.5  # After that, a CUDA context is the cheaper.
# Such a program may overlap its kernels, or fork before it starts CUDA.
NEEDS_OWN_CONTEXT = re.compile("Stream|distributed|multiprocessing|fork")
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


class Spare(NamedTuple):
    """The process of a later run, which has its CUDA context by then."""

    root: Path
    fork: limits.Fork
    pipe: tuple[int, int]  # A byte on it starts the job.


class Runner:
    def __init__(self, setting: Setting, folder: Path) -> None:
        self.setting, self.folder = setting, folder
        self.preloader = Preloader(Path(setting.shared))
        self.spares: dict[bool, Spare] = {}  # By whether it is for a job that compiles.

    @contextlib.contextmanager
    def run(self, job: Job, libraries: list[str]) -> Iterator[Run]:
        """The run's files last as long as the block."""
        self.preloader.load(libraries)
        variables = early_variables(job.text)
        job.in_new_interpreter = bool(variables)
        is_usual = not (libraries or variables or job.hides_gpus or job.mode is Mode.GATHER)
        is_usual = is_usual and not NEEDS_OWN_CONTEXT.search(job.text)
        uses_spares = is_usual and "cuda" in job.text
        spare = self.spares.pop(job.compiles, None) if uses_spares else None
        root = spare.root if spare else self.new_root()
        try:
            self.prepare(job, root)
            if spare:
                os.write(spare.pipe[1], b".")
                for each in spare.pipe:
                    os.close(each)
            work = functools.partial(self.enter, job, root, variables, is_usual=is_usual)
            fork = spare.fork if spare else limits.Fork(work, root / "log")
            if uses_spares and self.setting.keeps_spares:
                for compiles in {False, True} - self.spares.keys():
                    self.spares[compiles] = self.start_spare(compiles=compiles)
            end = fork.wait(self.seconds_for(job), self.setting.memory)
            notes, log = root / "notes", root / "log"
            script = self.script_of(root)
            run = Run(end, read_events(notes), notes, last_line(log), script, refusals_in(root))
            if not job.in_new_interpreter:
                self.preloader.learn(run.first("ended").get("modules", []), libraries)
            yield run
        finally:
            shutil.rmtree(root, ignore_errors=True)

    def seconds_for(self, job: Job) -> float:
        if job.hides_gpus:
            return SECONDS_WITHOUT_GPUS
        is_plain = job.mode in (Mode.PLAIN, Mode.RECORDED) and not job.in_new_interpreter
        return self.setting.plain_seconds if is_plain else self.setting.seconds

    def new_root(self) -> Path:
        root = Path(tempfile.mkdtemp(dir=self.folder))
        (root / "notes").mkdir()
        (root / "work").mkdir()
        (root / "work" / SCRIPT).touch()
        return root

    def folder_of(self, root: Path) -> Path:
        given = Path(self.setting.folder)
        return (given if given.is_dir() else root / "work").resolve()

    def script_of(self, root: Path) -> Path:
        """The path at which the program finds itself."""
        # Only in isolation can it lie beside the user's files, where `__file__` leads to them.
        folder = self.folder_of(root) if self.setting.isolation else (root / "work").resolve()
        return folder / SCRIPT

    def prepare(self, job: Job, root: Path) -> None:
        (root / "work" / SCRIPT).write_text(job.text, encoding="utf-8")
        given = {"job": dataclasses.asdict(job), "setting": dataclasses.asdict(self.setting)}
        places = {"folder": str(self.folder_of(root)), "script": str(self.script_of(root))}
        (root / "job.json").write_text(json.dumps({**given, **places}))

    def confine(self, root: Path, *, places_script: bool, is_usual: bool) -> None:
        os.environ.update(self.setting.variables)
        if is_usual:  # It halves the time for a new CUDA context.
            os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")
        if policy := self.setting.isolation:
            placed = (
                {str(self.script_of(root)): str(root / "work" / SCRIPT)} if places_script else {}
            )
            writable = [*policy["writable"], str(root / "notes")]
            isolate(root, {**policy, "writable": writable, "placed": placed})

    def enter(self, job: Job, root: Path, variables: dict[str, str], *, is_usual: bool) -> None:
        if job.hides_gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self.confine(root, places_script=job.mode is not Mode.GATHER, is_usual=is_usual)
        if job.in_new_interpreter:
            words = [sys.executable, str(LAUNCHER), "source.running.inside", str(root)]
            os.execve(sys.executable, words, {**os.environ, **variables})
        inside.main(str(root))

    def start_spare(self, *, compiles: bool) -> Spare:
        root, pipe = self.new_root(), os.pipe()

        def work() -> None:
            self.confine(root, places_script=True, is_usual=True)
            inside.wait_for_job(str(root), pipe[0], compiles=compiles)

        return Spare(root, limits.Fork(work, root / "log"), pipe)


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
