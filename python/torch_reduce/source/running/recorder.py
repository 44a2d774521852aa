"""Runs a program with a probe at each statement and expression."""

from __future__ import annotations

import ast
import builtins
import contextlib
import itertools
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ...common.vocabulary import Vocabulary
from ...internals.dynamo import assume_constant_result
from ...internals.patches import CALL_MODULE
from ..recording import Part, Recording, Seen
from ..syntax import FUNCTIONS, IMPORTS, expression, parameters_of, walk
from .literals import kind_of, literal_of

MOST_VALUES = 4
MOST_LOOKS = 64
MOST_PARTS = 200


class Probes(ast.NodeTransformer):
    """Keeps each node's line, so that Triton and `inspect` still find a function's text."""

    def __init__(self, tree: ast.Module) -> None:
        self.index = {node: index for index, node in enumerate(walk(tree))}

    def probe(self, node: ast.AST, value: ast.expr) -> ast.expr:
        call = ast.Call(expression("seen__"), [ast.Constant(self.index[node]), value], [])
        return ast.copy_location(call, node)

    def look_at(self, node: ast.AST, text: str) -> ast.stmt:
        return ast.copy_location(ast.Expr(self.probe(node, expression(text))), node)

    def visit(self, node: ast.AST) -> Any:
        if type(node).__name__.startswith("Match") and not isinstance(node, ast.stmt):
            return node
        if isinstance(node, (ast.arg, ast.Constant)) or getattr(node, "module", "") == "__future__":
            return node
        opening = []
        if isinstance(node, FUNCTIONS):
            opening = [self.look_at(each, each.arg) for each in parameters_of(node.args)]
        elif isinstance(node, ast.For) and not any(
            isinstance(n, ast.Call) for n in walk(node.target)
        ):
            opening = [self.look_at(node.target, ast.unparse(node.target))]
        self.generic_visit(node)
        if opening:
            node.body[:0] = opening  # type: ignore[attr-defined]
        if isinstance(node, ast.stmt):
            return [self.look_at(node, "None"), node]
        is_value = isinstance(node, ast.expr) and isinstance(
            getattr(node, "ctx", ast.Load()), ast.Load
        )
        is_part = isinstance(node, (ast.Starred, ast.Slice, ast.FormattedValue, ast.JoinedStr))
        # The compiler gives `super` its arguments only where it sees that name called.
        if (
            isinstance(node, ast.expr)
            and is_value
            and not is_part
            and getattr(node, "id", "") != "super"
        ):
            return self.probe(node, node)
        return node


class Recorder:
    def __init__(self, namespace: dict[str, Any], vocabulary: Vocabulary) -> None:
        self.namespace, self.vocabulary = namespace, vocabulary
        self.recording = Recording()
        self.looks: dict[int, int] = {}
        self.identities: Any = WeakIdKeyDictionary()
        self.serial = itertools.count(1)
        self.constructions: Any = WeakIdKeyDictionary()
        self.parts: dict[Any, tuple[int, Part]] = {}
        self.depth = 0

    def instrumented(self, text: str) -> ast.Module:
        # Eager scan and flex attention trace the user's functions, and Dynamo really calls this.
        @assume_constant_result  # type: ignore[untyped-decorator]
        def ran(index: int) -> None:
            self.recording.ran.add(index)

        def seen(index: int, value: Any) -> Any:
            ran(index)
            if not torch.compiler.is_compiling():
                self.note(index, value)
            return value

        vars(builtins)["seen__"] = self.namespace["seen__"] = seen
        self.watch_modules()
        tree = ast.parse(text)
        Probes(tree).visit(tree)
        tree.body.sort(
            key=lambda s: not (isinstance(s, IMPORTS) and "__future__" in ast.unparse(s))
        )
        return ast.fix_missing_locations(tree)

    def literal_of(self, value: Any) -> str:
        return self.vocabulary.neutral_in(literal_of(value))

    def note(self, index: int, value: Any) -> None:
        self.looks[index] = self.looks.get(index, 0) + 1
        values = self.recording.values.setdefault(index, [])
        if self.looks[index] > MOST_LOOKS:
            return
        kind, literal, identity = kind_of(value), "", 0
        with contextlib.suppress(Exception):  # Tensors of every sort may refuse to be read.
            literal = self.literal_of(value)
        if kind == "tensor":
            identity = self.identities.setdefault(value, next(self.serial))
        if all(literal != known.literal for known in values):
            del values[MOST_VALUES - 1 :]
            values.append(Seen(kind, literal, identity))

    def watch_modules(self) -> None:
        def new(kind: type, *arguments: Any, **keywords: Any) -> Any:
            module: Any = object.__new__(kind)
            self.constructions[module] = arguments, keywords
            return module

        def call(
            module_call: Any, module: torch.nn.Module, /, *arguments: Any, **keywords: Any
        ) -> Any:
            if torch.compiler.is_compiling():
                return module_call(module, *arguments, **keywords)
            if type(module) not in self.parts and len(self.parts) < MOST_PARTS:
                with contextlib.suppress(Exception):
                    self.note_part(module, arguments, keywords)
            self.depth += 1
            try:
                return module_call(module, *arguments, **keywords)
            finally:
                self.depth -= 1

        torch.nn.Module.__new__ = new  # type: ignore[assignment,method-assign]
        CALL_MODULE.around(call)

    def spelled(self, value: Any) -> str:
        """Raises if there is no way to."""
        names = (name for name, each in self.namespace.items() if each is value)
        return self.literal_of(value) or next(names)

    def note_part(self, module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        kind = type(module)
        is_own = kind.__module__ == "__main__"
        if kind.__module__.startswith("torch.") or not kind.__qualname__.isidentifier():
            return
        given, named = self.constructions[module]
        parts = [*map(self.spelled, given), *(f"{k}={self.spelled(v)}" for k, v in named.items())]
        callee = f"{kind.__qualname__}({', '.join(parts)})"
        for weight in itertools.islice(module.parameters(), 1):
            callee += f".to({weight.device.type!r})" * (weight.device.type != "cpu")
            callee += f".to({weight.dtype})" * (weight.dtype != torch.float32)
        part = Part(
            callee + ".eval()" * (not module.training),
            [self.spelled(value) for value in arguments],
            {name: text for name, value in keywords.items() if (text := self.literal_of(value))},
            [] if is_own else [f"from {kind.__module__} import {kind.__qualname__}"],
            torch.is_grad_enabled(),
        )
        # The user's own classes first, then the innermost.
        self.parts[kind] = -(1000 * is_own + self.depth), part

    def finish(self) -> Recording:
        self.recording.parts = [part for _, part in sorted(self.parts.values(), key=lambda p: p[0])]
        return self.recording
