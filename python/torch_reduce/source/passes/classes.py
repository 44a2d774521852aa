"""Turns a module class into a function, and frees a class of its bases."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from ..editing import Edit, PassContext
from ..scopes import fresh_name
from ..syntax import assignment, but, dotted, expression, find, last_name, text_of
from .functions import bind, moved_body

MOVES = {"to", "cuda", "cpu", "half", "double", "float", "bfloat16"}
MODES = {"eval", "train"}

Changes = dict[ast.AST, "ast.AST | Sequence[ast.AST]"]


def simplify_classes(program: PassContext) -> Iterator[Edit]:
    for owner in program.all(ast.ClassDef):
        if changes := as_function(owner, program):
            yield Edit(program.label("make a function of", owner), changes)
        yield from drop_bases(owner, program)


def is_super_call(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and text_of(statement).startswith("super(")


def drop_bases(owner: ast.ClassDef, program: PassContext) -> Iterator[Edit]:
    methods = {each.name: each for each in owner.body if isinstance(each, ast.FunctionDef)}
    inherited = [each for each in find(owner, ast.Expr) if is_super_call(each)]
    if "forward" in methods and [last_name(base) for base in owner.bases] != ["Module"]:
        plain = ast.Expr(expression("super().__init__()"))
        changes: Changes = {each: plain for each in inherited if "__init__" in text_of(each)}
        changes[owner] = but(owner, bases=[expression("torch.nn.Module")], keywords=[])
        yield Edit(program.label("derive from Module", owner), changes, ["import torch"])
    for base in owner.bases:
        changes = {each: [] for each in inherited if len(owner.bases) == 1}
        yield Edit(program.label(f"drop base of {owner.name}", base), {**changes, base: []})


def as_function(owner: ast.ClassDef, program: PassContext) -> Changes:
    """For a class with one instance: its attributes become variables beside its forward."""
    scopes = program.scopes
    methods = {each.name: each for each in owner.body if isinstance(each, ast.FunctionDef)}
    uses = [u for u in scopes.variable_of[owner].uses if owner not in scopes.ancestors(u)]
    forward = methods.get("forward")
    if not forward or not forward.args.args or len(uses) != 1:
        return {}
    instance = program.parent[uses[0]]
    if set(methods) - {"__init__", "forward"} or not isinstance(instance, ast.Call):
        return {}
    setup: list[ast.stmt] = []
    changes: Changes = {owner: []}
    if "__init__" in methods:
        given = bind(methods["__init__"], instance, program)
        if given is None:
            return {}
        body, renamings = moved_body(methods["__init__"], given, program)
        setup = [each for each in body if not is_super_call(each)]
        changes |= renamings
    whole, moves = with_trailing_calls(instance, program)
    statement = scopes.statement_of(whole)
    is_named = isinstance(statement, ast.Assign) and statement.value is whole
    holder = dotted(statement.targets[0]) if is_named and isinstance(statement, ast.Assign) else ""
    is_named = holder.isidentifier()
    taken = scopes.names()
    name = holder if is_named else fresh_name("f", taken)

    names: dict[str, str] = {}

    def variable_for(attribute: str) -> str:
        return names.setdefault(attribute, fresh_name(attribute, taken | {name}))

    for node in program.all(ast.Attribute):
        is_own = dotted(node.value) == "self" and owner in scopes.ancestors(node)
        if is_own and node.attr != "register_buffer":
            changes[node] = expression(variable_for(node.attr))
    for each in setup:
        call: Any = getattr(each, "value", None)
        if isinstance(call, ast.Call) and dotted(call.func) == "self.register_buffer":
            if len(call.args) < 2 or not isinstance(call.args[0], ast.Constant):
                return {}
            target = variable_for(str(call.args[0].value))
            changes[each] = assignment(target, moved(call.args[1], moves))
        elif call in program.index and program.kind_of(call) in ("module", "tensor"):
            changes[call] = moved(call, moves)
    for node in program.all(ast.Attribute):
        if is_named and dotted(node.value) == holder and node.attr in names:
            changes[node] = expression(names[node.attr])
    stored = {n.attr for n in find(forward, ast.Attribute) if isinstance(n.ctx, ast.Store)}
    declared = [ast.Global(sorted(names[n] for n in stored & set(names)))] * bool(
        stored & set(names)
    )
    signature = but(forward.args, args=forward.args.args[1:])
    function = but(forward, name=name, args=signature, body=[*declared, *forward.body])
    changes[whole] = expression(name)
    changes[statement] = [*setup, function, *([] if is_named else [statement])]
    return changes


def with_trailing_calls(instance: ast.Call, program: PassContext) -> tuple[ast.AST, list[ast.Call]]:
    """The whole of `Net().cuda().eval()`, and the calls in it that move the weights."""
    whole: ast.AST = instance
    moves = []
    while last_name(method := program.parent[whole]) in MOVES | MODES:
        whole = program.parent[method]
        if isinstance(whole, ast.Call) and last_name(method) in MOVES:
            moves.append(whole)
    return whole, moves


def moved(value: ast.expr, moves: list[ast.Call]) -> ast.expr:
    for move in moves:
        value = but(move, func=ast.Attribute(value, last_name(move.func), ast.Load()))
    return value
