"""Drops a parameter from a function and from the calls that reach it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from ..compiling import is_compile
from ..editing import Edit, PassContext, together
from ..syntax import defaults_of, dotted, expression, last_name, parameters_of

KEEP_SIGNATURE = ("grad", "grad_and_value", "vmap", "jacrev", "jacfwd")
Removals = dict[ast.AST, Sequence[ast.AST]]


def drop_parameters(program: PassContext) -> Iterator[Edit]:
    for function in [*program.all(ast.FunctionDef), *program.all(ast.Lambda)]:
        assert isinstance(function, (ast.FunctionDef, ast.Lambda))
        is_method = isinstance(program.parent[function], ast.ClassDef) and not any(
            dotted(each) == "staticmethod" for each in getattr(function, "decorator_list", [])
        )
        calls = calls_of(function, program)
        positional = [*function.args.posonlyargs, *function.args.args][is_method:]
        edits = []
        for parameter in parameters_of(function.args)[is_method:]:
            changes = without_uses(parameter, program)
            default = defaults_of(function.args).get(parameter.arg)
            if changes is None or not (calls or default or parameter not in positional):
                continue
            changes[parameter] = []
            if default:
                changes[default] = []
            position = positional.index(parameter) if parameter in positional else None
            for call in calls:
                changes |= {each: [] for each in call.keywords if each.arg == parameter.arg}
                if position is not None and position < len(call.args):
                    changes[call.args[position]] = []
            if parameter not in function.args.kwonlyargs or default:
                edits.append(Edit(program.label("drop parameter", parameter), changes))
        yield from together("drop parameters", edits)


def without_uses(parameter: ast.arg, program: PassContext) -> Removals | None:
    """None if the function needs the parameter."""
    variable = program.scopes.variable_of[parameter]
    if not variable.uses:
        return {}
    values = program.seen(parameter)
    if len(variable.bindings) > 1 or len(values) != 1 or values[0].kind != "constant":
        return None
    return {use: [expression(values[0].literal)] for use in variable.uses}


def calls_of(function: ast.AST, program: PassContext) -> list[ast.Call]:
    owner = program.parent[function]
    name = getattr(function, "name", "")
    if isinstance(owner, ast.ClassDef) and name == "__init__":
        return [call for call in program.all(ast.Call) if dotted(call.func) == owner.name]
    is_forward = isinstance(owner, ast.ClassDef) and name in ("forward", "__call__")
    names = {name} - {"", "forward"} if is_forward else {name} - {""}

    def means_it(node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return node is function or last_name(node) in names
        if is_compile(node.func) or last_name(node.func) in KEEP_SIGNATURE:
            return bool(node.args) and means_it(node.args[0])
        if is_forward and dotted(node.func) == getattr(owner, "name", ""):
            return True
        # As `Net().eval()`.
        return is_forward and isinstance(node.func, ast.Attribute) and is_module(node.func.value)

    def is_module(node: ast.AST) -> bool:
        return program.kind_of(node) == "module" and means_it(node)

    for statement in program.all(ast.Assign) * 2:
        if means_it(statement.value):
            names |= {last_name(target) for target in statement.targets} - {""}
    return [call for call in program.all(ast.Call) if means_it(call.func)]
