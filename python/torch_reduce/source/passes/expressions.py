"""Replaces an expression by one of its operands: a call by an argument, say."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..compiling import is_compile, is_observation
from ..editing import Edit, PassContext
from ..syntax import assignment, dotted, find, weight

LONG_CHAIN = 3


def hoist_operands(program: PassContext) -> Iterator[Edit]:
    for node in program.all(ast.expr):
        if is_observation(node) or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            continue
        if isinstance(node, ast.Attribute) and is_callee(node, program):
            continue
        if isinstance(node, ast.Call) and is_compiled(node.func, program):
            continue
        for operand in choices(node, program):
            yield Edit(program.label("hoist", node, operand), {node: operand})
    for update in program.all(ast.AugAssign):
        yield Edit(program.label("only compute", update), {update: ast.Expr(update.value)})
    for statement in program.all(ast.Assign):
        if not any(program.scopes.variable_of[n].uses for n in find(statement.targets, ast.Name)):
            changes = {statement: ast.Expr(statement.value)}
            yield Edit(program.label("only compute", statement), changes)
        target = statement.targets[0]
        # The parts of a result cannot be hoisted while all of them are unpacked.
        if isinstance(target, ast.Tuple) and not isinstance(statement.value, ast.Tuple):
            variables = [program.scopes.variable_of.get(part) for part in target.elts]
            used = [i for i, variable in enumerate(variables) if not variable or variable.uses]
            if len(used) == 1:
                item = ast.Subscript(statement.value, ast.Constant(used[0]), ast.Load())
                picked = assignment(target.elts[used[0]], item)
                yield Edit(program.label("pick", statement), {statement: picked})


def is_compiled(callee: ast.AST, program: PassContext) -> bool:
    """Without such a call there is no fault, and the statement can go as a whole."""
    value = program.scopes.value_of(callee) or callee
    return isinstance(value, ast.Call) and is_compile(value.func)


def is_callee(node: ast.AST, program: PassContext) -> bool:
    return getattr(program.parent[node], "func", None) is node


def operands_of(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        given = [*receiver, *node.args, *(keyword.value for keyword in node.keywords)]
        return [each.value if isinstance(each, ast.Starred) else each for each in given]
    if isinstance(node, ast.JoinedStr):
        return [each.value for each in node.values if isinstance(each, ast.FormattedValue)]
    if isinstance(node, (ast.Lambda, ast.FormattedValue, ast.Slice, ast.Starred)):
        return []
    return [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]


def choices(node: ast.expr, program: PassContext) -> list[ast.expr]:
    """The operands that could stand in its place: halfway down a long chain, then the nearest."""
    nearest = [each for each in operands_of(node) if fits(each, node, program)]
    chain = []
    below = nearest
    while below:
        chain.append(max(below, key=weight))
        below = [each for each in operands_of(chain[-1]) if fits(each, node, program)]
    is_top = not isinstance(program.parent[node], ast.expr) or is_observation(program.parent[node])
    leap = [chain[len(chain) // 2]] if is_top and len(chain) > LONG_CHAIN else []
    return leap + sorted(nearest, key=weight, reverse=True)


def fits(operand: ast.expr, node: ast.expr, program: PassContext) -> bool:
    variable = program.scopes.variable_of.get(operand)
    if variable and (
        variable.name == "self" or isinstance([None, *variable.bindings][-1], ast.alias)
    ):
        return False
    if dotted(operand).startswith("torch.") or is_compile(operand):
        return False
    if isinstance(operand, ast.Call) and dotted(operand.func) == "super":
        return False
    wanted, found = program.kind_of(node), program.kind_of(operand)
    if isinstance(operand, ast.Constant):
        return isinstance(node, (ast.BinOp, ast.IfExp, ast.BoolOp)) and wanted in ("", "constant")
    if not wanted or not found or wanted == found or {wanted, found} == {"module", "callable"}:
        return True
    parent = program.parent[node]
    is_result = isinstance(parent, (ast.Return, ast.Expr, ast.Lambda)) or is_observation(parent)
    return is_result and found in ("tensor", "container", "object")
