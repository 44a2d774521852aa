"""Removes what an edit leaves without use, which would otherwise cost a check for each piece."""

from __future__ import annotations

import ast
from collections.abc import Container, Sequence

from .compiling import COMPILERS, OBSERVE, words_leading_to
from .scopes import Scopes
from .syntax import DEFINITIONS, dotted, find, last_name, rewritten, text_of

Key = tuple[str, str]
ATTRIBUTE = "."
EFFECTS = {"backward", "grad", "append", "pop", "step", "update", "setdefault"}


def unused(scopes: Scopes) -> dict[Key, list[ast.AST]]:
    """The bindings of each variable, and of each attribute of self, that nothing reads."""
    found: dict[Key, list[ast.AST]] = {}
    for variable in scopes.variables.values():
        if not variable.uses and not isinstance(variable.scope, ast.ClassDef):
            found.setdefault(variable.key, []).extend(variable.bindings)
    attributes = [node for node in scopes.nodes if isinstance(node, ast.Attribute)]
    read = {
        node.attr
        for node in attributes
        if isinstance(node.ctx, ast.Load) or isinstance(scopes.parent[node], ast.AugAssign)
    }
    for node in attributes:
        if node.attr not in read and dotted(node.value) == "self":
            found.setdefault((ATTRIBUTE, node.attr), []).append(node)
    for method in find(scopes.tree, ast.FunctionDef):
        if isinstance(scopes.parent[method], ast.ClassDef) and method.name not in read:
            found.setdefault((ATTRIBUTE, method.name), []).append(method)
    return found


def has_effect(value: ast.AST, compiled: set[str]) -> bool:
    for call in find(value, ast.Call):
        name = last_name(call.func)
        is_in_place = name.endswith("_") and not name.endswith("__")
        runs_compiled = name in compiled and name != "compile"
        if isinstance(call.func, ast.Call) or is_in_place or runs_compiled or name in EFFECTS:
            return True
    return False


def removals(scopes: Scopes, spared: Container[Key]) -> dict[ast.AST, Sequence[ast.AST]]:
    dead = {
        node
        for key, bindings in unused(scopes).items()
        # Other code calls these without naming them.
        if key not in spared and not key[1].startswith("__") and key[1] != "forward"
        for node in bindings
    }
    compiled = words_leading_to({*COMPILERS, OBSERVE}, scopes) if dead else set()
    changes: dict[ast.AST, Sequence[ast.AST]] = {}
    for node in dead:
        statement = scopes.statement_of(node)
        if isinstance(node, (ast.alias, *DEFINITIONS)):
            if getattr(statement, "module", "") != "__future__" and node.name != "*":
                changes[node] = []
        elif isinstance(statement, ast.Assign):
            parts = [part for each in statement.targets for part in getattr(each, "elts", [each])]
            if dead.issuperset(parts):
                keeps_value = has_effect(statement.value, compiled)
                changes[statement] = [ast.Expr(statement.value)] if keeps_value else []
    return changes


def without_dead_code(scopes: Scopes, spared: Container[Key] = ()) -> Scopes:
    while changes := removals(scopes, spared):
        scopes = Scopes(ast.parse(text_of(rewritten(scopes.tree, changes))))
    return scopes


def without_orphans(scopes: Scopes, known: Container[str]) -> Scopes:
    """Removes the statements that use what is no longer defined."""
    while True:
        uses = [use for v in scopes.undefined() if v.name not in known for use in v.uses]
        orphans = {scopes.statement_of(use) for use in uses}
        if not orphans or any(isinstance(each, ast.Return) for each in orphans):
            return scopes
        scopes = Scopes(ast.parse(text_of(rewritten(scopes.tree, dict.fromkeys(orphans, ())))))
