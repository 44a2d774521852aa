"""The user's functions, classes and kernels as Python text, with all that they refer to."""

from __future__ import annotations

import ast
import dis
import inspect
import textwrap
import types
from collections.abc import Iterator
from typing import Any

import torch

from ..internals.core import OpNamespace
from .neutral import users_vocabulary
from .ownership import is_users_module

# A reproducer binds these at its top level.
TAKEN = {"f", "run", "steps", "saved", "here", "expected", "actual", "compiled", "make_inputs"}
USUAL_MODULES = {"F": "torch.nn.functional", "math": "math"}


class NoSource(Exception):
    """The value cannot be written as Python."""


def is_from_triton(value: object, *kinds: str) -> bool:
    return any(
        base.__module__.startswith("triton.") and base.__name__ in kinds
        for base in type(value).__mro__
    )


def is_kernel(value: object) -> bool:
    return is_from_triton(value, "JITFunction", "InterpretedFunction")


def literal(value: Any) -> str:
    if isinstance(value, torch.dtype):
        return str(value)
    if isinstance(value, torch.device):
        return f"torch.device({str(value)!r})"
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError) as error:
        raise NoSource from error
    return users_vocabulary().neutral_in(repr(value))


def globals_read_by(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from globals_read_by(constant)


def text_of(value: Any) -> str:
    try:
        return textwrap.dedent(inspect.getsource(value)).rstrip()
    except (OSError, TypeError) as error:
        raise NoSource from error


def bare_function(function: Any, name: str) -> str:
    """Under that name, and without its decorators."""
    try:
        tree = ast.parse(text_of(function))
    except SyntaxError as error:  # The lines of a lambda need not be a statement.
        raise NoSource from error
    lambdas = [node for node in ast.walk(tree) if isinstance(node, ast.Lambda)]
    if function.__name__ == "<lambda>" and len(lambdas) == 1:
        arguments, body = ast.unparse(lambdas[0].args), ast.unparse(lambdas[0].body)
        return f"def {name}({arguments}):\n    return {body}"
    node = tree.body[0]
    if function.__name__ == "<lambda>" or not isinstance(node, ast.FunctionDef):
        raise NoSource
    node.name, node.decorator_list = name, []
    return ast.unparse(node)


def functions_of(value: Any) -> list[Any]:
    members = [value] if inspect.isfunction(value) else list(vars(value).values())
    unwrapped = [inspect.unwrap(getattr(member, "__func__", member)) for member in members]
    return list(filter(inspect.isfunction, unwrapped))


class Definitions:
    """Statements by the names that they bind, each after those that it needs. Raises NoSource."""

    def __init__(self) -> None:
        self.statements: dict[str, str] = {}
        self.values: dict[str, Any] = {"torch": torch}

    def copy(self) -> Definitions:
        other = Definitions()
        other.statements, other.values = dict(self.statements), dict(self.values)
        return other

    def text(self) -> list[str]:
        return [f"\n{text}\n" if "\n" in text else text for text in self.statements.values()]

    def is_new(self, name: str, value: Any) -> bool:
        if name in self.values and self.values[name] is not value:
            raise NoSource
        is_new = name not in self.values
        self.values[name] = value
        return is_new

    def clashes_with_reproducer(self) -> bool:
        return any(
            name in TAKEN
            or USUAL_MODULES.get(name, "") not in ("", getattr(value, "__name__", "-"))
            for name, value in self.values.items()
        )

    def add_import(self, module: str, name: str) -> None:
        if self.is_new(name, getattr(__import__(module, fromlist=[name]), name)):
            self.statements[name] = f"from {module} import {name}"

    def add(self, name: str, value: Any) -> None:
        if is_kernel(value):
            self.add("triton", __import__("triton"))
            self.add_text(name, value, f"@triton.jit\n{bare_function(value.fn, name)}", [value.fn])
        elif is_from_triton(value, "Autotuner", "Heuristics"):
            self.add_text(name, value, text_of(value.base_fn), [value.base_fn])
        elif (inspect.isfunction(value) or inspect.isclass(value)) and (
            is_users_module(value.__module__) or "<" in value.__qualname__
        ):
            self.add_source(name, value)
        elif self.is_new(name, value):
            self.statements[name] = self.binding(name, value)

    def binding(self, name: str, value: Any) -> str:
        if isinstance(value, OpNamespace):
            return f"{name} = torch.ops.{value.name}"
        if is_from_triton(value, "constexpr"):
            self.add("triton", __import__("triton"))
            return f"{name} = triton.language.constexpr({literal(value.value)})"
        if not any(test(value) for test in (inspect.ismodule, inspect.isroutine, inspect.isclass)):
            return f"{name} = {literal(value)}"
        alias = f" as {name}" * (name != value.__name__)
        if inspect.ismodule(value):
            return f"import {value.__name__}{alias}"
        if inspect.ismethod(value) or not value.__module__:
            raise NoSource
        return f"from {value.__module__} import {value.__name__}{alias}"

    def add_source(self, name: str, value: Any) -> None:
        if inspect.isfunction(value) and value.__name__ != name:
            self.add_text(name, value, bare_function(value, name), functions_of(value))
        elif value.__name__ == name:
            self.add_text(name, value, text_of(value), functions_of(value))
        else:
            raise NoSource

    def add_text(self, name: str, value: Any, text: str, functions: list[Any]) -> None:
        """The text's names mean what they mean to those functions."""
        if not self.is_new(name, value):
            return
        code = compile(text, "", "exec", dont_inherit=True)
        bound = {getattr(statement, "name", "") for statement in ast.parse(text).body}
        for function in functions:
            visible = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
            for used in dict.fromkeys(globals_read_by(code)):
                if used in visible and used not in bound and used != "__name__":
                    self.add(used, visible[used])
        self.statements[name] = text
