"""Acts on a module as soon as the program has imported it, and never imports it first."""

from __future__ import annotations

import contextlib
import gc
import importlib.util
import sys
from collections.abc import Iterator
from typing import Any, Callable


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """A fifth of PyTorch's import goes on collections, which find next to nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class AfterImport:
    """A finder that only adds actions to the end of some modules' imports."""

    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[], object]]] = {}
        self.searched: set[str] = set()

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> Any:
        if name not in self.actions or name in self.searched:
            return None
        self.searched.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searched.remove(name)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_act(module: object) -> None:
                del spec.loader.exec_module
                with collector_paused():
                    execute(module)
                for action in self.actions.pop(name, ()):
                    action()

            spec.loader.exec_module = execute_and_act
        return spec


FINDER = AfterImport()


def after_import(name: str, action: Callable[[], object]) -> None:
    if name in sys.modules:
        action()
        return
    FINDER.actions.setdefault(name, []).append(action)
    if FINDER not in sys.meta_path:
        sys.meta_path.insert(0, FINDER)


def hasten_import_of_pytorch() -> None:
    for name in ("torch", "torch._dynamo", "torch._inductor.compile_fx"):
        after_import(name, lambda: None)
