"""Candidates for the arguments of torch.compile."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from typing import TypedDict

from ..source.syntax import find, last_name
from .candidates import Candidate, Change, Text, change_at
from .files import Splice
from .programs import Program, Spot

MARKS = ("mark_dynamic", "maybe_mark_dynamic")
STATIC = "import torch._dynamo\ntorch._dynamo.config.automatic_dynamic_shapes = False"


def keywords_of(spot: Spot) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in getattr(spot.node, "keywords", ())}


def with_keywords(spot: Spot, given: dict[str, str | None]) -> Splice:
    """None drops a keyword."""
    file, call = spot
    added = [f"{name}={value}" for name, value in given.items() if value is not None]
    if not isinstance(call, ast.Call):
        return file.replacing(call, f"{file.segment(call)}({', '.join(added)})")
    kept = [*call.args, *(keyword for keyword in call.keywords if keyword.arg not in given)]
    arguments = ", ".join([*map(file.segment, kept), *added])
    return file.replacing(call, f"{file.segment(call.func)}({arguments})")


def setting(name: str, value: str | None, program: Program) -> Iterator[Change]:
    calls = [call for call in program.compile_calls if value or name in keywords_of(call)]
    splices = [with_keywords(call, {name: value}) for call in calls]
    if splices:
        summary = (
            f"compile with {name}={value}" if value else f"compile without the argument {name}"
        )
        yield Change(summary, splices, shown=splices[0].text, spot=calls[0])


def static_shapes(program: Program) -> Iterator[Change]:
    marks = [
        file.replacing(call, "None")
        for file in program.files.values()
        for call in find(file.tree, ast.Call)
        if last_name(call.func) in MARKS
    ]
    for change in setting("dynamic", "False", program):
        change.splices += marks
        change.summary += ", and mark no size as dynamic" * bool(marks and not program.is_generated)
        yield change
    if not program.compile_calls:  # A library makes the call.
        yield Change("let no size become dynamic", header=STATIC)


def without_entry(key: str, program: Program) -> Iterator[Change]:
    for call in program.compile_calls:
        entries = keywords_of(call).get("options")
        if not isinstance(entries, ast.Dict):
            continue
        pairs = [(k, v) for k, v in zip(entries.keys, entries.values) if constant(k) != key]
        if len(pairs) < len(entries.keys):
            text = ast.unparse(ast.Dict([k for k, _ in pairs], [v for _, v in pairs]))
            splice = with_keywords(call, {"options": text if pairs else None})
            yield Change(f"compile without the option {key}", [splice], "", splice.text, call)
            return
    yield from setting("options", None, program)


def constant(node: ast.AST | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def option_candidates(reproducer: Program) -> Iterator[Candidate]:
    given = {k: v for call in reproducer.compile_calls for k, v in keywords_of(call).items()}
    if constant(given.get("mode")) == "max-autotune":
        yield Candidate(
            "option", functools.partial(setting, "mode", '"max-autotune-no-cudagraphs"')
        )
    for name in ("mode", "dynamic", "fullgraph"):
        if name in given:
            yield Candidate("option", functools.partial(setting, name, None), name)
    for key in getattr(given.get("options"), "keys", ()):
        yield Candidate("option", functools.partial(without_entry, str(constant(key))))
    if reproducer.profile.is_dynamic or constant(given.get("dynamic")):
        yield Candidate("option", static_shapes, "dynamic")


class Offer(TypedDict):
    arguments: dict[str, str]
    change: str
    lines: str
    statement: str
    functions: list[str]
    spellings: list[str]


def in_own_program(offered: Offer, program: Program) -> Iterator[Change]:
    if offered["statement"]:
        yield Change(offered["change"], header=offered["statement"])
    spots = [
        Spot(file, call)
        for file in program.files.values()
        for call in find(file.tree, ast.Call)
        if last_name(call.func) in offered["functions"] and call.args
    ]
    for spelling in offered["spellings"] if spots else ():
        yield change_at(spots, offered["change"], functools.partial(around_argument, spelling))


def around_argument(spelling: str, call: ast.Call, text: Text) -> str:
    return spelling.format(text(call.args[0]))


def backend_candidate(offered: Offer) -> Candidate:
    """Other arguments for the `compile_function` of a backend's file, as that file proposes."""

    def changes(program: Program) -> Iterator[Change]:
        for file in program.files.values():
            for call in find(file.tree, ast.Call):
                if last_name(call.func) == "compile_function":
                    spot = Spot(file, call)
                    splice = with_keywords(spot, {**offered["arguments"]})
                    yield Change(offered["change"], [splice], shown=offered["lines"], spot=spot)
                    return
        yield from in_own_program(offered, program)

    return Candidate("option", changes, ",".join(offered["arguments"]))
