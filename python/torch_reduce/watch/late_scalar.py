"""The rounding error of a scalar, such as a loss, that a later graph of the same call computes."""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ..capture.recorder import tensors_in
from ..internals.core import tree_leaves, tree_map_only
from ..judging.results import Results, is_dense, output_key
from .event_log import Place
from .graph_check import GraphCheck
from .graphs import Graph
from .snapshot import version_of

MOST_ELEMENTS = 1 << 25


class Counterparts(NamedTuple):
    """What a graph's output would have been, had no graph before it been compiled."""

    real: weakref.ref[Tensor]
    version: Any
    eager: Tensor
    exact: Tensor


class LateScalar:
    """Carries the eager and the float64 results from graph to graph, through one call."""

    def __init__(self) -> None:
        self.known: list[Counterparts] = []

    def counterparts_of(self, tensor: Tensor) -> Counterparts | None:
        found = (x for x in self.known if x.real() is tensor and x.version == version_of(tensor))
        return next(found, None)

    def follow(
        self, graph: Graph, args: Sequence[Any], result: Any, place: Place, *, is_first: bool
    ) -> dict[str, Any] | None:
        """After the graph's real run. Gives the errors of a scalar, once there is one."""
        leaves = tree_leaves(result)
        outputs = {
            output_key(position, len(leaves)): x
            for position, x in enumerate(leaves)
            if isinstance(x, Tensor) and is_dense(x) and x.is_floating_point()
        }
        if not is_first and not any(map(self.counterparts_of, tensors_in(args))):
            return None
        is_large = sum(x.numel() for x in outputs.values()) > MOST_ELEMENTS
        if is_large or graph.usage.written or graph.draws or graph.communicates:
            return None
        eager: Results = {}
        exact: Results = {}
        with contextlib.suppress(Exception):  # The verdict does not rest on these figures.
            eager = self.check_on("eager", graph, args, place).replay.attempt()
            exact = self.check_on("exact", graph, args, place).replay.exact(outputs)
        for key in (key for key in outputs if key in eager and key in exact):
            real = outputs[key]
            if real.numel() == 1 and not is_first:
                self.known = []
                return errors_of(real.item(), eager[key].item(), exact[key].item())
            sides = (eager[key].detach(), exact[key].detach())
            self.known.append(Counterparts(weakref.ref(real), version_of(real), *sides))
        return None

    def check_on(self, side: str, graph: Graph, args: Sequence[Any], place: Place) -> GraphCheck:
        def replaced(tensor: Tensor) -> Any:
            return getattr(self.counterparts_of(tensor), side, tensor)

        return GraphCheck(
            graph, tree_map_only(Tensor, replaced, args), place, None, ends_first=True
        )


def errors_of(compiled: float, eager: float, exact: float) -> dict[str, Any] | None:
    if not math.isfinite(compiled + eager + exact):
        return None
    errors = {"reference": abs(eager - exact), "subject": abs(compiled - exact)}
    errors |= {f"{side}_rms": error for side, error in errors.items()}
    return {"has_fp64": True, "difference": abs(compiled - eager), **errors}
