"""Switches the guard on in a process. It imports PyTorch only once the job has."""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from ..common.imports import after_import
from ..results import Error
from .job import ACTIVE, Job, Settings


@functools.cache
def hook_dynamo() -> None:
    def hook() -> None:
        try:
            importlib.import_module(".hooks", __package__).guard_compiles()
        except Exception as error:
            for job in ACTIVE[-1:]:
                job.say(f"this process runs UNGUARDED: {type(error).__name__}: {error}")

    after_import("torch._dynamo", hook)


def start_in(logs: Path) -> None:
    """In each interpreter of `torch-reduce guard`."""
    ACTIVE.append(Job(Settings(**json.loads((logs / "guard.json").read_text())), logs))
    atexit.register(ACTIVE[-1].finish)
    hook_dynamo()


@contextlib.contextmanager
def guard(
    *,
    overhead: float = 3,
    on_fault: Literal["warn", "raise", "eager"] = "warn",
    output: str | os.PathLike[str] = "faults",
    max_disk: float = 20,
) -> Iterator[Job]:
    """Checks a sample of the runs of each graph that is compiled in the block.

    `overhead` is in percent of the block's time, and `max_disk` in GB.
    """
    if on_fault not in ("warn", "raise", "eager"):
        raise Error(f"on_fault takes 'warn', 'raise' or 'eager', not {on_fault!r}")
    if not 0 <= overhead <= 100 or not max_disk >= 0:
        raise Error("overhead must be from 0 to 100 percent, and max_disk at least 0")
    folder = Path(output).absolute()
    with guarding(Job(Settings(overhead, on_fault, str(folder), max_disk), folder / "logs")) as job:
        yield job


@contextlib.contextmanager
def guarding(job: Job) -> Iterator[Job]:
    ACTIVE.append(job)
    hook_dynamo()
    try:
        yield job
    finally:
        ACTIVE.remove(job)
        job.finish()
