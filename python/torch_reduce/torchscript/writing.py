"""Writes a program, in its serialised form, as a TorchScript module."""

from __future__ import annotations

from typing import Any

import torch

from .nodes import JIT, kind_of

# In the order of c10::MemoryFormat.
MEMORY_FORMATS = ["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"]
CASTS = {"FloatType": float, "BoolType": bool}


def decoded(argument: Any) -> Any:
    if not isinstance(argument, dict):
        return argument
    if "float" in argument:
        return float(argument["float"])
    if "real" in argument:
        return complex(decoded(argument["real"]), decoded(argument["imag"]))
    if argument["kind"] == "memory_format":
        return MEMORY_FORMATS.index(argument["name"])
    is_device = argument["kind"] == "device"
    return torch.device(argument["name"]) if is_device else getattr(torch, argument["name"])


class JitBuilder:
    def __init__(self, inputs: list[tuple[int, str]]) -> None:
        self.graph = JIT.Graph()
        self.values = {
            value: self.graph.addInput(name).setType(JIT.TensorType.get()) for value, name in inputs
        }
        self.is_grad_enabled = True

    def insert(self, kind: str, inputs: list[Any], types: list[Any]) -> list[Any]:
        node = self.graph.insertNode(self.graph.create(kind, inputs, len(types)))
        return [output.setType(declared) for output, declared in zip(node.outputs(), types)]

    def set_grad_enabled(self, is_enabled: bool) -> None:
        if is_enabled != self.is_grad_enabled:
            self.insert("aten::set_grad_enabled", [self.graph.insertConstant(is_enabled)], [])
        self.is_grad_enabled = is_enabled

    def lower(self, argument: Any, declared: Any, *, is_first: bool = False) -> Any:
        if isinstance(argument, dict) and "value" in argument:
            return self.values[argument["value"]]
        if kind_of(declared) == "OptionalType":
            declared = declared.getElementType()
        if isinstance(argument, list):
            items = [self.lower(item, declared.getElementType()) for item in argument]
            return self.insert("prim::ListConstruct", items, [declared])[0]
        value = decoded(argument)
        if value is not None and kind_of(declared) in CASTS:
            value = CASTS[kind_of(declared)](value)
        # A number for `other` stays one, and selects the Scalar overload.
        stays_number = type(value) in (int, float) and not is_first
        if value is not None and kind_of(declared) == "TensorType" and not stays_number:
            value = torch.tensor(value, dtype=torch.float64 if type(value) is float else None)
        return self.graph.insertConstant(value)

    def add(self, op: dict[str, Any], call: dict[str, Any]) -> None:
        self.set_grad_enabled(call["context"]["grad_enabled"])
        schema = JIT._get_schema(op["name"], op["overload"])
        inputs = [
            self.lower(argument, parameter.type, is_first=index == 0)
            for index, (argument, parameter) in enumerate(zip(call["arguments"], schema.arguments))
        ]
        results = self.insert(op["name"], inputs, [result.type for result in schema.returns])
        self.define(call["results"], results)

    def define(self, targets: list[Any], results: list[Any]) -> None:
        for target, result in zip(targets, results):
            if isinstance(target, list):
                types = [JIT.TensorType.get()] * len(target)
                self.define(target, self.insert("prim::ListUnpack", [result], types))
            elif target is not None:
                self.values[target["value"]] = result


def module_bytes(program: dict[str, Any], inputs: list[tuple[int, str]]) -> bytes:
    """`inputs` are the numbers and names of its arguments. It must have no size expressions."""
    builder = JitBuilder(inputs)
    for call in program["calls"]:
        if not call["makes_input"]:
            builder.add(program["ops"][call["op"]], call)
    builder.set_grad_enabled(True)
    graph = builder.graph
    outputs = [builder.values[value] for value in program["outputs"]]
    for output in outputs or [graph.insertConstant(None)]:
        graph.registerOutput(output)
    if len(outputs) > 1:
        graph.makeMultiOutputIntoTuple()
    return bytes(JIT._create_function_from_graph("forward", graph).save_to_buffer())
