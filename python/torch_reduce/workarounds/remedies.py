"""Puts into the user's program a change that no reproducer can screen."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from typing import TypedDict

from ..source.syntax import dotted, find
from .candidates import Candidate, Change, Text, change_at
from .programs import Program, Spot


class Remedy(TypedDict):
    """report/workaround.h has the meanings."""

    change: str
    header: str
    around_model: str
    renames: dict[str, str]


def changes_for(remedy: Remedy, program: Program) -> Iterator[Change]:
    summary, header, renames = remedy["change"], remedy["header"], remedy["renames"]
    calls = program.compile_calls

    def around(node: ast.AST, _text: Text) -> str:
        file = next(file for file in program.files.values() if node in file.parents)
        return remedy["around_model"].replace("{}", file.segment(node), 1)

    if remedy["around_model"]:
        if spots := [Spot(file, x.args[0]) for file, x in calls if getattr(x, "args", ())]:
            yield change_at(spots, summary, around, header)
    elif renames:
        files = program.files.values()
        names = [Spot(file, node) for file in files for node in find(file.tree, ast.Attribute)]
        if spots := [spot for spot in names if dotted(spot.node) in renames]:
            yield change_at(spots, summary, lambda node, _: renames[dotted(node)])
    else:
        yield Change(summary, header=header)
        for file, call in calls[:1]:  # The program may set the same itself, after its imports.
            splice = file.above(file.statement_of(call), header)
            yield Change(summary, [splice], shown=header, spot=Spot(file, call))


def remedy_candidate(remedy: Remedy) -> Candidate:
    return Candidate("edit", functools.partial(changes_for, remedy))
