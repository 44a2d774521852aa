"""What a program imports, and which of that a reproducer should do without."""

from __future__ import annotations

import ast
import functools
import importlib.util
import sys
import sysconfig

from .scopes import Scopes
from .syntax import IMPORTS, but, find, text_of

PYTORCH = {"torch", "triton", "numpy"}


@functools.cache
def is_standard(package: str) -> bool:
    if names := getattr(sys, "stdlib_module_names", None):
        return package in names
    spec = importlib.util.find_spec(package) if package.isidentifier() else None
    origin = (spec and spec.origin) or ""
    is_inside = origin.startswith(sysconfig.get_path("stdlib")) and "-packages" not in origin
    return is_inside or origin in ("built-in", "frozen")


def is_library(module: str) -> bool:
    package = module.partition(".")[0]
    return package not in PYTORCH and not is_standard(package)


def module_of(alias: ast.alias, statement: ast.AST) -> str:
    return getattr(statement, "module", None) or alias.name


def library_aliases(scopes: Scopes) -> list[ast.alias]:
    aliases = find(scopes.tree, ast.alias)
    return [alias for alias in aliases if is_library(module_of(alias, scopes.parent[alias]))]


def libraries_of(scopes: Scopes) -> list[str]:
    modules = (module_of(alias, scopes.parent[alias]) for alias in library_aliases(scopes))
    return sorted({module.partition(".")[0] for module in modules})


def with_imports(tree: ast.Module, more: list[ast.stmt]) -> ast.Module:
    """Adds imports to those that open the program, each once and grouped by module."""
    count = next((i for i, each in enumerate(tree.body) if not isinstance(each, IMPORTS)), None)
    opening, rest = tree.body[:count], tree.body[count:] if count is not None else []
    merged: dict[str, ast.stmt] = {}
    for statement in (*opening, *more):
        if isinstance(statement, ast.Import):
            merged |= {text_of(alias): ast.Import([alias]) for alias in statement.names}
        elif isinstance(statement, ast.ImportFrom):
            is_star = statement.names[0].name == "*"
            key = f"from {statement.module} {is_star}"
            names = [*getattr(merged.get(key), "names", []), *statement.names]
            merged[key] = but(statement, names=list({text_of(n): n for n in names}.values()))

    def rank(statement: ast.stmt) -> tuple[bool, bool, bool, bool]:
        module = module_of(find(statement, ast.alias)[0], statement)
        is_from = isinstance(statement, ast.ImportFrom)
        is_other = not is_standard(module.partition(".")[0])
        return module != "__future__", is_other, is_library(module), is_from

    return but(tree, body=[*sorted(merged.values(), key=rank), *rest])
