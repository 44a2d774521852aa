"""Runs a TorchScript module node by node, so that each ATen call has its sizes and its line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..capture.respelling import RespellingRecorder, tensor_overload
from ..capture.size_tracking import tracked
from ..common.errors import Unusable
from ..internals.core import C, no_dispatch_modes
from .nodes import Box, Runner, content_of, kind_of
from .numbers import Item, computes_a_number, could_be_number, followed, plain

MOST_STEPS = 10_000_000  # It ends an endless loop that calls no op.
READERS = {
    *("tolist", "item", "equal", "allclose", "is_nonzero", "Bool", "Int", "Float", "Complex"),
    *("ScalarImplicit", "IntImplicit", "FloatImplicit"),
}
TRACED_FRAME = re.compile(r"(.*\.py)\((\d+)\): .*")
SCRIPTED_PLACE = re.compile(r'File "(.*)", line (\d+)')
Frame = dict[int, Item]


def source_of(node: Any) -> tuple[str, int]:
    text = node.sourceRange()
    # A trace keeps the Python stack, innermost first. PyTorch's own frames tell the user nothing.
    for line in text.splitlines():
        frame = TRACED_FRAME.fullmatch(line)
        if not frame:
            break
        if "/torch/" not in frame[1]:
            return frame[1], int(frame[2])
    place = SCRIPTED_PLACE.search(text)
    return (place[1], int(place[2])) if place else ("", 0)


class Walker:
    def __init__(
        self,
        modules: dict[str, Any],
        graphs: dict[str, Any],
        recorder: RespellingRecorder,
        request: dict[str, Any],
    ) -> None:
        """The modules go by their paths, and the graphs by their qualified names."""
        self.graphs, self.recorder = graphs, recorder
        self.restores_numbers = request["restore_numbers"]
        self.follows_sizes = request["keep_size_expressions"]
        self.exposes_what_is_read = request["exposes_what_is_read"]
        self.runner = Runner({module._type().qualified_name() for module in modules.values()})
        self.paths = {hash(module): path for path, module in reversed(modules.items())}
        self.exposed: list[int] = []
        self.module = ""
        self.node: Any = None
        self.steps = 0
        recorder.origin = lambda: (self.module, *source_of(self.node))

    def graph(self, name: str) -> Any:
        if name not in self.graphs:
            raise Unusable(f"the native method {name} is not supported")
        return self.graphs[name]

    def call_method(self, name: str, owner: Any, inputs: Sequence[Item]) -> list[Item]:
        caller, target = self.module, inputs[0].value
        if not isinstance(target, Box):
            owner, self.module = target._type(), self.paths.get(hash(target), caller)
        results = self.run_block(self.graph(f"{owner.qualified_name()}.{name}"), inputs, {})
        self.module = caller
        return results

    def run_block(self, block: Any, arguments: Sequence[Item], frame: Frame) -> list[Item]:
        frame.update(zip((value.unique() for value in block.inputs()), arguments))
        nodes = list(block.nodes())
        self.steps += len(nodes) + 1
        if self.steps > MOST_STEPS:
            raise Unusable(
                f"the model runs more than {MOST_STEPS} TorchScript steps, which is the limit; "
                "it may loop without end"
            )
        for node in nodes:
            results = self.run(node, [frame[value.unique()] for value in node.inputs()], frame)
            frame.update(zip((value.unique() for value in node.outputs()), results))
        return [frame[value.unique()] for value in block.outputs()]

    def run(self, node: Any, inputs: list[Item], frame: Frame) -> list[Item]:
        kind = node.kind()
        if kind == "prim::Constant":
            return [self.constant(node)]
        if kind == "prim::If":
            return self.run_block(list(node.blocks())[not inputs[0].value], [], frame)
        if kind == "prim::Loop":
            return self.loop(next(node.blocks()), inputs, frame)
        if kind == "prim::CallMethod":
            return self.call_method(node.s("name"), node.inputsAt(0).type(), inputs)
        if kind == "prim::CallFunction":
            function = self.graph(node.inputsAt(0).type().annotation_str)
            return self.run_block(function, inputs[1:], {})
        if kind == "prim::Enter":
            return self.call_method("__enter__", node.input().type(), inputs)
        if kind == "prim::Exit":
            return self.call_method("__exit__", node.input().type(), inputs + [Item(None)] * 3)
        if kind == "prim::fork":
            [result] = self.run_block(node.g("Subgraph"), inputs, {})
            declared = node.output().type().getElementType()
            is_box = isinstance(result.value, Box)
            return [result if is_box else Item(Box.of(result.value, declared))]
        if kind in ("aten::warn", "prim::Uninitialized"):
            return [Item(None)]
        return self.operation(node, inputs)

    def constant(self, node: Any) -> Item:
        declared = node.output().type()
        if kind_of(declared) == "FunctionType":
            return Item(None)
        if not self.runner.is_plain(declared):
            return Item(self.runner.run(node, [])[0])
        value = node.output().toIValue()
        if self.restores_numbers and could_be_number(value) and value.dtype != torch.float32:
            return Item(value, value.item())
        return plain(value)

    def loop(self, body: Any, inputs: list[Item], frame: Frame) -> list[Item]:
        # The body takes (counter, carried...) and gives (go on, carried...).
        most, goes_on, *carried = inputs
        for counter in range(most.value):
            if not goes_on.value:
                break
            goes_on, *carried = self.run_block(body, [plain(counter), *carried], frame)
        return carried

    def operation(self, node: Any, inputs: list[Item]) -> list[Item]:
        name = node.kind().partition("::")[2]
        values = [item.value for item in inputs]
        self.node = node
        if self.exposes_what_is_read and name in READERS:
            # The numbers are fixed in later calls. What computes them must be compared too.
            self.expose(values)
        only_numbers = self.restores_numbers and computes_a_number(name, inputs)
        # This fills new memory without an ATen call, so its result is a constant of the model.
        makes_literal = name in ("tensor", "as_tensor") and not isinstance(values[0], Tensor)
        self.recorder.numbers = [item.number for item in inputs]
        if only_numbers or makes_literal:
            with no_dispatch_modes():
                found = self.runner.run(node, values)
        else:
            found = self.with_numbers(node, inputs) or self.runner.run(node, values)
        results = list(map(plain, found))
        if name == "ListUnpack" and inputs[0].number == found:
            return list(map(Item, found, inputs[0].number))
        if len(found) != 1:
            return results
        number = found[0].item() if only_numbers and could_be_number(found[0]) else None
        number = results[0].number if number is None else number
        return [Item(found[0], self.noted(name, inputs, found[0], number))]

    def expose(self, values: list[Any]) -> None:
        trains = any(given["type"]["requires_grad"] for given in self.recorder.function.inputs)
        for x in values:
            if isinstance(x, Tensor) and self.recorder.is_computed(x):
                is_differentiable = trains and (x.is_floating_point() or x.is_complex())
                self.exposed.append(self.recorder.value_of(x.detach() if is_differentiable else x))

    def with_numbers(self, node: Any, inputs: list[Item]) -> list[Any]:
        """Calls `x * tensor(2)` as `x * 2`, where the tensor stands for a number."""
        is_number = [isinstance(value, Tensor) and number is not None for value, number in inputs]
        if node.kind().endswith("_") and is_number:
            is_number[0] = False
        if not any(is_number):
            return []
        schema = C.parse_schema(node.schema())
        op = tensor_overload(schema)
        if op is None:
            return []
        given = [x.value.item() if flag else x.value for x, flag in zip(inputs, is_number)]
        names = [parameter.name for parameter in schema.arguments]
        return [op(*given[:2], **dict(zip(names[2:], given[2:])))]

    def noted(self, name: str, inputs: list[Item], result: Any, number: Any) -> Any:
        if not self.follows_sizes:
            return number
        if name == "ListConstruct":
            return [item.number for item in inputs]
        if name != "size":
            return None if number is None else followed(name, inputs, number)
        tensor = {"value": self.recorder.value_of(inputs[0].value)}
        if len(inputs) > 1:
            return tracked(number, "size", [tensor, inputs[1].value])
        return [tracked(size, "size", [tensor, dim]) for dim, size in enumerate(content_of(result))]
