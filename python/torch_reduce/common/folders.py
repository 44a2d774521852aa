"""Where the product keeps what outlasts a run."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


def cache_home() -> Path:
    given = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (given if given.is_absolute() else Path.home() / ".cache") / "torch-reduce"


def bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # Another run is at work.
                total += Path(parent, name).lstat().st_size
    return total
