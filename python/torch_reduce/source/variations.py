"""One change at a time to a reduced program, to learn what triggers its fault."""

from __future__ import annotations

import ast
import hashlib
from collections.abc import Iterator

from .compiling import (
    MOST_CHANGES,
    RESET,
    STAGES,
    at_stage,
    backend_of,
    changes_an_object,
    compile_calls,
    with_option,
)
from .editing import PassContext
from .layout import lay_out
from .messages import Source, Variation
from .passes.sizes import spelled_sizes
from .reproducers.common import after_opening
from .syntax import but, dotted, expression, find, last_name, rewritten, statements, text_of

MOST_SIZES = 3
OPTIONS_TRIED = ("dynamic", "emulate_precision_casts")
HALF_TYPES = ("torch.float16", "torch.bfloat16", "torch.half")


def varied(factor: str, subject: str, present: str, change: str, tree: ast.Module) -> Variation:
    return Variation(factor, subject, present, change, Source.of(lay_out(tree)))


def stages(program: PassContext) -> Iterator[Variation]:
    for stage in STAGES if backend_of(program.tree) in STAGES else ():
        yield varied("backend", "the backend", "", stage, at_stage(program.tree, stage))


def digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:8]


def facts_of(program: PassContext) -> set[str]:
    """The options that it names, and the expressions that spell its sizes."""
    options = [each.arg or "" for each in program.all(ast.keyword)]
    options += [last_name(each.targets[0]) for each in program.all(ast.Assign)]
    sized = [text_of(program.parent[x]) for xs in spelled_sizes(program).values() for x in xs]
    return set(map(digest, [*sized, *(name for name in options if name in OPTIONS_TRIED)]))


def variations(program: PassContext, users_facts: set[str]) -> Iterator[Variation]:
    """An option that the user set, and the reduction could do without, is no way to pass."""
    for family in (options, precision_casts, devices, types, modes):
        yield from (x for x in family(program) if x.present or digest(x.subject) not in users_facts)
    yield from sizes(program, users_facts)
    yield from guards(program)


def guards(program: PassContext) -> Iterator[Variation]:
    """If compiling again after a change mends the fault, no guard has noticed that change."""
    changes = filter(changes_an_object, program.all(ast.stmt))
    inside = set(find(program.all(ast.FunctionDef), ast.stmt))
    outside = [each for each in changes if each not in inside]
    for statement in outside[-MOST_CHANGES:]:
        tree = rewritten(program.tree, {statement: [statement, *statements(RESET)]})
        yield varied("guard", f"`{text_of(statement)}`", "", RESET, tree)


def options(program: PassContext) -> Iterator[Variation]:
    if not backend_of(program.tree):
        return
    keywords = [keyword for call in compile_calls(program.tree) for keyword in call.keywords]
    given = {keyword.arg: text_of(keyword.value) for keyword in keywords if keyword.arg}
    for name, value in given.items():
        if name != "backend":
            tree = with_option(program.tree, name, None)
            yield varied("option", name, value, "the default", tree)
    for value in ("True", "False") if "dynamic" not in given else ():
        tree = with_option(program.tree, "dynamic", expression(value))
        yield varied("option", "dynamic", "", value, tree)
    for statement in program.all(ast.Assign):
        if (name := dotted(statement.targets[0])).startswith("torch."):
            tree = rewritten(program.tree, {statement: []})
            yield varied("option", name, text_of(statement.value), "the default", tree)


def precision_casts(program: PassContext) -> Iterator[Variation]:
    """Triage asks whether this switch changes the fault."""
    name = "emulate_precision_casts"
    if backend_of(program.tree) != "inductor" or name in program.text:
        return
    switch = statements(f"import torch._inductor.config\ntorch._inductor.config.{name} = True")
    tree = but(program.tree, body=after_opening(program.tree.body, switch))
    yield varied("option", name, "", f"{name}=True", tree)


def devices(program: PassContext) -> Iterator[Variation]:
    changes: dict[ast.AST, ast.AST] = {
        node: ast.Constant("cpu")
        for node in program.all(ast.Constant)
        if str(node.value).startswith("cuda")
    }
    changes |= without_method(program, ("cuda",))
    if changes:
        yield varied("device", "the device", "cuda", "cpu", rewritten(program.tree, changes))


def without_method(program: PassContext, names: tuple[str, ...]) -> dict[ast.AST, ast.AST]:
    calls = [call for call in program.all(ast.Call) if last_name(call.func) in names]
    return {call: call.func.value for call in calls if isinstance(call.func, ast.Attribute)}


def types(program: PassContext) -> Iterator[Variation]:
    named = [node for node in program.all(ast.Attribute) if dotted(node) in HALF_TYPES]
    changes = without_method(program, ("half", "bfloat16"))
    changes |= dict.fromkeys(named, expression("torch.float32"))
    if changes:
        tree = rewritten(program.tree, changes)
        yield varied("dtype", "the dtype", "half precision", "float32", tree)


def modes(program: PassContext) -> Iterator[Variation]:
    calls = {x: call for x in program.all(ast.With) for call in find(x.items, ast.Call)[:1]}
    names = [dotted(call.func) for call in calls.values()]
    for (block, call), name in zip(calls.items(), names):
        tree = rewritten(program.tree, {block: block.body})
        yield varied("option", name if names.count(name) == 1 else text_of(call), "on", "off", tree)


def sizes(program: PassContext, users_facts: set[str]) -> Iterator[Variation]:
    """Only those that the reduction has left as the user wrote them."""
    places = {
        size: nodes
        for size, nodes in spelled_sizes(program).items()
        if all(digest(text_of(program.parent[node])) in users_facts for node in nodes)
    }
    for size in sorted(places, reverse=True)[:MOST_SIZES]:
        subject = f"the size {size}"
        for other in sorted({size - 1, size + 1, 2 * size} - {1}):
            tree = rewritten(program.tree, dict.fromkeys(places[size], ast.Constant(other)))
            yield Variation("size", subject, str(size), str(other), Source.of(lay_out(tree)), other)
