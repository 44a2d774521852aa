"""Sees the gradients that enter and leave a graph's part of each real backward pass."""

from __future__ import annotations

import contextvars
import functools
from typing import Any, Callable

import torch
from torch import Tensor

from ..internals.core import backward_keeps_graph, backward_task, queue_callback, will_execute
from ..internals.untraced import untraced
from ..judging.judge import Judgement
from ..judging.results import Key, Results
from .graph_check import GraphCheck
from .replay import Run

Edge = tuple[Any, int]  # A node of autograd, and one of its inputs.
# Takes the check, and what gives the verdict on a pass.
Conclude = Callable[[GraphCheck, Callable[[], Judgement]], None]


def is_wanted(node: Any) -> bool:
    try:
        return bool(will_execute(node))
    except RuntimeError:  # It is a leaf that torch.autograd.grad was asked for.
        return True


def add(table: Results, key: Key, gradient: Tensor | None, sign: int = 1) -> None:
    """Always a copy: autograd treats a gradient that nobody else holds in another way."""
    if gradient is not None:
        gradient = gradient.detach() * sign
        table[key] = table[key] + gradient if key in table else gradient


def edges_of(tensors: list[Tensor]) -> list[Edge | None]:
    """Before the run, which may write to them. None for a leaf."""
    return [None if x.grad_fn is None else (x.grad_fn, x.output_nr) for x in tensors]


class Backward:
    """Only the hooks on the real autograd graph keep it alive, so it goes when that graph does."""

    def __init__(
        self, check: GraphCheck, real: Run, edges: list[Edge | None], first_node: int
    ) -> None:
        self.check: GraphCheck | None = check
        self.on_begin: Callable[[GraphCheck], None]
        self.on_miss: Callable[[], None]
        self.conclude: Conclude
        self.cotangents: dict[Key, Tensor] = {}
        self.gradients: Results = {}
        self.unwanted: set[Key] = set()
        self.task: int | None = None  # The pass that is under way.
        self.keeps_graph = self.has_second_graph = False
        # PyTorch's configs are context variables, and a GPU's backward has a thread of its own.
        self.context = contextvars.copy_context()
        self.handles: list[Any] = []
        roots = check.replay.roots_of(real)
        outputs = {
            (root.grad_fn, root.output_nr): key
            for key, root in reversed(roots.items())
            if root.grad_fn is not None
            and root.grad_fn._sequence_nr() >= first_node
            and (root.grad_fn, root.output_nr) not in edges
        }
        # A write to a view sends gradients round its node.
        views = {key: roots[key] for key in outputs.values() if roots[key]._is_view()}
        self.views = [(view.detach(), view._version) for view in views.values()]
        self.writes_to_view = any(view is x for view in views.values() for x in real.inputs)
        self.inputs: dict[Key, Any] = {}  # The nodes at which gradients leave.
        keys = check.replay.gradient_keys()
        leaves = {id(real.inputs[i]): key for i, key in keys.items() if edges[i] is None}
        self.hook(outputs, leaves, {edges[i]: key for i, key in keys.items()}, first_node)

    def hook(
        self, outputs: dict[Edge, Key], leaves: dict[int, Key], inner: dict[Any, Key], first: int
    ) -> None:
        nodes = list(dict.fromkeys(node for node, _ in outputs))
        for node in nodes:
            own = [(number, key) for (owner, number), key in outputs.items() if owner is node]
            self.handles.append(node.register_prehook(untraced(functools.partial(self.enter, own))))
        seen, leaks = set(nodes), False
        self.exits = 0
        for node in nodes:
            # It differentiates its block in a backward pass of its own.
            leaks |= node.name() == "CheckpointFunctionBackward"
            links = []
            for position, edge in enumerate(node.next_functions):
                following = edge[0]
                is_leaf = hasattr(following, "variable")
                key = (
                    leaves.get(id(following.variable)) if is_leaf else following and inner.get(edge)
                )
                if key is not None:
                    self.inputs[key] = following
                    links.append((position, key, True))
                elif following is not None and not is_leaf:
                    if edge in outputs:  # The graph itself uses that output.
                        links.append((position, outputs[edge], False))
                    if following._sequence_nr() < first:
                        leaks = True
                    elif following not in seen:
                        seen.add(following)
                        nodes.append(following)
            if links:
                self.exits += any(is_exit for _, _, is_exit in links)
                hook = untraced(functools.partial(self.leave, links))
                self.handles.append(node.register_hook(hook))
        # A node of AOTAutograd's or of a Function's can be entered only by its outputs.
        self.is_closed = self.exits == 1 and any(hasattr(node, "_forward_cls") for node in nodes)
        # Where gradients leave by ways that are not seen, only the ways that are seen count.
        all_keys = {*leaves.values(), *inner.values()}
        self.unseen = {key for key in all_keys if leaks and key not in self.inputs}

    def begin_pass(self) -> None:
        task = backward_task()
        if self.task == task:
            return
        self.task = task
        if self.check is None:  # PyTorch allows that where the graph has saved no tensor.
            self.on_miss()
            return
        self.cotangents, self.gradients = {}, {}
        self.unwanted = {key for key, node in self.inputs.items() if not is_wanted(node)}
        self.keeps_graph = backward_keeps_graph()
        self.makes_graph = torch.is_grad_enabled()
        self.is_pending = True
        queue_callback(untraced(self.end_pass))
        self.on_begin(self.check)

    def enter(self, outputs: list[tuple[int, Key]], gradients: Any) -> None:
        self.begin_pass()
        for number, key in outputs if self.check else ():
            add(self.cotangents, key, gradients[number])

    def leave(self, links: list[tuple[int, Key, bool]], gradients: Any, _incoming: Any) -> None:
        self.begin_pass()
        for position, key, is_exit in links if self.check else ():
            table, sign = (self.gradients, 1) if is_exit else (self.cotangents, -1)
            add(table, key, gradients[position], sign)
        # FSDP frees the weights before the whole pass has ended.
        if self.exits == 1 and any(is_exit for _, _, is_exit in links):
            self.end_pass()

    def end_pass(self) -> None:
        check = self.check
        if check is None or not self.is_pending:
            return
        self.is_pending = False
        seen = self.cotangents, self.gradients, self.unwanted | self.unseen
        self.cotangents, self.gradients = {}, {}
        judge = functools.partial(check.backward, *seen)
        is_double = self.has_second_graph and not self.is_closed
        was_written = any(view._version != version for view, version in self.views)
        if is_double or was_written or self.writes_to_view or not seen[0]:
            judge = functools.partial(check.backward_on_clones, is_double=is_double)
        self.has_second_graph |= self.makes_graph
        if not self.keeps_graph:
            self.release()
        self.context.copy().run(self.conclude, check, judge)

    def judge_on_clones(self) -> None:
        """Before a pass of compiled autograd, which would trace the hooks."""
        check = self.check
        self.release()
        for handle in self.handles:
            handle.remove()
        if check is not None:
            self.conclude(check, check.backward_on_clones)

    def release(self) -> None:
        self.check, self.inputs, self.views = None, {}, []
