"""Tells the user's own code from libraries."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
OUR_NAMES = ("torch_reduce", "_torch_reduce")  # The second in a watched program.


@functools.cache
def is_users_file(file: str) -> bool:
    if file.startswith("<"):
        return file in ("<string>", "<stdin>")
    path = Path(file)
    if {"site-packages", "dist-packages"} & set(path.parts):
        return False
    cache = os.environ.get("TORCHINDUCTOR_CACHE_DIR")  # Inductor sets it once it writes there.
    if cache and path.is_relative_to(cache):
        return False
    libraries = [Path(sysconfig.get_path("stdlib")), PACKAGE]
    if "torch" in sys.modules:
        libraries.append(Path(sys.modules["torch"].__file__ or "").parent)
    return not any(path.is_relative_to(folder) for folder in libraries)


def is_users_module(name: str) -> bool:
    module = sys.modules.get(name)
    if module is None or name in ("__main__", "__mp_main__"):
        return True
    return is_users_file(vars(module).get("__file__") or "<built-in>")
