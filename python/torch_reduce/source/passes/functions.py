"""Puts a function's body in the place of its calls."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from ..editing import Edit, PassContext
from ..scopes import fresh_name
from ..syntax import assignment, defaults_of, expression, find, rewritten


def inline_functions(program: PassContext) -> Iterator[Edit]:
    for function in program.all(ast.FunctionDef):
        if function.decorator_list or find(function, ast.Yield):
            continue
        calls = direct_calls(function, program)
        changes: dict[ast.AST, ast.AST | Sequence[ast.AST]] = {function: []}
        only = function.body[0]
        for call in calls:
            given = bind(function, call, program)
            if given is None:
                break
            if isinstance(only, ast.Return) and only.value:
                changes[call] = substituted(only.value, given, program)
            elif len(calls) == 1 and (body := spliced(function, call, given, program)):
                changes |= body
            else:
                break
        else:
            if calls:
                yield Edit(program.label("inline", function), changes)


def direct_calls(function: ast.FunctionDef, program: PassContext) -> list[ast.Call]:
    """Empty if it is also used in another way."""
    uses: Sequence[ast.AST] = program.scopes.variable_of[function].uses
    if isinstance(program.parent[function], ast.ClassDef):
        is_hook = function.name == "forward" or function.name.startswith("__")
        attributes = [] if is_hook else program.all(ast.Attribute)
        uses = [each for each in attributes if each.attr == function.name]
    calls = [program.parent[use] for use in uses]
    direct = [c for c, use in zip(calls, uses) if isinstance(c, ast.Call) and c.func is use]
    is_recursive = any(function in program.scopes.ancestors(call) for call in direct)
    return direct if len(direct) == len(uses) and not is_recursive else []


def bind(
    function: ast.FunctionDef, call: ast.Call, program: PassContext
) -> dict[ast.arg, ast.expr] | None:
    """Each parameter's argument; None where that takes running the call."""
    signature = function.args
    values = list(call.args)
    if isinstance(program.parent[function], ast.ClassDef):
        callee = call.func if function.name != "__init__" else None
        values.insert(0, callee.value if isinstance(callee, ast.Attribute) else expression("self"))
    positional = [*signature.posonlyargs, *signature.args]
    if signature.vararg or signature.kwarg or any(isinstance(v, ast.Starred) for v in values):
        return None
    given = defaults_of(signature) | {p.arg: value for p, value in zip(positional, values)}
    given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
    parameters = [*positional, *signature.kwonlyargs]
    if set(given) != {parameter.arg for parameter in parameters}:
        return None
    return {parameter: given[parameter.arg] for parameter in parameters}


def substituted(value: ast.expr, given: dict[ast.arg, ast.expr], program: PassContext) -> ast.expr:
    variables = program.scopes.variable_of
    return rewritten(value, {use: new for p, new in given.items() for use in variables[p].uses})


def moved_body(
    function: ast.FunctionDef, given: dict[ast.arg, ast.expr], program: PassContext
) -> tuple[list[ast.stmt], dict[ast.AST, ast.AST]]:
    """The body after assignments of its arguments, and the renamings that it needs elsewhere."""
    scopes = program.scopes
    taken = {v.name for v in scopes.variables.values() if v.scope is scopes.tree}
    opening: list[ast.stmt] = []
    changes: dict[ast.AST, ast.AST] = {}
    for variable in scopes.variables.values():
        if variable.scope is not function:
            continue
        value = next((given[p] for p in given if p in variable.bindings), None)
        if isinstance(value, (ast.Name, ast.Constant)) and len(variable.bindings) == 1:
            changes |= dict.fromkeys(variable.uses, value)
            continue
        name = fresh_name(variable.name, taken)
        taken.add(name)
        changes |= variable.renamed(name)
        if value and variable.uses:
            opening.append(assignment(name, value))
    return [*opening, *function.body], changes


def spliced(
    function: ast.FunctionDef, call: ast.Call, given: dict[ast.arg, ast.expr], program: PassContext
) -> dict[ast.AST, ast.AST | Sequence[ast.AST]]:
    returns = [r for r in find(function, ast.Return) if program.scopes.function_of(r) is function]
    body, renamings = moved_body(function, given, program)
    statement = program.scopes.statement_of(call)
    if isinstance(program.parent[call], ast.Return):
        return {**renamings, statement: body}
    if returns not in ([], [function.body[-1]]):
        return {}
    result = (returns and returns[0].value) or ast.Constant(None)
    body = body[:-1] if returns else body
    if not returns and program.parent[call] is statement and isinstance(statement, ast.Expr):
        return {**renamings, statement: body}
    return {**renamings, call: result, statement: [*body, statement]}
