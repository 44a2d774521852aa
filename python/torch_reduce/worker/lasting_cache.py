"""The cache of headers, probes and kernels that runs share. No entry of it can change a verdict."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import importlib.metadata
import os
import shlex
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import IO, Any

import torch

MOST_BYTES = 2 << 30
SECONDS_BETWEEN_TRIMS = 600
PROBE_PREFIX = "works-"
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
        file_identity(torch._C.__file__),
        file_identity(shutil.which(os.environ.get("CXX", "g++"))),
        [package.version for package in packages],
        sorted({line for line in lines if line.startswith(("flags", "Features", "model name"))}),
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # Another run is at work.
                total += Path(parent, name).lstat().st_size
    return total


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
    HELD.append(folder.with_suffix(".lock").open("w"))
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


def keep_timings_out(scratch: Path) -> None:
    """What an autotuner chose in one run must not decide which kernel another run tests."""
    from torch._inductor import codecache, config

    config.autotune_local_cache = False
    cache: Any = codecache.CacheBase
    cache.get_local_cache_path = staticmethod(lambda: scratch / "autotuned" / "choices")


def build_atomically() -> None:
    """Workers are killed at any moment, and Inductor would take half a binary for a whole one."""
    from torch._inductor import cpp_builder

    builder: Any = cpp_builder
    compile_in_place = builder.run_compile_cmd

    def compile_aside(command: str, *args: Any, **kwargs: Any) -> Any:
        words = shlex.split(command)
        if "-o" not in words[:-1] or not Path(words[words.index("-o") + 1]).is_absolute():
            return compile_in_place(command, *args, **kwargs)
        place = words.index("-o") + 1
        target, words[place] = words[place], f"{words[place]}.{os.getpid()}.partial"
        result = compile_in_place(shlex.join(words), *args, **kwargs)
        Path(words[place]).replace(target)
        return result

    builder.run_compile_cmd = compile_aside


def remember_probes() -> None:
    """In PyTorch 2.11, each fork would start an interpreter for each instruction set it tries."""
    from torch._inductor import cpu_vec_isa

    unit_type: Any = cpu_vec_isa.VecISA
    probe, folder = unit_type.check_build, Path(tempfile.gettempdir())

    def probe_once(unit: Any, code: str) -> bool:
        identity = repr([toolchain(), unit.build_arch_flags(), code])
        marker = folder / f"{PROBE_PREFIX}{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        if not marker.exists() and probe(unit, code):
            marker.touch()
        return marker.exists()

    unit_type.check_build = probe_once


def has_probes() -> bool:
    return any(Path(tempfile.gettempdir()).glob(f"{PROBE_PREFIX}*"))
