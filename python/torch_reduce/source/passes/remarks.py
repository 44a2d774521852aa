"""Drops what is there for people: docstrings, annotations, printing and assertions."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..compiling import COMPILERS, OBSERVE, words_leading_to
from ..dead_code import has_effect
from ..editing import Edit, PassContext, together
from ..syntax import assignment, dotted, last_name

SPEAKERS = {"print", "pprint", "logger", "logging", "log", "warnings"}


def drop_remarks(program: PassContext) -> Iterator[Edit]:
    compiled = words_leading_to({*COMPILERS, OBSERVE}, program.scopes)
    edits = []
    if changes := without_annotations(program):
        edits.append(Edit("drop annotations", changes))
    for node in program.all(ast.stmt):
        if isinstance(node, ast.Assert) or (isinstance(node, ast.Expr) and is_remark(node.value)):
            kept = [ast.Expr(call) for call in calls_that_matter(node, compiled)]
            edits.append(Edit(program.label("drop remark", node), {node: kept}))
    yield from together("drop remarks", edits)


def is_remark(value: ast.expr) -> bool:
    if not isinstance(value, ast.Call):
        return isinstance(value, (ast.Constant, ast.JoinedStr, ast.Name))
    speaks = dotted(value.func).partition(".")[0] in SPEAKERS
    return speaks or last_name(value.func).startswith("assert")


def calls_that_matter(node: ast.AST, compiled: set[str]) -> list[ast.expr]:
    if isinstance(node, ast.Call) and has_effect(ast.Call(callee_alone(node), [], []), compiled):
        return [node]
    parts = ast.iter_child_nodes(node)
    return [call for part in parts for call in calls_that_matter(part, compiled)]


def callee_alone(call: ast.Call) -> ast.expr:
    is_method = isinstance(call.func, ast.Attribute)
    return ast.Name(last_name(call.func), ast.Load()) if is_method else call.func


def without_annotations(program: PassContext) -> dict[ast.AST, list[ast.AST]]:
    changes: dict[ast.AST, list[ast.AST]] = {}
    for function in program.all(ast.FunctionDef):
        # Custom ops and kernels take their types from annotations.
        if any(last_name(getattr(d, "func", d)).endswith("_op") for d in function.decorator_list):
            continue
        hints = [
            function.returns,
            *(getattr(n, "annotation", None) for n in ast.walk(function.args)),
        ]
        changes |= {hint: [] for hint in hints if hint and hint not in program.frozen}
    for node in program.all(ast.AnnAssign):
        if not isinstance(program.parent[node], ast.ClassDef):
            changes[node] = [assignment(node.target, node.value)] if node.value else []
    return changes
