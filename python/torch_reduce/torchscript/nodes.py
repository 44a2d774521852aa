"""Has TorchScript's own interpreter run one node.

Python would copy a list or a dict on its way in and out, and cannot hold a saved object or enum at
all. So those stay on TorchScript's side, each in a box.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from ..internals.core import C

JIT: Any = C
PLAIN_KINDS = {
    *("TensorType", "IntType", "FloatType", "ComplexType", "BoolType", "NumberType"),
    *("StringType", "NoneType", "DeviceObjType", "InterfaceType"),
}


@functools.cache
def empty_box() -> Any:
    # The interpreter does not hold an attribute to its declared type.
    module = JIT.ScriptModule("Box", JIT.CompilationUnit(), False)
    module._register_attribute("content", JIT.NoneType.get(), None)
    return module


class Box:
    def __init__(self, module: Any) -> None:
        self.module = module

    @classmethod
    def of(cls, value: Any, kind: Any) -> Box:
        """Raises RuntimeError if the value is not of that type."""
        module = JIT.ScriptModule("Box", JIT.CompilationUnit(), False)
        module._register_attribute("content", kind, value)
        return cls(module)


def content_of(value: Any) -> Any:
    return value.module.getattr("content") if isinstance(value, Box) else value


def kind_of(declared: Any) -> str:
    return str(declared.kind())


def nodes_in(block: Any) -> Iterator[Any]:
    for node in list(block.nodes()):
        yield node
        for inner in node.blocks():
            yield from nodes_in(inner)


class Runner:
    def __init__(self, module_types: set[str]) -> None:
        self.module_types = module_types
        self.graphs: dict[tuple[Any, ...], tuple[Any, list[bool]]] = {}

    def is_plain(self, declared: Any) -> bool:
        if kind_of(declared) == "OptionalType":
            return self.is_plain(declared.getElementType())
        if kind_of(declared) == "ClassType":
            return declared.qualified_name() in self.module_types
        return kind_of(declared) in PLAIN_KINDS

    def run(self, node: Any, values: Sequence[Any]) -> list[Any]:
        key = (node, *(isinstance(value, Box) for value in values))
        if key not in self.graphs:
            self.graphs[key] = self.graph_of(node, key[1:])
        graph, boxes = self.graphs[key]
        given = tuple(value.module if isinstance(value, Box) else value for value in values)
        found = JIT._jit_interpret_graph(graph, given)
        results = [found] if len(boxes) == 1 else found or ()
        return [Box(result) if is_box else result for result, is_box in zip(results, boxes)]

    def graph_of(self, node: Any, are_boxes: Sequence[bool]) -> tuple[Any, list[bool]]:
        graph, box_type = JIT.Graph(), empty_box()._type()

        def add(kind: str, *inputs: Any, gives: Any = None) -> Any:
            added = graph.insertNode(graph.create(kind, inputs, int(gives is not None)))
            added.s_("name", "content")
            return None if gives is None else added.output().setType(gives)

        inputs = []
        for value, is_box in zip(node.inputs(), are_boxes):
            given = graph.addInput().setType(box_type if is_box else value.type())
            inputs.append(add("prim::GetAttr", given, gives=value.type()) if is_box else given)
        if node.kind() == "aten::wait":  # The walk is sequential, so a future is its value.
            outputs = inputs
        else:
            copy = graph.create(node.kind(), inputs, node.outputsSize())
            graph.insertNode(copy).copyAttributes(node)
            outputs = [new.setType(old.type()) for new, old in zip(copy.outputs(), node.outputs())]
        boxes = [not self.is_plain(value.type()) for value in node.outputs()]
        for output, is_box in zip(outputs, boxes):
            box = add("prim::CreateObject", gives=box_type) if is_box else None
            if is_box:
                add("prim::SetAttr", box, output)
            graph.registerOutput(box if is_box else output)
        return graph, boxes
