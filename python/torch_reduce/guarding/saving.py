"""Saves a fault as a folder that is either whole or absent. docs/formats.md describes it."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import shutil
import time
from dataclasses import asdict
from pathlib import Path
from typing import Callable

import torch

from ..common.errors import Unusable
from ..common.folders import bytes_in
from ..judging.fault import Fault
from ..watch.capturing import Captures
from ..watch.event_log import Place
from ..watch.graph_check import GraphCheck
from .job import Settings

FORMAT = 1
PARTIAL = ".partial"
LONGEST_WAIT = 30
BYTES_FOR_OP = 2048  # In the text of a capture.


def name_of(code: str, place: Place, fault: Fault) -> str:
    """The same for each rank, and for a job that is started again."""
    identity = ascii((code, fault.kind, place.test, torch.__version__))
    words = re.findall(r"[A-Za-z0-9_]+", place.test.rpartition("::")[2] or place.function)
    return f"{'_'.join(words)[:60]}-{fault.kind}-{hashlib.sha1(identity.encode()).hexdigest()[:8]}"


def require_room(check: GraphCheck, settings: Settings) -> None:
    output = Path(settings.output)
    needed = sum(memory.bytes for memory in check.snapshot.memories)
    needed += BYTES_FOR_OP * check.graph.ops
    used = sum(bytes_in(each.parent) for each in output.glob("*/fault.json"))
    if used + needed > settings.max_disk * 1e9:
        raise Unusable(f"the faults would take more than {settings.max_disk:g} GB (--max-disk)")
    if needed > shutil.disk_usage(output).free / 2:  # The job needs it for its checkpoints.
        raise Unusable("it would take more than half of the free disk")


def write(
    folder: Path, check: GraphCheck, place: Place, fault: Fault, log: Callable[[str], None]
) -> None:
    tensors = folder / "tensors"
    tensors.mkdir()
    captures = Captures(tensors, folder, {}, log, has_setup=False)
    captures.add_graph(check, gradients=place.in_backward)
    if not captures.files:
        raise Unusable("; ".join(captures.reasons))
    for capture in captures.files:
        for key in ("file", "backend"):
            capture[key] = capture[key].removeprefix(f"{folder}/")
    description = {
        "format": FORMAT,
        "pytorch": torch.__version__,
        "device": check.device,
        "place": place,
        "fault": fault,
        "tensors": {file.name: file.stat().st_size for file in tensors.iterdir()},
        **captures.as_fields(),
    }
    (folder / "fault.json").write_text(json.dumps(description, default=asdict))
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb") as opened:  # A disk may say only now that it is full.
            os.fsync(opened.fileno())


def save(
    check: GraphCheck,
    name: str,
    place: Place,
    fault: Fault,
    settings: Settings,
    log: Callable[[str], None],
) -> Path:
    """It raises if it cannot."""
    output = Path(settings.output)
    folder, partial = output / name, output / PARTIAL
    if folder.exists():
        return folder
    output.mkdir(parents=True, exist_ok=True)
    # One process saves at a time. So the bound holds, and a partial folder is a dead one's.
    with (output / ".lock").open("w") as lock:
        take_turn(lock.fileno(), folder)
        if folder.exists():
            return folder
        shutil.rmtree(partial, ignore_errors=True)
        try:
            require_room(check, settings)
            partial.mkdir(mode=0o700)  # It holds the job's weights and data.
            write(partial, check, place, fault, log)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder


def take_turn(lock: int, folder: Path) -> None:
    deadline = time.monotonic() + LONGEST_WAIT
    while not folder.exists():
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise Unusable("another process is saving a fault there") from None
            time.sleep(0.1)
