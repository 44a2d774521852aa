"""The cache of headers, probes and kernels that runs share. No entry of it can change a verdict."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import importlib.metadata
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import IO

import torch

from ..common.folders import bytes_in
from ..internals import core

MOST_BYTES = 2 << 30
SECONDS_BETWEEN_TRIMS = 600
# A run holds its folder's lock shared for as long as it lives.
HELD: list[IO[str]] = []


def file_identity(path: str | None) -> object:
    return path and (Path(path).resolve(), Path(path).stat().st_mtime_ns)


def toolchain() -> str:
    """Inductor names a binary by its source and flags, which an upgrade leaves as they are."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    packages = importlib.metadata.distributions(name="triton")
    parts = [
        sys.version,
        torch.__version__,
        file_identity(core.NATIVE_LIBRARY),
        file_identity(shutil.which(os.environ.get("CXX", "g++"))),
        [package.version for package in packages],
        sorted({line for line in lines if line.startswith(("flags", "Features", "model name"))}),
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def trim(root: Path, most_bytes: int = MOST_BYTES) -> None:
    """Whole folders go, since their files belong together: the longest unused first."""
    locks = sorted(root.glob("*.lock"), key=lambda lock: -lock.stat().st_mtime)
    for lock in locks:
        size = bytes_in(lock.with_suffix(""))
        if size > most_bytes:
            with lock.open("a") as file, contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
                continue
        most_bytes -= size


def claim(root: Path) -> Path:
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    stamp = root / "trimmed"
    if not stamp.exists() or time.time() - stamp.stat().st_mtime > SECONDS_BETWEEN_TRIMS:
        stamp.touch()
        trim(root)
    folder = root / toolchain()
    # NFS gives a shared lock only on a file that is open for reading.
    HELD.append(folder.with_suffix(".lock").open("w+"))
    fcntl.flock(HELD[-1], fcntl.LOCK_SH)
    folder.mkdir(exist_ok=True)
    return folder


def move_in(root: Path) -> dict[str, str]:
    """Sets the variables that point there, and returns them. Empty if it cannot be written."""
    try:
        folder = claim(root)
    except OSError:
        return {}
    variables = {
        "TMPDIR": str(folder),
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        "TRITON_CACHE_DIR": str(folder / "triton"),
    }
    os.environ.update(variables)
    tempfile.tempdir = None
    return variables
