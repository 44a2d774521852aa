"""Candidates for faults in how Dynamo reads Python: have it look again, or not look inside."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator

from ..source.compiling import MOST_CHANGES, RESET, changes_an_object
from ..source.syntax import dotted, find
from .candidates import Candidate, Change
from .programs import Program, Spot, closest

ALLOW = "@torch.compiler.allow_in_graph"


def changes_in(program: Program) -> list[Spot]:
    """Those outside compiled code, unless a reset there would come with every step of a loop."""
    compiled = {function.node for function in program.functions}
    return [
        spot
        for file in program.files.values()
        for node in filter(changes_an_object, find(file.tree, ast.stmt))
        if getattr((spot := Spot(file, node)).function, "name", "") != "__init__"
        and not isinstance(file.parents[node], (ast.For, ast.While))
        and compiled.isdisjoint(file.around(node))
        and file.has_own_lines(node)
    ]


def reset_after(spot: Spot, program: Program) -> Iterator[Change]:
    for found in closest(changes_in(program), spot)[:1]:
        shown = f"{ast.unparse(found.node)}\n{RESET}"
        summary = "compile again after the change that Dynamo misses"
        yield Change(summary, [found.file.below(found.node, RESET)], "", shown, found)


def custom_functions(program: Program) -> list[Spot]:
    return [
        Spot(file, node)
        for file in program.files.values()
        for node in find(file.tree, ast.ClassDef)
        if any(dotted(base).endswith("Function") for base in node.bases)
    ]


def untraced(kind: Spot, program: Program) -> Iterator[Change]:
    """AOTAutograd and the backend still compile it."""
    for found in closest(custom_functions(program), kind)[:1]:
        shown = f"{ALLOW}\nclass {found.name}(torch.autograd.Function): ..."
        splice = found.file.above(found.node, ALLOW)
        yield Change(f"keep Dynamo out of {found.name}", [splice], "", shown, found)


def tracing_candidates(reproducer: Program) -> Iterator[Candidate]:
    for kind in custom_functions(reproducer):
        yield Candidate("edit", functools.partial(untraced, kind))
    place = reproducer.profile.measures()["place"]
    is_first_call = place is not None and place["call"] == 1  # Then nothing can be stale.
    for spot in [] if is_first_call else changes_in(reproducer)[-MOST_CHANGES:]:
        yield Candidate("edit", functools.partial(reset_after, spot), "reset")
