"""Drops arguments, items, decorators and imported names."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from ..compiling import is_observation
from ..editing import Edit, PassContext
from ..imports import library_aliases
from ..syntax import DEFINITIONS, bound_by, but, dotted

LONG_LIST = 4


def drop_arguments(program: PassContext) -> Iterator[Edit]:
    library_names = {bound_by(alias) for alias in library_aliases(program.scopes)}
    for node in program.all(ast.AST):
        if isinstance(node, DEFINITIONS):
            for decorator in node.decorator_list:
                if dotted(decorator) != "staticmethod":
                    yield Edit(program.label(f"drop from {node.name}", decorator), {decorator: []})
        elif isinstance(node, ast.Call) and not is_observation(node):
            callee = dotted(node.func)
            # A library's default size, of layers say, is far above any that is given.
            is_librarys = callee.partition(".")[0] in library_names
            keywords = [k for k in node.keywords if not (is_librarys and is_count(k.value))]
            if len(keywords) > 2:
                yield dropping(keywords, callee, program)
            for keyword in keywords:
                yield dropping([keyword], callee, program)
            if len(node.args) > 1:
                yield from drop_items(node.args, callee, program)
        elif isinstance(node, (ast.List, ast.Tuple, ast.Set)) and len(node.elts) > 1:
            yield from drop_from_tuple(node, program)
        elif isinstance(node, ast.Dict):
            for position, value in enumerate(node.values):
                keys = node.keys[:position] + node.keys[position + 1 :]
                rest = but(node, keys=keys, values=[v for v in node.values if v is not value])
                yield Edit(program.label("drop entry", value), {node: rest})
        elif isinstance(node, ast.comprehension):
            for condition in node.ifs:
                yield dropping([condition], "condition", program)


def is_count(value: ast.expr) -> bool:
    return type(getattr(value, "value", 0)) is int


def dropping(nodes: Sequence[ast.AST], owner: str, program: PassContext) -> Edit:
    return Edit(program.label(f"drop from {owner}", *nodes), dict.fromkeys(nodes, ()))


def drop_items(items: list[ast.expr], owner: str, program: PassContext) -> Iterator[Edit]:
    if len(items) >= LONG_LIST:
        yield dropping(items[len(items) // 2 :], owner, program)
        yield dropping(items[: len(items) // 2], owner, program)
    are_sizes = all(isinstance(item, ast.Constant) for item in items)
    for item in dict.fromkeys([items[0], items[-1]] if are_sizes else reversed(items)):
        yield dropping([item], owner, program)


def drop_from_tuple(node: ast.List | ast.Tuple | ast.Set, program: PassContext) -> Iterator[Edit]:
    statement = program.parent[node]
    if not isinstance(getattr(node, "ctx", None), ast.Store):
        yield from drop_items(node.elts, "items", program)
    elif isinstance(statement, ast.Assign):
        # A target goes with its value: the one beside it, or the one that a function returns.
        sources = [statement.value]
        if not isinstance(statement.value, ast.Tuple):
            sources = [each.value for each in program.all(ast.Return) if each.value]
        tuples = [s for s in sources if isinstance(s, ast.Tuple) and len(s.elts) == len(node.elts)]
        for position, target in enumerate(node.elts if tuples else []):
            changes: dict[ast.AST, ast.AST] = {}
            for each in (node, *tuples):
                rest = each.elts[:position] + each.elts[position + 1 :]
                changes[each] = rest[0] if len(rest) == 1 else but(each, elts=rest)
            yield Edit(program.label("drop target", target), changes)
