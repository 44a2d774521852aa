"""Imports once in a worker what its runs would each spend seconds on."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import os
from pathlib import Path

import torch

from ...internals.caches import digest_packages
from ..imports import is_library

CUDA_NOT_INITIALISED = 3


def has_started_cuda() -> bool:
    with contextlib.suppress(OSError):
        count = ctypes.byref(ctypes.c_int())
        return bool(ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(count) != CUDA_NOT_INITIALISED)
    return bool(torch.cuda.is_initialized())


def load(name: str) -> None:
    with contextlib.suppress(Exception, SystemExit):
        importlib.import_module(name)


def safe_before_fork(names: list[str]) -> list[str]:
    """CUDA does not survive a fork, so forks find out which imports start it."""
    safe: list[str] = []
    for _ in range(4):
        reading, writing = os.pipe()
        if (pid := os.fork()) == 0:
            for name in names:
                load(name)
                if has_started_cuda():
                    break
                os.write(writing, b".")
            os._exit(0)
        os.close(writing)
        with os.fdopen(reading, "rb") as progress:
            count = len(progress.read())
        os.waitpid(pid, 0)
        safe, names = safe + names[:count], names[count + 1 :]
        if not names:
            break
    return safe


class Preloader:
    """The workers share a list of modules for each set of libraries."""

    def __init__(self, shared: Path) -> None:
        self.shared = shared
        self.tried: set[str] = set()

    def list_for(self, libraries: list[str]) -> Path:
        return self.shared / f"modules-{'-'.join(libraries)[:200]}"

    def learn(self, modules: list[str], libraries: list[str]) -> None:
        """Without libraries, a program gets nothing but PyTorch's own, as its reader will."""
        own = [
            m for m in modules if libraries or m.startswith("torch_reduce.") or not is_library(m)
        ]
        new = [name for name in own if name not in self.tried]
        if new and torch.cuda.is_available():
            safe = safe_before_fork(new)
            self.tried |= set(new) - set(safe)
            new = safe
        with self.list_for(libraries).open("a") as file:
            file.write("".join(f"{name}\n" for name in new))

    def load(self, libraries: list[str]) -> None:
        with contextlib.suppress(FileNotFoundError):
            for name in self.list_for(libraries).read_text().split("\n")[:-1]:
                if name not in self.tried:
                    self.tried.add(name)
                    load(name)
        digest_packages()
        # Otherwise each fork's first collection would copy every page.
        gc.freeze()
