"""A live TorchScript function or method, as the interpreter runs it without any optimisation."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .loading import modules_in
from .nodes import JIT, kind_of, nodes_in

# A second run would repeat what these do outside the module.
OPAQUE = ("prim::PythonOp", "prim::CallMethod", "prim::rpc_async", "prim::rpc_sync", "aten::save")
SILENCED = ("prim::Print", "aten::warn")
State = dict[str, Any]  # The attributes and constant tensors, by their paths.


def attribute(module: Any, path: str) -> Any:
    return functools.reduce(lambda owner, name: owner.getattr(name), path.split("."), module)


def has_attribute(module: Any, path: str) -> bool:
    name, _, rest = path.partition(".")
    return bool(module.hasattr(name) and (not rest or has_attribute(module.getattr(name), rest)))


def with_attributes(module: Any, values: Mapping[str, Any], prefix: str = "") -> Any:
    """A copy of the tree of modules, which shares every other attribute."""
    own = copy.copy(module)
    for name, child in JIT.ModuleDict(module).items():
        own.setattr(name, with_attributes(child, values, f"{prefix}{name}."))
    for path, value in values.items():
        if path.startswith(prefix) and "." not in path[len(prefix) :]:
            own.setattr(path[len(prefix) :], value)
    return own


def is_written(value: Any) -> bool:
    return any(use.offset == 0 and "!" in use.user.schema() for use in value.uses())


def is_object(declared: Any) -> bool:
    """Python cannot copy it: an instance of a class, or a container of some."""
    return "__torch__" in declared.annotation_str


class Interpreter:
    """It has an executor of its own, since the first run of one fixes how it is optimised."""

    def __init__(self, callee: Any) -> None:
        self.module = getattr(callee, "owner", None)
        self.modules = dict(modules_in(self.module)) if self.module is not None else {}
        self.parameters = callee.schema.arguments[bool(self.modules) :]
        self.body = callee.inlined_graph
        JIT._jit_pass_inline_fork_wait(self.body)
        JIT._jit_pass_inline(self.body)
        entered = [n.input().type() for n in nodes_in(self.body) if n.kind() == "prim::Enter"]
        if any("autocast" in each.annotation_str for each in entered):
            JIT._jit_pass_autocast(self.body)  # Only this pass gives such a block its meaning.
        self.constants: State = {}
        for node in list(nodes_in(self.body)):
            if node.kind() in SILENCED:
                node.destroy()
            elif node.kind() == "prim::Constant" and kind_of(node.output().type()) == "TensorType":
                self.lift(node)
        self.written = self.paths("prim::SetAttr")
        self.attributes = list(dict.fromkeys(self.paths("prim::GetAttr") + self.written))
        self.ops = sum(node.kind().startswith("aten::") for node in nodes_in(self.body))
        self.obstacle = self.find_obstacle()
        self.function = JIT._create_function_from_graph("forward", self.body.copy())

    def lift(self, constant: Any) -> None:
        """Makes it an argument, so that a run can be given a clone. A number stays as it is."""
        tensor, value = constant.t("value"), constant.output()
        if tensor.layout == torch.strided and (tensor.dim() or is_written(value)):
            self.constants[f"constant {len(self.constants)}"] = tensor
            value.replaceAllUsesWith(self.body.addInput().setType(JIT.TensorType.get()))
            constant.destroy()

    def paths(self, kind: str) -> list[str]:
        names: dict[str, dict[str, None]] = {}
        for node in nodes_in(self.body):
            if node.kind() == kind:
                value = node.output() if kind == "prim::GetAttr" else node.inputsAt(1)
                if not is_object(value.type()):
                    owner = node.inputsAt(0).type().annotation_str
                    names.setdefault(owner, {})[node.s("name")] = None
        return [
            f"{path}.{name}".lstrip(".")
            for path, module in self.modules.items()
            for name in names.get(module._type().annotation_str, ())
        ]

    def find_obstacle(self) -> str:
        """Why it must not run a second time, if so."""
        nodes = list(nodes_in(self.body))
        if any(node.kind() in OPAQUE for node in nodes):
            return "it calls Python, a C++ object or a file, which must not happen twice"
        is_changed = self.changes_shared_objects(nodes)
        return "it may change an object that cannot be copied" * is_changed

    def changes_shared_objects(self, nodes: list[Any]) -> bool:
        """Instances of scripted classes, in its arguments and attributes."""
        modules = {module._type().annotation_str for module in self.modules.values()}
        reads = [node for node in nodes if node.kind() == "prim::GetAttr"]
        given = [*self.body.inputs(), *(node.output() for node in reads)]
        shared = [
            x for x in given if is_object(x.type()) and x.type().annotation_str not in modules
        ]

        def is_of_shared(node: Any) -> bool:
            name = node.inputsAt(0).type().annotation_str
            return name not in modules and any(name in x.type().annotation_str for x in shared)

        if any(node.kind() == "prim::SetAttr" and is_of_shared(node) for node in nodes):
            return True
        parts = [node.output() for node in reads if is_of_shared(node)]
        parts += [x for x in shared if kind_of(x.type()) in ("ListType", "DictType")]
        return bool(parts) and any(map(self.body.alias_db().has_writers, parts))

    def bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any] | None:
        """None if they do not fit."""
        rest = self.parameters[len(args) :]
        values = {p.name: p.default_value for p in rest if p.has_default_value()} | dict(kwargs)
        fits = len(args) <= len(self.parameters) and values.keys() == {p.name for p in rest}
        return [*args, *(values[p.name] for p in rest)] if fits else None

    def state(self) -> State:
        return {path: attribute(self.module, path) for path in self.attributes} | self.constants

    def inputs(self, arguments: Sequence[Any], state: State) -> list[Any]:
        """Of the body. The first is a module in that state, if it is a method."""
        attributes = {path: state[path] for path in self.attributes}
        owner = [with_attributes(self.module, attributes)] if self.modules else []
        return [*owner, *arguments, *(state[name] for name in self.constants)]

    def run(self, arguments: Sequence[Any], state: State) -> tuple[Any, list[Any]]:
        """The result, and the attributes that it has assigned."""
        inputs = self.inputs(arguments, state)
        with torch.jit.optimized_execution(False):
            result = self.function(*inputs)
        return result, [attribute(inputs[0], path) for path in self.written]
