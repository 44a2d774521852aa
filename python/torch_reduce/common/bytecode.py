"""Where PyTorch has no bytecode and none can be written, each import of it compiles it anew."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path


def keep_bytecode_in(folder: str) -> None:
    """Only in that case, as in a read-only container. The first process decides for the others."""
    spec = importlib.util.find_spec("torch")
    if not folder or spec is None or not spec.cached or Path(spec.cached).exists():
        return
    can_write = not sys.dont_write_bytecode and os.access(Path(spec.origin or "").parent, os.W_OK)
    if Path(folder).is_dir() or not can_write:
        sys.pycache_prefix, sys.dont_write_bytecode = folder, False
