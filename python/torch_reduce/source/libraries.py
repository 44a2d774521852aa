"""Copies a library's class or function into the program, where passes can reduce it."""

from __future__ import annotations

import ast
import inspect
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

from .compiling import with_compiling_known
from .editing import Edit, PassContext
from .imports import is_library, library_aliases
from .scopes import Scopes, fresh_name
from .syntax import DEFINITIONS, but, dotted, expression, find, rewritten, text_of

MOST_LINES = 800
MOST_TEXTS = 8
# Others mostly register or document, and may look for the file that they were written in.
ESSENTIAL_DECORATORS = ("staticmethod", "classmethod", "property", "dataclass", "torch.", "triton.")


def with_library_code(text: str) -> list[str]:
    """Each has one more definition. Modules come first, since faults pass through them."""
    program = PassContext(text)
    uses = library_uses(program)
    order = sorted(uses, key=lambda x: (not hasattr(x, "forward"), inspect.isclass(x)))
    edits = (edit for thing in order for edit in inlinings(thing, uses[thing], program))
    texts = dict.fromkeys(filter(None, map(program.apply, edits)))
    return list(texts)[:MOST_TEXTS]


def library_uses(program: PassContext) -> dict[Any, list[ast.AST]]:
    found: dict[Any, list[ast.AST]] = {}
    for alias in library_aliases(program.scopes):
        namespace: dict[str, Any] = {}
        exec(text_of(but(program.parent[alias], names=[alias])), namespace)
        for use in program.scopes.variable_of[alias].uses:
            node: ast.AST = use
            thing = namespace[use.id]
            while inspect.ismodule(thing) and isinstance(
                owner := program.parent[node], ast.Attribute
            ):
                node, thing = owner, getattr(thing, owner.attr, None)
            if inspect.isclass(thing) or inspect.isfunction(thing):
                found.setdefault(thing, []).append(node)
    return found


def inlinings(thing: Any, uses: list[ast.AST], program: PassContext) -> Iterator[Edit]:
    thing = inspect.unwrap(thing)
    try:
        source = inspect.getsource(thing)
        # Not by dedenting, which a string of several lines would defeat.
        is_nested = source != textwrap.dedent(source) or source[0].isspace()
        tree = ast.parse(f"if True:\n{source}" if is_nested else source)
    except (OSError, TypeError, SyntaxError):
        return
    definition = next((node for node in ast.walk(tree) if isinstance(node, DEFINITIONS)), None)
    if definition is None or source.count("\n") > MOST_LINES:
        return
    tree = ast.Module([definition], [])
    hints = [getattr(node, "returns", None) for node in ast.walk(tree)]
    hints += [parameter.annotation for parameter in find(tree, ast.arg)]
    decorators = [d for node in ast.walk(tree) for d in getattr(node, "decorator_list", [])]
    extras = [
        d for d in decorators if not dotted(getattr(d, "func", d)).startswith(ESSENTIAL_DECORATORS)
    ]
    for dropped in (extras, []):
        bare = rewritten(tree, dict.fromkeys(filter(None, [*hints, *dropped]), ()))
        yield transplant(with_compiling_known(bare, answer=True), thing.__module__, uses, program)


def transplant(tree: ast.Module, home: str, uses: list[ast.AST], program: PassContext) -> Edit:
    """With imports for the globals that it takes from its module."""
    scopes = Scopes(ast.parse(text_of(tree)))
    module = sys.modules[home]
    own_imports = {
        text_of(but(program.parent[alias], names=[alias])) for alias in program.all(ast.alias)
    }
    globals_ = {v.name for v in program.scopes.variables.values() if v.scope is program.tree}
    replaced = {use.id for use in uses if isinstance(use, ast.Name)}
    changes: dict[ast.AST, Any] = {}
    imports = []
    for variable in scopes.undefined():
        if not hasattr(module, variable.name):
            continue
        name = variable.name
        if import_of(name, name, module) not in own_imports and not is_inlined(name, program):
            name = fresh_name(name, globals_)
            changes |= variable.renamed(name)
        if not is_inlined(name, program):
            imports.append(import_of(variable.name, name, module))
    for statement in find(scopes.tree, ast.ImportFrom):
        if statement.level:
            package = (module.__package__ or "").rsplit(".", statement.level - 1)[0]
            absolute = ".".join(filter(None, [package, statement.module]))
            changes[statement] = but(statement, module=absolute, level=0)
    definition = scopes.variable_of[scopes.tree.body[0]]
    name = fresh_name(definition.name, globals_ - replaced)
    body = rewritten(scopes.tree, {**changes, **definition.renamed(name)}).body
    first = min(map(program.scopes.top_statement_of, uses), key=program.index.__getitem__)
    edits: dict[ast.AST, Any] = dict.fromkeys(uses, expression(name))
    for use in uses:
        if isinstance(use, ast.Name):
            edits |= dict.fromkeys(program.scopes.variable_of[use].bindings, ())
    return Edit(f"inline {name}", {**edits, first: [*body, first]}, imports)


def is_inlined(name: str, program: PassContext) -> bool:
    return any(getattr(each, "name", "") == name for each in program.tree.body)


def import_of(attribute: str, name: str, module: Any) -> str:
    """From PyTorch or the standard library, where that is the thing's home."""
    value = getattr(module, attribute)
    home = str(getattr(value, "__module__", None) or module.__name__)
    if inspect.ismodule(value):
        home, _, attribute = value.__name__.rpartition(".")
    elif is_library(home) or getattr(sys.modules.get(home), attribute, None) is not value:
        home = module.__name__
    alias = attribute if attribute == name else f"{attribute} as {name}"
    return f"from {home} import {alias}" if home else f"import {alias}"
