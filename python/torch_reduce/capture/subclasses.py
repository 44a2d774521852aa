"""Captures a graph as its compiler sees it: below tensor subclasses, and without other ranks."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from ..internals.core import no_autocast
from ..judging.floats import floats_of, inner_tensors
from .collectives import LocalCollectives
from .fx_graph import record_graph
from .recorder import Recorder, tensors_in


def plain_tensors(value: Any) -> list[Tensor]:
    """A subclass, such as a DTensor or a quantised weight, stands for those that it wraps."""
    return [plain for x in tensors_in(value) for plain in plain_tensors(inner_tensors(x)) or [x]]


def record_below_subclasses(
    function: Callable[[list[Tensor]], Any], clones: Callable[[], list[Tensor]], recorder: Recorder
) -> dict[str, Any]:
    traced = clones()

    def run(*_inputs: Tensor) -> list[Tensor]:
        with LocalCollectives(trusts_custom_ops=True):
            return plain_tensors(function(traced))

    graph = make_fx(run)(*plain_tensors(traced))
    graph.graph.eliminate_dead_code()
    graph.recompile()
    tensors = clones()
    trained = {id(floats) for x in tensors if x.requires_grad for floats in floats_of(x)}
    with torch.inference_mode(False):
        inputs = [x.detach().requires_grad_(id(x) in trained) for x in plain_tensors(tensors)]
    with no_autocast():  # Its casts are ops of the graph by now.
        return record_graph(graph, inputs, recorder)
