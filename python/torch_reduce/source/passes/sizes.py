"""Shrinks a number everywhere that it is spelled, since sizes must agree with each other."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..editing import Edit, PassContext
from ..syntax import last_name

# Compilers treat a size of 1 apart, so that is seldom the same program.
SMALLEST = 2
# Halving a smaller number is not worth a compile.
WORTH_HALVING = 32
NOT_SIZES = ("seed", "Random", "range", "transpose", "permute", "squeeze", "flatten")


def spelled_sizes(program: PassContext) -> dict[int, list[ast.Constant]]:
    found: dict[int, list[ast.Constant]] = {}
    for node in program.all(ast.Constant):
        parent = program.parent[node]
        if type(node.value) is not int or node.value <= 1 or isinstance(parent, ast.UnaryOp):
            continue
        is_axis = isinstance(parent, ast.keyword) and parent.arg in ("dim", "axis")
        is_other = isinstance(parent, ast.Call) and last_name(parent.func).endswith(NOT_SIZES)
        if not is_axis and not is_other:
            found.setdefault(node.value, []).append(node)
    return found


def shrink_sizes(program: PassContext) -> Iterator[Edit]:
    places = {n: nodes for n, nodes in spelled_sizes(program).items() if n > SMALLEST}

    def edit(label: str, new: dict[int, int]) -> Edit:
        changes = {node: ast.Constant(new[size]) for size in new for node in places[size]}
        return Edit(label, changes)

    if len(places) > 1:
        yield edit(f"shrink all of {sorted(places)}", dict.fromkeys(places, SMALLEST))
    even = [size for size in places if size % 2 == 0 and size >= WORTH_HALVING]
    if len(even) > 1:
        yield edit(f"halve all of {sorted(even)}", {size: size // 2 for size in even})
    for size in sorted(places, reverse=True):
        steps = [size // 8, size // 2] if size >= WORTH_HALVING else []
        for smaller in [SMALLEST, *steps]:
            yield edit(f"shrink {size} to {smaller}", {size: smaller})
