"""Runs a program as a patch would leave it, while its own files stay as they are."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import importlib.machinery
import importlib.util
import io
import linecache
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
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


def codes_in(code: CodeType, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, CodeType]]:
    """Each with a name that does not depend on line numbers."""
    seen: collections.Counter[Any] = collections.Counter()
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            name = inner.co_name, inner.co_varnames[: inner.co_argcount]
            seen[name] += 1
            yield (*path, name, seen[name]), inner
            yield from codes_in(inner, (*path, name, seen[name]))


def instructions(code: CodeType) -> list[Any]:
    inner = [instructions(each) for each in code.co_consts if isinstance(each, CodeType)]
    return [code.co_code, code.co_names, inner]


class Originals:
    """Plain runs take the functions as they were, so an edit that changes what one computes shows
    as a fault."""

    def __init__(self, unpatched: dict[str, str], served: dict[str, str]) -> None:
        self.files = {real_path(path) for path in unpatched}
        self.before: dict[CodeType, CodeType] = {}
        self.functions: list[FunctionType] | None = None  # None until they are looked for again.
        for path, original in unpatched.items():
            old, new = (
                dict(codes_in(compile(Path(file).read_bytes(), path, "exec", dont_inherit=True)))
                for file in (original, served.get(path, path))
            )
            for name in old.keys() & new.keys():
                can_swap = old[name].co_freevars == new[name].co_freevars
                if can_swap and instructions(old[name]) != instructions(new[name]):
                    self.before[new[name]] = old[name]

    def edited_functions(self) -> list[FunctionType]:
        if self.functions is None:
            self.functions = [
                each
                for each in (gc.get_objects() if self.before else ())
                if type(each) is FunctionType and real_path(each.__code__.co_filename) in self.files
            ]
        # Dynamo's rewritten code keeps the file's name, and need not be hashable.
        edited = list(self.before)
        return [function for function in self.functions if function.__code__ in edited]

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        edited = [(function, function.__code__) for function in self.edited_functions()]
        for function, code in edited:
            function.__code__ = self.before[code]
        try:
            yield
        finally:
            for function, code in edited:
                function.__code__ = code
