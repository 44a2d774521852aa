"""Runs a faulty graph eagerly, from the first call at which a checkpoint allows it."""

from __future__ import annotations

import weakref
from typing import Any, Callable

from ..internals.core import current_autograd_node, saved_tensor_hooks, sequence_number
from ..watch.global_state import is_in_backward
from ..watch.graphs import DynamoGraph


def present_checkpoint() -> Any:
    """What stands for the region of a checkpoint that is not reentrant. None outside one."""
    pack, _ = saved_tensor_hooks() or (None, None)
    return pack if getattr(pack, "__module__", "") == "torch.utils.checkpoint" else None


class EagerFallback:
    def __init__(self, graph: DynamoGraph) -> None:
        self.graph = graph
        self.is_wanted = False
        self.since: int | None = None  # In the numbers of autograd's nodes.
        self.runs_in_forward = False  # Under a reentrant checkpoint, it runs only in the backward.
        self.latest_checkpoint: Callable[[], Any] = lambda: None

    def function(self) -> Callable[..., Any]:
        if self.since is None:
            return self.graph.compiled
        # A checkpoint's second run must save the same tensors as its first.
        node = current_autograd_node() if self.runs_in_forward else None
        is_older = node is not None and node._sequence_nr() < self.since
        return self.graph.compiled if is_older else self.graph.reference

    def begin_if_due(self) -> None:
        """Not halfway through a checkpoint, whose second run could not tell where."""
        checkpoint = present_checkpoint()
        is_halfway = checkpoint and (is_in_backward() or checkpoint is self.latest_checkpoint())
        if self.is_wanted and not is_halfway:
            self.since = sequence_number()
        elif checkpoint:
            self.latest_checkpoint = weakref.ref(checkpoint)
