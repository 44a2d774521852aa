"""The cache of environments: one for each wheel of PyTorch and interpreter."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
from pathlib import Path

from ..common.folders import cache_home
from . import index
from .installer import Installer

# Written last, so an environment that has it is whole.
LIST_OF_WHEELS = "wheels.txt"


def cache_folder() -> Path:
    return cache_home() / "releases"


class Environment:
    def __init__(self, release: str, installer: Installer) -> None:
        self.release, self.installer = release, installer
        self.wheels = index.wheels(release, installer)
        torch = next(wheel.place for wheel in self.wheels if wheel.package == "torch")
        key = hashlib.sha256(os.fsencode(f"{Path(installer.python).resolve()} {torch}")).hexdigest()
        self.folder = cache_folder() / f"{release}-{key[:8]}"

    def is_made(self) -> bool:
        return (self.folder / LIST_OF_WHEELS).exists()

    def download(self) -> int | None:
        """In bytes, if the index tells. What another environment has is in uv's cache."""
        lists = cache_folder().glob(f"*/{LIST_OF_WHEELS}")
        had = {place for file in lists for place in file.read_text().splitlines()}
        sizes = [wheel.size() for wheel in self.wheels if wheel.place not in had]
        return None if None in sizes else sum(filter(None, sizes))

    def make(self) -> None:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with Path(f"{self.folder}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.is_made():
                return
            shutil.rmtree(self.folder, ignore_errors=True)
            self.installer.make_environment(self.folder, f"torch=={self.release}")
            (self.folder / LIST_OF_WHEELS).write_text("\n".join(one.place for one in self.wheels))
