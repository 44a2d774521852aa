"""Writes out what pytest does for one test: its fixtures, its parameters, and the call."""

from __future__ import annotations

import ast
import inspect
import sys
import types
from pathlib import Path
from typing import Any

from ...capture.neutral import users_vocabulary
from ..running.literals import is_constant, literal_of
from ..syntax import dotted, expression, find, last_name, rewritten, text_of
from .merging import Merger

MOST_TESTS = 20
BUILT_IN = {
    "tmp_path": "import pathlib, tempfile\n{} = pathlib.Path(tempfile.mkdtemp())",
    "tmpdir": "import tempfile\n{} = tempfile.mkdtemp()",
    "monkeypatch": "import pytest\n{} = pytest.MonkeyPatch()",
}


class Collector:
    def __init__(self) -> None:
        self.items: list[Any] = []

    def pytest_collection_finish(self, session: Any) -> None:
        self.items = [item for item in session.items if hasattr(item, "function")]


def mains_of_tests(arguments: list[str], failing: str, merger: Merger) -> list[ast.Module]:
    """`failing` is the test's id, where that is known."""
    import pytest

    collector = Collector()
    pytest.main([*arguments, "--collect-only", "-p", "no:cacheprovider"], plugins=[collector])
    items = [item for item in collector.items if item.nodeid == failing] or collector.items
    return [
        without_pytest(merger.of_main(Script(item, merger).tree())) for item in items[:MOST_TESTS]
    ]


class Script:
    def __init__(self, item: Any, merger: Merger) -> None:
        self.item, self.merger = item, merger
        self.lines: list[str] = []
        self.done: set[str] = set()

    def tree(self) -> ast.Module:
        item = self.item
        module = self.imported(item.module)
        if item.cls:
            method = repr(item.originalname) if hasattr(item.cls, "setUp") else ""
            self.lines.append(f"case = {module}.{item.cls.__qualname__}({method})")
            self.lines += ["case.setUp()"] * hasattr(item.cls, "setUp")
        for name in item.fixturenames:
            self.provide(name)
        wanted = [n for n in inspect.signature(item.function).parameters if n in self.done]
        owner = "case" if item.cls else module
        self.lines.append(f"{owner}.{item.originalname}({', '.join(f'{n}={n}_' for n in wanted)})")
        return ast.parse("\n".join(self.lines))

    def imported(self, module: Any) -> str:
        """By its file, since several may be called conftest."""
        file = Path(module.__file__)
        loaded = (m for m in self.merger.modules.values() if m and m.file == file)
        known = next(loaded, None) or (module.__package__ and self.merger.load(module.__name__))
        known = known or self.merger.add(f"file{len(self.merger.modules)}", "", file)
        alias = known.name.replace(".", "_") + "__"
        self.lines.append(f"import {known.name} as {alias}")
        return alias

    def provide(self, name: str) -> None:
        if name in self.done or name == "request":
            return
        self.done.add(name)
        parameters = getattr(getattr(self.item, "callspec", None), "params", {})
        fixture = (self.item._fixtureinfo.name2fixturedefs.get(name) or [None])[-1]
        function = inspect.unwrap(fixture.func) if fixture else None
        if function is None or function.__module__.startswith("_pytest"):
            if name in parameters:
                self.lines.append(f"{name}_ = {self.parameter(name, parameters[name])}")
            else:
                self.lines.append(BUILT_IN.get(name, "{} = None").format(f"{name}_"))
            return
        if "-packages/" in function.__code__.co_filename:  # A plugin's.
            self.lines.append(f"{name}_ = None")
            return
        arguments = []
        for needed in fixture.argnames:
            self.provide(needed)
            if needed == "request":
                value = self.parameter(name, parameters.get(name))
                self.lines.append(f"import types\nrequest_ = types.SimpleNamespace(param={value})")
            arguments.append(f"{needed}={needed}_")
        namespace = function.__globals__
        home: Any = sys.modules.get(namespace["__name__"])
        if home is None or vars(home) is not namespace:
            home = types.SimpleNamespace(**namespace)
        owner = "case" if "." in function.__qualname__ else self.imported(home)
        call = f"{owner}.{function.__name__}({', '.join(arguments)})"
        if inspect.isgeneratorfunction(function):
            # Its name keeps it from being closed.
            self.lines.append(f"{name}_fixture = {call}")
            call = f"next({name}_fixture)"
        self.lines.append(f"{name}_ = {call}")

    def parameter(self, name: str, value: Any) -> str:
        if is_constant(value) and self.spelled(value) == (literal_of(value) or repr(value)):
            return self.spelled(value)
        home, path = getattr(value, "__module__", None), getattr(value, "__name__", "<")
        if home in sys.modules and getattr(sys.modules[home], path, None) is value:
            if home == self.item.module.__name__:
                return f"{self.imported(self.item.module)}.{path}"
            self.lines.append(f"import {home}")
            return f"{home}.{path}"
        return self.from_marks(name) or self.spelled(value)

    def spelled(self, value: Any) -> str:
        self.lines.append("import torch")
        return users_vocabulary().neutral_in(literal_of(value) or repr(value))

    def from_marks(self, name: str) -> str:
        """Takes the value from the list that the test's own decorator gives."""
        module = self.merger.modules[self.imported_name()]
        assert module is not None
        tests = find(module.scopes.tree, ast.FunctionDef)
        marks = [d for t in tests if t.name == self.item.originalname for d in t.decorator_list]
        for mark in marks:
            if not isinstance(mark, ast.Call) or last_name(mark.func) != "parametrize":
                continue
            given = ast.literal_eval(mark.args[0])
            names = given.replace(",", " ").split() if isinstance(given, str) else list(given)
            if name in names:
                rows = next(
                    m.args[1] for m in self.item.iter_markers("parametrize") if m.args[0] == given
                )
                value = self.item.callspec.params[name]
                column = f"[{names.index(name)}]" * (len(names) > 1)
                cells = [row[names.index(name)] if column else row for row in rows]
                row = next((i for i, cell in enumerate(cells) if cell is value), 0)
                alias = self.imported(self.item.module)
                own = {
                    node: expression(f"{alias}.{node.id}")
                    for node in find(mark.args[1], ast.Name)
                    if module.scopes.variable_of[node].scope is module.scopes.tree
                    and module.scopes.variable_of[node].bindings
                }
                return f"list({text_of(rewritten(mark.args[1], own))})[{row}]{column}"
        return ""

    def imported_name(self) -> str:
        file = Path(self.item.module.__file__)
        return next(name for name, m in self.merger.modules.items() if m and m.file == file)


def without_pytest(tree: ast.Module) -> ast.Module:
    """A fixture cannot be called while it is one."""
    changes: dict[ast.AST, list[ast.AST]] = {}
    for node in ast.walk(tree):
        for decorator in getattr(node, "decorator_list", []):
            name = dotted(getattr(decorator, "func", decorator))
            if name.startswith(("pytest.", "mark.")) or name == "fixture":
                changes[decorator] = []
    return rewritten(tree, changes)
