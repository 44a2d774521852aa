"""Turns a marked program into reproducers, which fail by themselves. The plainest comes first."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any

from ..compiling import observations
from ..imports import libraries_of
from ..layout import WIDTH, lay_out
from ..privacy import without_private_parts
from ..scopes import Scopes
from ..syntax import (
    assignment,
    but,
    dotted,
    find,
    last_name,
    rewritten,
    statements,
    text_of,
)
from .beside import against_literal, calling_both
from .common import (
    PRINT,
    Facts,
    after_opening,
    finished,
    in_place_of,
    seeding,
)
from .gradcheck import against_own_forward
from .twice import running_twice

DRAWS = re.compile(r"(?i).*dropout.*|rand.*|bernoulli_?|normal_?|uniform_?|multinomial|gumbel.*")


def self_checking(text: str, facts: Facts) -> Iterator[str]:
    tree = ast.parse(text)
    if facts.kind in ("exception", "crash", "hang"):
        yield unaided(tree, facts)
    elif facts.marked and facts.aspect == "own forward":
        yield from map(finished, against_own_forward(Scopes(tree), facts))
    elif facts.marked:
        scopes = Scopes(aligned(tree))
        if facts.kind == "metadata" and facts.aspect in ("shape", "dtype"):
            # The values need then not agree, as they do not where nothing wrote them.
            check = statements(f"{PRINT}\nassert actual.{facts.aspect} == expected.{facts.aspect}")
            yield from map(finished, calling_both(scopes, check, facts))
        for is_loose in (True, False)[: 1 if facts.marked["is_exact"] else 2]:
            check = statements(f"{PRINT}\n{assertion(facts.marked, is_loose=is_loose)}")
            forms = [calling_both, running_twice, against_literal]
            if facts.marked["is_exact"]:
                forms = [calling_both, against_literal, running_twice]
            for form in forms:
                yield from map(finished, form(scopes, check, facts))


def printing(text: str) -> str:
    """For a program whose difference no assertion shows: its reader compares two runs."""
    scopes = Scopes(ast.parse(text))
    changes: dict[ast.AST, Any] = {}
    for mark in observations(scopes.tree):
        changes |= in_place_of(
            mark, [assignment("actual", mark.args[0]), *statements("print(actual)")], scopes
        )
    return lay_out(rewritten(scopes.tree, changes))


def unaided(tree: ast.Module, facts: Facts) -> str:
    is_at_run_time = not facts.is_at_compile_time
    more = seeding(tree, facts) if is_at_run_time else []
    # A kernel's failure is raised only when something waits for it.
    waits = statements("torch.cuda.synchronize()" * (is_at_run_time and "cuda" in text_of(tree)))
    if facts.kind == "hang":
        alarm = f"faulthandler.dump_traceback_later({facts.seconds:g}, exit=True)"
        more += statements(f"import faulthandler\n{alarm}")
    message = without_private_parts(facts.message, text_of(tree))
    words = " ".join(message.encode("ascii", "replace").decode().split())
    remark = f"# Expected no error, got: {words}"
    remark = "".join(filter(str.isprintable, remark))
    remark = remark if len(remark) <= WIDTH else f"{remark[: WIDTH - 3]}..."
    return f"{finished(after_opening(tree.body, more) + waits)}{remark}\n"


def aligned(tree: ast.Module) -> ast.Module:
    """Otherwise Inductor's own random numbers would fail the check for ever."""
    scopes = Scopes(tree)
    inside = [n for n in scopes.nodes if scopes.function_of(n) or "ropout" in last_name(n)]
    outside_init = [n for n in inside if getattr(scopes.function_of(n), "name", "") != "__init__"]
    draws = any(DRAWS.fullmatch(last_name(n)) for n in outside_init if "." in dotted(n))
    draws = draws or any("ropout" in last_name(node) for node in inside)
    is_inductors = not any(k.arg == "backend" for k in find(tree, ast.keyword))
    if not (draws or libraries_of(scopes)) or not (is_inductors or "inductor" in text_of(tree)):
        return tree
    setting = statements(
        "import torch._inductor.config\ntorch._inductor.config.fallback_random = True"
    )
    return ast.parse(text_of(but(tree, body=after_opening(tree.body, setting))))


def assertion(marked: dict[str, Any], *, is_loose: bool) -> str:
    if marked["is_exact"]:
        return "assert actual == expected"
    options = [f"rtol={marked['tolerance']}, atol={marked['tolerance']}"] * is_loose
    options += ["equal_nan=True"] * marked["has_nan"]
    return f"torch.testing.assert_close({', '.join(['actual, expected', *options])})"
