"""One change at a time to a reduced program, to learn what triggers its fault."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from .compiling import backend_of, compile_calls, with_option
from .editing import Situation
from .layout import lay_out
from .passes.sizes import spelled_sizes
from .reproducers.common import after_opening
from .syntax import but, dotted, expression, find, last_name, rewritten, statements, text_of

MOST_SIZES = 3
HALF_TYPES = ("torch.float16", "torch.bfloat16", "torch.half")


class Variation(NamedTuple):
    factor: str
    subject: str
    present: str
    change: str
    text: str
    size: int | None = None


def variations(program: Situation) -> Iterator[Variation]:
    for family in (options, precision_casts, devices, types, modes, sizes):
        yield from family(program)


def options(program: Situation) -> Iterator[Variation]:
    if not backend_of(program.tree):
        return
    keywords = [keyword for call in compile_calls(program.tree) for keyword in call.keywords]
    given = {keyword.arg: text_of(keyword.value) for keyword in keywords if keyword.arg}
    for name, value in given.items():
        if name != "backend":
            text = lay_out(with_option(program.tree, name, None))
            yield Variation("option", name, value, "the default", text)
    for value in ("True", "False") if "dynamic" not in given else ():
        text = lay_out(with_option(program.tree, "dynamic", expression(value)))
        yield Variation("option", "dynamic", "", value, text)
    for statement in program.all(ast.Assign):
        if (name := dotted(statement.targets[0])).startswith("torch."):
            text = lay_out(rewritten(program.tree, {statement: []}))
            yield Variation("option", name, text_of(statement.value), "the default", text)


def precision_casts(program: Situation) -> Iterator[Variation]:
    """Triage asks whether this switch changes the fault."""
    name = "emulate_precision_casts"
    if backend_of(program.tree) != "inductor" or name in program.text:
        return
    switch = statements(f"import torch._inductor.config\ntorch._inductor.config.{name} = True")
    tree = but(program.tree, body=after_opening(program.tree.body, switch))
    yield Variation("option", name, "", f"{name}=True", lay_out(tree))


def devices(program: Situation) -> Iterator[Variation]:
    changes: dict[ast.AST, ast.AST] = {
        node: ast.Constant("cpu")
        for node in program.all(ast.Constant)
        if str(node.value).startswith("cuda")
    }
    changes |= without_method(program, ("cuda",))
    if changes:
        yield Variation(
            "device", "the device", "cuda", "cpu", lay_out(rewritten(program.tree, changes))
        )


def without_method(program: Situation, names: tuple[str, ...]) -> dict[ast.AST, ast.AST]:
    calls = [call for call in program.all(ast.Call) if last_name(call.func) in names]
    return {call: call.func.value for call in calls if isinstance(call.func, ast.Attribute)}


def types(program: Situation) -> Iterator[Variation]:
    named = [node for node in program.all(ast.Attribute) if dotted(node) in HALF_TYPES]
    changes = without_method(program, ("half", "bfloat16"))
    changes |= dict.fromkeys(named, expression("torch.float32"))
    if changes:
        text = lay_out(rewritten(program.tree, changes))
        yield Variation("dtype", "the dtype", "half precision", "float32", text)


def modes(program: Situation) -> Iterator[Variation]:
    for block in program.all(ast.With):
        for call in find(block.items, ast.Call)[:1]:
            text = lay_out(rewritten(program.tree, {block: block.body}))
            yield Variation("option", dotted(call.func), "on", "off", text)


def sizes(program: Situation) -> Iterator[Variation]:
    places = spelled_sizes(program)
    for size in sorted(places, reverse=True)[:MOST_SIZES]:
        for other in dict.fromkeys((size - 1, size + 1, 2 * size)):
            text = lay_out(
                rewritten(program.tree, dict.fromkeys(places[size], ast.Constant(other)))
            )
            yield Variation("size", f"the number {size}", str(size), str(other), text, other)
