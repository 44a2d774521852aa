"""Candidates that are lines for the whole process: a config entry, a pass, an op's own kernel."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ..internals.config_entries import config_of, is_news
from ..source.syntax import dotted, find
from .candidates import Candidate, Change
from .programs import Program, Spot

MOST_PASSES = 6
MOST_OPS = 12
ENTRY = re.compile(r"torch\.(_inductor|_dynamo|_functorch)\.config\.(.+)")


def entry_set_by(statement: str) -> str:
    match = ENTRY.fullmatch(statement.partition(" = ")[0])
    return f"{match[1]}.{match[2]}" if match else ""


def assigning(values: dict[str, Any], program: Program) -> Iterator[Change]:
    """Where the program sets an entry itself, a line above that would have no effect."""
    change, imports, lines = Change(""), [], []
    for entry, value in values.items():
        config, name = config_of(entry)
        line = f"{config.__name__}.{name} = {spelled(value)}"
        own = [
            Spot(file, statement)
            for file in program.files.values()
            for statement in find(file.tree, ast.Assign)
            if dotted(statement.targets[0]).endswith(f"config.{name}")
        ]
        change.splices += [file.replacing(node.value, spelled(value)) for file, node in own]
        change.summary = f"set {line}"
        if own:
            change.spot, change.shown = own[0], line
        else:
            imports.append(f"import {config.__name__}")
            lines.append(line)
    change.header = "\n".join([*dict.fromkeys(imports), *lines])
    yield change


def spelled(value: object) -> str:
    return repr(value).replace("'", '"')


def setting_candidate(values: dict[str, Any], members: Sequence[Candidate] = ()) -> Candidate:
    return Candidate("setting", functools.partial(assigning, values), members=members)


def each_of(table: dict[str, Any]) -> list[Candidate]:
    return [
        setting_candidate({entry: value}) for entry, value in table.items() if is_news(entry, value)
    ]


def group(table: dict[str, Any]) -> Candidate:
    values = {entry: value for entry, value in table.items() if is_news(entry, value)}
    return setting_candidate(values, each_of(values))


def default_candidates(reproducer: Program) -> Iterator[Candidate]:
    """What the program has set, and the reduction could not drop."""
    for file in reproducer.files.values():
        for statement in find(file.tree, ast.Assign):
            match = ENTRY.fullmatch(dotted(statement.targets[0]))
            # The reproducer needs that one to draw as eager does.
            if not match or match[2] == "fallback_random":
                continue
            entry = f"{match[1]}.{match[2]}"
            config, name = config_of(entry)
            with contextlib.suppress(KeyError, ValueError, SyntaxError):  # It has no literal.
                default = config._default[name] if hasattr(config, "_default") else None
                default = getattr(config._config[name], "default", default)
                yield setting_candidate({entry: ast.literal_eval(repr(default))})


def without_pass(name: str, program: Program) -> Iterator[Change]:
    for change in assigning({"_inductor.disabled_passes": name}, program):
        change.summary = f"turn off Inductor's pass {name}"
        yield change


def pass_candidates(reproducer: Program) -> list[Candidate]:
    names = reproducer.profile.applied("pass")[:MOST_PASSES]
    return [Candidate("setting", functools.partial(without_pass, name), "pass") for name in names]


def overload(op: str) -> Any:
    return operator.attrgetter(op)(torch.ops)


def own_kernels(ops: Sequence[str], _: Program) -> Iterator[Change]:
    """The graph stays whole: Inductor calls the op as it does a matrix product."""
    lines = ["import torch._inductor.lowering"]
    table = "torch._inductor.decomposition"
    for op in ops:
        if overload(op) in importlib.import_module(table).decompositions:
            lines.append(f"{table}.decompositions.pop(torch.ops.{op})")
            lines.append(f"{table}.fast_random_decomps.cache_clear()")
        lines.append(f"torch._inductor.lowering.make_fallback(torch.ops.{op}, warn=False)")
    remark = "  # The caches do not see the change."
    if hasattr(getattr(torch.compiler, "config", None), "cache_key_tag"):
        lines.append(f'torch.compiler.config.cache_key_tag += "{"_".join(ops)}"{remark}')
    else:
        lines.append(f"torch._inductor.config.force_disable_caches = True{remark}")
    names = " and ".join(op.removesuffix(".default") for op in ops)
    yield Change(f"have Inductor call the eager kernel of {names}", header="\n".join(lines))


def kernel_candidates(reproducer: Program) -> Iterator[Candidate]:
    applied = reproducer.profile.applied
    # A reduced program's last op is the likeliest, since the others may only feed it.
    ops = list(dict.fromkeys([*reversed(applied("decomposition")), *reversed(applied("lowering"))]))
    ops = sorted(ops, key=lambda op: overload(op).is_view)[:MOST_OPS]

    def candidate(chosen: list[str], members: Sequence[Candidate] = ()) -> Candidate:
        return Candidate("setting", functools.partial(own_kernels, chosen), "kernel", members)

    if len(ops) > 2:
        yield candidate(ops, [candidate([op]) for op in ops])
    else:
        yield from (candidate([op]) for op in ops)
