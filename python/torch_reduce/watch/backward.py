"""Sees the gradients that enter and leave a compiled call's part of the real backward pass."""

from __future__ import annotations

import collections
import contextvars
import functools
import weakref
from typing import Any, Callable

import torch
from torch import Tensor

from .effects import Effects, Key
from .rehearsals import gradient_keys, retained_key
from .trial import Trial

# Calls whose backward never comes are given up, the oldest first, beyond this much memory.
MOST_WAITING_BYTES = 1 << 30
BYTES_OF_BOOKKEEPING = 1 << 18


def is_wanted(node: Any) -> bool:
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # It is a leaf that torch.autograd.grad was asked for.
        return True


def add(table: dict[Key, Tensor], key: Key, gradient: Tensor | None, sign: int = 1) -> None:
    """Always a copy: autograd treats a gradient that nobody else holds in another way."""
    if gradient is not None:
        gradient = gradient.detach() * sign
        table[key] = table[key] + gradient if key in table else gradient


class Backward:
    """Only the hooks on the real graph keep it alive, so it goes when that graph does."""

    def __init__(self, trial: Trial, effects: Effects, first_node: int) -> None:
        self.trial: Trial | None = trial
        self.bytes = trial.call.bytes + BYTES_OF_BOOKKEEPING
        self.on_begin: Callable[[], None] = lambda: None
        self.on_end: Callable[[Trial, dict[Key, Tensor], Effects, set[Key]], None]
        self.cotangents: dict[Key, Tensor] = {}
        self.gradients: Effects = {}
        self.unwanted: set[Key] = set()
        self.has_begun = False
        # PyTorch's configs are context variables, and a GPU's backward has a thread of its own.
        self.context = contextvars.copy_context()
        self.handles: list[Any] = []
        outputs = {
            (value.grad_fn, value.output_nr): key
            for key, value in reversed(effects.items())
            if isinstance(value, Tensor)
            and value.grad_fn is not None
            and value.grad_fn._sequence_nr() >= first_node
        }
        # A later write to a view sends its gradient round its node.
        views = [effects[key] for key in outputs.values() if effects[key]._is_view()]
        self.views = [(view.detach(), view._version) for view in views]
        self.results = {key: weakref.ref(effects[key]) for key in outputs.values()}
        self.inputs: dict[Key, Any] = {}  # The nodes at which gradients leave.
        self.hook(trial, outputs, first_node)

    def hook(self, trial: Trial, outputs: dict[Any, Key], first_node: int) -> None:
        keys, tensors = gradient_keys(trial.call), trial.call.state.tensors
        inner = {tensors[real].edge: key for real, key in keys.items() if not tensors[real].is_leaf}
        nodes = list(dict.fromkeys(node for node, _ in outputs))
        for node in nodes:
            own = [(number, key) for (owner, number), key in outputs.items() if owner is node]
            self.handles.append(node.register_prehook(functools.partial(self.entering, own)))
        seen, leaks = set(nodes), False
        for node in nodes:
            # It differentiates its block in a backward pass of its own.
            leaks |= node.name() == "CheckpointFunctionBackward"
            links = []
            for position, edge in enumerate(node.next_functions):
                following = edge[0]
                is_leaf = hasattr(following, "variable")
                key = keys.get(id(following.variable)) if is_leaf else inner.get(edge)
                if key is not None:
                    self.inputs[key] = following
                    links.append((position, self.gradients, key, 1))
                elif following is not None and not is_leaf:
                    if edge in outputs:  # The call itself uses that output.
                        links.append((position, self.cotangents, outputs[edge], -1))
                    if following._sequence_nr() < first_node:
                        leaks = True
                    elif following not in seen:
                        seen.add(following)
                        nodes.append(following)
            if links:
                self.handles.append(node.register_hook(functools.partial(self.leaving, links)))
        # Where gradients leave by ways that are not seen, only the ways that are seen count.
        self.unseen = {key for key in keys.values() if leaks and key not in self.inputs}

    def entering(self, outputs: list[tuple[int, Key]], gradients: Any) -> None:
        if self.trial is None:
            return
        if not self.has_begun:
            self.has_begun = True
            self.unwanted = {key for key, node in self.inputs.items() if not is_wanted(node)}
            torch.autograd.Variable._execution_engine.queue_callback(
                functools.partial(self.context.run, self.end)
            )
        for number, key in outputs:
            add(self.cotangents, key, gradients[number])
        self.on_begin()

    def leaving(self, links: list[Any], gradients: Any, _incoming: Any) -> None:
        for position, table, key, sign in links if self.trial else ():
            add(table, key, gradients[position], sign)

    def end(self) -> None:
        trial, cotangents, gradients = self.trial, dict(self.cotangents), dict(self.gradients)
        is_whole = all(view._version == version for view, version in self.views)
        # A later pass through the same graph may come by other ways, as a second derivative does.
        self.release()
        if trial is not None:
            for key, reference in self.results.items():
                result = reference()
                if result is not None and result.retains_grad and result._version == 0:
                    trial.rehearsals.retained.append(key)
                    add(gradients, retained_key(key), result.grad)
            self.on_end(
                trial, cotangents if is_whole else {}, gradients, self.unwanted | self.unseen
            )

    def release(self) -> None:
        self.trial, self.bytes = None, 0
        for table in (self.cotangents, self.gradients, self.inputs, self.views):
            table.clear()


class Waiting:
    """The calls whose backward may yet come."""

    def __init__(self) -> None:
        self.calls: collections.deque[tuple[weakref.ref[Backward], int]] = collections.deque()
        self.bytes = 0

    def add(self, backward: Backward) -> None:
        while self.calls:
            oldest = self.calls[0][0]()
            if oldest is not None and oldest.trial is not None:
                if self.bytes <= MOST_WAITING_BYTES + 3 * backward.bytes:
                    break
                oldest.release()
            self.bytes -= self.calls.popleft()[1]
        self.calls.append((weakref.ref(backward), backward.bytes))
        self.bytes += backward.bytes
