"""Where the product keeps what outlasts a run."""

from __future__ import annotations

import os
from pathlib import Path


def cache_home() -> Path:
    given = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (given if given.is_absolute() else Path.home() / ".cache") / "torch-reduce"
