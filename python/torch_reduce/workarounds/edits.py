"""Candidates that say the same in other words, so that all of it is still compiled."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from typing import Any, Callable

import torch

from ..source.syntax import dotted, last_name
from .candidates import Candidate, Change, Respell, Text, change_at
from .profile import Profile
from .programs import Program, Spot, op_name

NAMESPACES = ("torch", "F", "nn", "functional")
WIDER = {
    "float": {"torch.float16", "torch.bfloat16"},
    "long": {"torch.int8", "torch.uint8", "torch.int16", "torch.int32"},
    "double": {"torch.float32"},
}
# The result depends on how the operand lies in memory, and a copy may lie otherwise.
READS_MEMORY = ("as_strided", "view", "stride", "storage_offset", "data_ptr")
READS_NO_VALUES = ("size", "dim", "numel")
# From the first operand and the other arguments.
SPELLINGS = {
    "softmax": "{x}.log_softmax({rest}).exp()",
    "log_softmax": "{x}.softmax({rest}).log()",
    "argmax": "{x}.flatten().argmax()",
    "argmin": "{x}.flatten().argmin()",
    "round": "{x}.round(decimals=0)",
    "rsqrt": "{x}.sqrt().reciprocal()",
    "square": "{x}.pow(2)",
    "relu": "{x}.clamp_min(0)",
    "floor_divide": '{x}.div({rest}, rounding_mode="floor")',
}


def is_method(call: ast.Call) -> bool:
    in_namespace = dotted(call.func).partition(".")[0] in NAMESPACES
    return isinstance(call.func, ast.Attribute) and not in_namespace


def operands_of(node: Any) -> list[Any]:
    """The first is the tensor that the op works on. Empty if the op is not one of PyTorch's."""
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return []
    if is_method(node):
        is_tensors = hasattr(torch.Tensor, node.func.attr)
        return [node.func.value, *node.args, *node.keywords] if is_tensors else []
    is_plain = node.args and not isinstance(node.args[0], (ast.Starred, ast.List, ast.Tuple))
    return [*node.args, *node.keywords] if is_plain else []


def primary(node: ast.AST, text: Text) -> str:
    """As it can stand before a dot."""
    is_primary = isinstance(node, (ast.Name, ast.Attribute, ast.Call, ast.Subscript))
    return text(node) if is_primary else f"({text(node)})"


def with_first(node: Any, text: Text, suffix: str) -> str:
    first, *rest = operands_of(node)
    changed, others = primary(first, text) + suffix, list(map(text, rest))
    if isinstance(node, ast.BinOp):
        return f"({changed} {symbol_of(node)} {primary(node.right, text)})"
    if is_method(node):
        return f"{changed}.{node.func.attr}({', '.join(others)})"
    return f"{text(node.func)}({', '.join([changed, *others])})"


def symbol_of(node: ast.BinOp) -> str:
    return ast.unparse(ast.BinOp(ast.Name("a"), node.op, ast.Name("b")))[2:-2]


def widened(method: str, node: Any, text: Text) -> str:
    return f"{with_first(node, text, f'.{method}()')}.to({text(operands_of(node)[0])}.dtype)"


def in_other_words(node: Any, text: Text) -> str:
    first, *rest = operands_of(node)
    spelling = SPELLINGS.get(name := op_name(node))
    if spelling is None and isinstance(node, ast.Call) and is_method(node):
        return f"torch.{name}({', '.join(map(text, (first, *rest)))})"
    spelling = spelling or f"{{x}}.{name}({{rest}})"
    return spelling.format(x=primary(first, text), rest=", ".join(map(text, rest)))


def has_spelling(node: Any, *, only_of_graph: bool) -> bool:
    """Inductor sees one graph for `torch.erf(x)` and `x.erf()`, but Dynamo does not."""
    name, has_rest = op_name(node), len(operands_of(node)) > 1
    if name in SPELLINGS:
        return "{rest}" in SPELLINGS[name] or not has_rest
    return not only_of_graph and hasattr(torch, name) and hasattr(torch.Tensor, name)


def can_be_edited(node: Any) -> bool:
    writes = last_name(getattr(node, "func", node)).endswith("_") or any(
        keyword.arg in ("out", "inplace") for keyword in getattr(node, "keywords", ())
    )
    operands = operands_of(node)
    is_number = bool(operands) and isinstance(operands[0], ast.Constant)
    return bool(operands) and not (
        writes or is_number or op_name(node) in READS_MEMORY + READS_NO_VALUES
    )


def editing(
    spot: Spot,
    summary: str,
    respell: Respell,
    fits: Callable[[Any], bool],
    program: Program,
) -> Iterator[Change]:
    for spots in program.like(spot):
        if fitting := [each for each in spots if can_be_edited(each.node) and fits(each.node)]:
            yield change_at(fitting, summary.format(op_name(spot.node)), respell)


def edit_candidates(spot: Spot, profile: Profile, *, only_of_graph: bool) -> Iterator[Candidate]:
    def candidate(
        summary: str, respell: Any, fits: Callable[[Any], bool] = lambda _: True
    ) -> Candidate:
        return Candidate("edit", functools.partial(editing, spot, summary, respell, fits), "edit")

    yield candidate(
        "spell {} in another way",
        in_other_words,
        functools.partial(has_spelling, only_of_graph=only_of_graph),
    )
    for method in ("clone",) if profile.is_contiguous else ("contiguous", "clone"):
        respell = functools.partial(with_first, suffix=f".{method}()")
        yield candidate(f"call .{method}() on the input of {{}}", respell)
    # The operand is named twice, so it must be no more than a name.
    for method in [method for method, narrow in WIDER.items() if narrow & profile.dtypes][:1]:
        respell = functools.partial(widened, method)
        yield candidate(
            f"compute {{}} with .{method}()", respell, lambda n: bool(dotted(operands_of(n)[0]))
        )
