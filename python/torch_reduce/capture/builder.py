"""One graph as it is written down: the function under test, or a body inside it."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from ..internals.core import no_dispatch_modes, weak_tensor
from .copies import original_of
from .encoding import Inspector

Json = dict[str, Any]
USUAL_CONTEXT = {"grad_enabled": True, "autocast": ""}


class Known(NamedTuple):
    number: int
    shape: tuple[int, ...]  # Empty for a parameter, whose sizes are never dynamic.
    reference: object  # It keeps the tensor's address from being used again, but not its memory.


class GraphBuilder:
    """A tensor that none of its calls made comes from outside."""

    def __init__(self, store: Path) -> None:
        self.inspector = Inspector(store)
        self.values: dict[int, Known] = {}
        self.by_layout: dict[str, int] = {}
        self.labels: dict[int, tuple[str, str]] = {}
        self.ops: dict[Any, tuple[int, Json]] = {}
        self.calls: list[Json] = []
        self.count = 0

    def layout_of(self, tensor: Tensor) -> str:
        described = {**self.inspector.type_of(tensor), "requires_grad": None}
        return str((described, tensor.is_conj(), tensor.is_neg()))

    def define(self, tensor: Tensor) -> int:
        self.count += 1
        shape = () if isinstance(tensor, nn.Parameter) else tuple(tensor.shape)
        reference = weak_tensor(tensor)
        self.values[tensor._cdata] = Known(self.count, shape, reference)
        self.by_layout[self.layout_of(tensor)] = self.count
        return self.count

    def value_of(self, tensor: Tensor) -> int:
        if tensor._cdata in self.values:
            return self.values[tensor._cdata].number
        # `.data` and autograd.Function make clones of a tensor without any call.
        if tensor._cdata not in self.labels and self.layout_of(tensor) in self.by_layout:
            return self.by_layout[self.layout_of(tensor)]
        return self.take_in(tensor)

    def take_in(self, tensor: Tensor) -> int:
        raise NotImplementedError

    def program(self, outputs: list[int], bases: list[Json]) -> Json:
        return {
            "bases": bases,
            "ops": [op for _, op in self.ops.values()],
            "calls": self.calls,
            "outputs": outputs,
            "differentiable": [],
            "settings": [],
            "seed": 0,
        }


class FunctionBuilder(GraphBuilder):
    """What comes from outside is an input, whose memory goes to the store."""

    def __init__(self, store: Path) -> None:
        super().__init__(store)
        self.inputs: list[Json] = []

    def take_in(self, tensor: Tensor) -> int:
        role, name = self.labels.get(tensor._cdata, ("weight", "constant"))
        with no_dispatch_modes():
            recorded = self.inspector.record(self.define(tensor), tensor, role, name)
        self.inputs.append({**recorded, "original": original_of(tensor)})
        return self.count


class BodyBuilder(GraphBuilder):
    """What comes from outside, and is no parameter, is read from the graph around it."""

    def __init__(self, outer: GraphBuilder, parameters: dict[str, Tensor]) -> None:
        super().__init__(outer.inspector.store)
        self.outer = outer
        self.bases: list[Json] = []
        self.reads: dict[int, Tensor] = {}
        for name, tensor in parameters.items():
            self.add_base(tensor, name)

    def add_base(self, tensor: Tensor, name: str) -> int:
        form = self.inspector.type_of(tensor)
        base = {key: form[key] for key in ("dtype", "device", "sizes")}
        fill = {"kind": "constant", "low": 0, "high": 0, "file": ""}
        number = self.define(tensor)
        self.bases.append({**base, "id": number, "fill": fill, "role": "argument", "name": name})
        return number

    def take_in(self, tensor: Tensor) -> int:
        self.outer.value_of(tensor)  # An input is recorded before anything writes to it.
        number = self.add_base(tensor, "")
        self.reads[number] = tensor
        return number

    def with_parameter(self, tensor: Tensor, name: str, graph: Json) -> tuple[BodyBuilder, Json]:
        """The finished body again, with what it read from that tensor coming by that name."""
        other = copy.copy(self)
        other.reads = {number: read for number, read in self.reads.items() if read is not tensor}
        bases = [
            base if base["id"] in other.reads else {**base, "name": name} for base in self.bases
        ]
        return other, {**graph, "bases": bases}

    def finish(self, outputs: list[Tensor], usual: Json) -> Json:
        """A call in the context `usual` just has that of the kept call."""
        numbers = list(map(self.value_of, outputs))
        for call in self.calls:
            call["context"] = USUAL_CONTEXT if call["context"] == usual else call["context"]
        return self.program(numbers, self.bases)
