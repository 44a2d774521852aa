"""Runs a program as a patch would leave it, while its own files stay as they are."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import io
import linecache
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

MAIN = Path(__file__).parent / "startup/patched_main.py"
real_path = functools.cache(os.path.realpath)


def serve(served: dict[str, str]) -> None:
    """For each real path, Python reads its code from the other file, and keeps no bytecode."""
    loader, open_code = importlib.machinery.SourceFileLoader, io.open_code
    get_code = loader.get_code

    def open_served(path: str) -> Any:
        other = served.get(real_path(path))
        if other is not None:
            # Triton and `inspect` read a function's text by its line numbers.
            text = importlib.util.decode_source(Path(other).read_bytes())
            linecache.cache[path] = (len(text), None, io.StringIO(text).readlines(), path)
        return open_code(other or path)

    def get_served_code(self: Any, fullname: str) -> Any:
        if real_path(self.path) not in served:
            return get_code(self, fullname)
        with open_served(self.path) as file:
            return self.source_to_code(file.read(), self.path)

    io.open_code = open_served
    loader.get_code = get_served_code  # type: ignore[method-assign]


def keep_from_pytest(served: dict[str, str]) -> None:
    """Its importer reads a test's file by itself, and would cache the patched code beside it."""
    importer = sys.modules["_pytest.assertion.rewrite"].AssertionRewritingHook
    find_spec = importer.find_spec

    def find_unless_served(*args: Any, **kwargs: Any) -> Any:
        spec = find_spec(*args, **kwargs)
        return None if spec and real_path(spec.origin) in served else spec

    importer.find_spec = find_unless_served


def restart_if_script_is_among(served: dict[str, str]) -> None:
    """The interpreter opens its script in C, where nothing can be put in between."""
    if real_path(sys.argv[0]) in served:
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        os.execv(sys.executable, [sys.executable, *flags, str(MAIN), *sys.argv])
