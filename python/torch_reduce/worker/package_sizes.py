"""Inputs of other sizes, within the ranges for which a program was exported."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch import Tensor
from torch.export.graph_signature import InputKind

from ..capture.exported import flat_arguments
from ..internals.core import tree_map_only

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def examples_of(program: Any) -> list[Any]:
    """One for each of its flat arguments, with symbolic sizes."""
    nodes = [node for node in program.graph.nodes if node.op == "placeholder"]
    kinds = [spec.kind for spec in program.graph_signature.input_specs]
    return [
        node.meta.get("val") for node, kind in zip(nodes, kinds) if kind == InputKind.USER_INPUT
    ]


def resized(x: Tensor, sizes: list[int]) -> Tensor:
    """It repeats its own values, which are then as valid as they were, and keeps its layout."""
    own = torch.empty_permuted(sizes, x.dim_order(), dtype=x.dtype, device=x.device)
    for dim, size in enumerate(sizes):
        x = x.index_select(dim, torch.arange(size, device=x.device) % x.size(dim))
    return own.copy_(x.detach())


def values_to_try(given: dict[Any, int], ranges: dict[Any, Any]) -> list[dict[Any, int]]:
    """The least, one beyond the given, and each in turn at some four times its size."""
    tried = [dict.fromkeys(given, 1), {symbol: value + 1 for symbol, value in given.items()}]
    tried += [{**given, symbol: 4 * value + 3} for symbol, value in given.items()]

    def within(symbol: Any, value: int) -> int:
        bounds = ranges.get(symbol)
        return int(min(max(value, bounds.lower), bounds.upper)) if bounds else given[symbol]

    bounded = [{symbol: within(symbol, value) for symbol, value in x.items()} for x in tried]
    return [each for i, each in enumerate(bounded) if each not in (given, *bounded[:i])]


def at_other_sizes(program: Any, arguments: Arguments) -> Iterator[Arguments]:
    shapes: dict[int, list[Any]] = {}
    given: dict[Any, int] = {}
    for example, x in zip(examples_of(program), flat_arguments(program, *arguments)):
        if isinstance(x, Tensor) and x.numel():
            shape = [n if isinstance(n, int) else n.node.expr for n in example.shape]
            shapes[id(x)] = list(map(sympy.sympify, shape))
            for expression, size in zip(shapes[id(x)], x.shape):
                if len(expression.free_symbols) == 1:
                    [symbol] = expression.free_symbols
                    given[symbol] = int(sympy.solve(expression - size, symbol)[0])
    for values in values_to_try(given, program.range_constraints):

        def changed(x: Tensor, values: dict[Any, int] = values) -> Tensor:
            if id(x) not in shapes:
                return x
            return resized(x, [int(size.subs(values)) for size in shapes[id(x)]])

        yield tree_map_only(Tensor, changed, arguments)
