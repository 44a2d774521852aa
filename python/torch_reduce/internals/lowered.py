"""What Inductor knows of a graph once it has generated the code for it."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, Callable, NamedTuple

import torch
from torch.fx import GraphModule, Node

from . import patches
from .core import tree_leaves

# By node: its op, target, args and kwargs. Passes replace these, and do not change them.
Steps = dict[Node, tuple[str, Any, Any, Any]]
# In a node's stack trace, the innermost frame is the last.
FRAME = re.compile(r'File "[^"]*candidate\.py", line \d+, in \w+\n\s*(.+)')


def steps_of(module: GraphModule) -> Steps:
    def target(node: Node) -> Any:
        is_attribute = node.op == "get_attr"
        return torch.fx.graph_module._get_attr(module, node.target) if is_attribute else node.target  # type: ignore[arg-type]

    return {node: (node.op, target(node), node.args, node.kwargs) for node in module.graph.nodes}


def outputs_of(steps: Steps) -> list[Any]:
    return list(tree_leaves(next(reversed(steps.values()))[2]))


class Pass(NamedTuple):
    name: str
    before: Steps
    after: Steps


def counterparts_of(before: Steps, after: Steps) -> dict[Node, Node]:
    """A node that a pass has put in stands for the one whose place it has taken."""
    found: dict[Node, Node] = {}
    for node, (_, target, *operands) in after.items():
        if node not in before or before[node][1] != target:
            continue
        old, new = tree_leaves(before[node][2:]), tree_leaves(operands)
        for was, now in zip(old, new) if len(old) == len(new) else ():
            if isinstance(now, Node) and isinstance(was, Node) and now not in before:
                found.setdefault(now, was)
    return found


class Buffer(NamedTuple):
    node: Node | None  # Whose value it holds, if Inductor knows.
    origins: list[Node]
    reads: list[str]
    is_computed: bool  # And not just a name for what other kernels write.
    is_fused_away: bool


class Lowered:
    def __init__(
        self, graph: Any, module: ModuleType, before_passes: Steps | None, passes: list[Pass]
    ) -> None:
        from torch._inductor import ir

        self.module = module
        with open(module.__file__ or "", encoding="utf-8") as file:  # noqa: PTH123
            self.code = file.read()
        self.after_passes = steps_of(graph.module)
        self.passes = passes
        self.before_passes = before_passes or self.after_passes
        self.counterparts = counterparts_of(self.before_passes, self.after_passes)
        # The outputs are told apart by their places, since a pass may return another node there.
        self.outputs = outputs_of(self.before_passes)
        self.returned = dict(zip(self.outputs, outputs_of(self.after_passes)))
        self.draws = any(
            torch.Tag.nondeterministic_seeded in getattr(target, "tags", ())
            for _, target, _, _ in self.before_passes.values()
        )
        self.buffers = {
            buffer.get_name(): Buffer(
                buffer.get_origin_node(),
                [*buffer.origins],
                [*buffer.get_read_names()] if isinstance(buffer, ir.ComputedBuffer) else [],
                not isinstance(buffer, (ir.NopKernel, ir.MultiOutput)),
                buffer.get_name() in graph.removed_buffers | graph.inplaced_to_remove,
            )
            for buffer in graph.buffers
        }
        self.mutators = {
            buffer.get_name(): [*buffer.get_mutation_names()] for buffer in graph.buffers
        }

    def origins_of(self, names: Iterable[str]) -> tuple[list[str], list[str]]:
        """The ops that went into those buffers, and their lines, by Inductor's provenance."""
        wanted = set(names)
        wanted |= {name for name, targets in self.mutators.items() if wanted & set(targets)}
        nodes: set[Node] = set()
        for name, buffer in reversed(self.buffers.items()):
            if name in wanted:
                nodes |= set(buffer.origins)
                wanted |= {
                    x for x in buffer.reads if x in self.buffers and self.buffers[x].is_fused_away
                }
        ordered = [x for x in self.after_passes if x in nodes and x.op == "call_function"]
        ops = [op_name(node.meta.get("original_aten") or node.target) for node in ordered]
        lines = [line for x in ordered for line in FRAME.findall(x.stack_trace or "")[-1:]]
        return list(dict.fromkeys(ops)), list(dict.fromkeys(lines))

    def op_of(self, source: Any) -> str:
        node = self.returned.get(source, source)
        is_op = isinstance(node, Node) and isinstance(node.target, torch._ops.OpOverload)
        return str(node.target).removesuffix(".default") if is_op else ""


def op_name(op: Any) -> str:
    return str(getattr(getattr(op, "overloadpacket", op), "__name__", op))


@contextlib.contextmanager
def seeing_programs(run: Callable[[Lowered, Any, list[Any]], Any]) -> Iterator[None]:
    """Each call of a program that Inductor generates in the block goes through `run`."""
    passes: dict[GraphModule, list[Pass]] = {}
    first_seen: dict[GraphModule, Steps] = {}

    def note_and_apply(apply: Any, observer: Any, function: Any) -> Any:
        before = steps_of(observer.gm)
        first_seen.setdefault(observer.gm, before)  # Passes can run inside each other.
        result = apply(observer, function)
        applied = Pass(observer.passname, before, steps_of(observer.gm))
        passes.setdefault(observer.gm, []).append(applied)
        return result

    def compile_and_wrap(compile_to_module: Any, graph: Any) -> Any:
        module = compile_to_module(graph)
        lowered = Lowered(graph, module, first_seen.get(graph.module), passes.get(graph.module, []))
        call = getattr(module.call, "__wrapped__", module.call)  # Equal code shares a module.
        module.call = functools.wraps(call)(lambda args: run(lowered, call, args))
        return module

    with (
        patches.APPLY_MODULE_PASS.restored() as module_pass,
        patches.APPLY_GRAPH_PASS.restored() as graph_pass,
        patches.COMPILE_MODULE.restored() as compile_module,
    ):
        module_pass.around(note_and_apply)
        graph_pass.around(note_and_apply)
        compile_module.around(compile_and_wrap)
        yield
