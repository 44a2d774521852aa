"""A saved TorchScript module and its arguments, on the device under test."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

import torch
from torch import Tensor

from ..capture.encoding import device_name
from ..capture.input_files import read_inputs
from ..capture.recorder import tensors_in
from ..common.errors import Unusable, first_line
from ..internals.core import tree_map_only
from .moving import move_constants, mover
from .nodes import JIT, Box, nodes_in

TENSORS = ("Tensor", "Tensor?")


def plain_message(error: BaseException) -> str:
    """TorchScript puts its traceback first and the cause last."""
    text = str(error)
    has_traceback = "Traceback of TorchScript" in text
    return first_line(RuntimeError(text.rpartition("Error: ")[2]) if has_traceback else error)


def require_torchscript(path: str) -> None:
    save = 'torch.jit.trace(model, inputs).save("traced.pt")'
    if not hasattr(torch.jit, "trace"):
        save = 'torch.export.save(torch.export.export(model, inputs), "model.pt2")'
    try:
        with zipfile.ZipFile(path) as archive:
            records = {name.partition("/")[2]: name for name in archive.namelist()}
            if "constants.pkl" in records:
                return
            pickled = archive.read(records["data.pkl"])
    except (zipfile.BadZipFile, KeyError):
        raise Unusable(
            f"{path} is not a TorchScript file, or it is damaged or cut short. "
            f"Save the model with {save}."
        ) from None
    if b"_forward_hooks" in pickled:
        raise Unusable(
            f"{path} is a pickled nn.Module, not TorchScript. Convert it where its class is "
            f"defined:\n  model = torch.load(path, weights_only=False)\n  {save}"
        )
    raise Unusable(
        f"{path} is a state dict or other saved data: it has weights but no code. Build the "
        f"model, then:\n  model.load_state_dict(torch.load(path))\n  {save}"
    )


def is_optimized(path: str) -> bool:
    with zipfile.ZipFile(path) as archive:
        code = [name for name in archive.namelist() if name.endswith(".py")]
        return any(b"ConstantMKLDNNTensor" in archive.read(name) for name in code)


def modules_in(module: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    yield path, module
    for name, child in JIT.ModuleDict(module).items():
        yield from modules_in(child, f"{path}.{name}".lstrip("."))


def fits(value: Any, declared: Any) -> bool:
    try:
        Box.of(value, declared)
    except RuntimeError:
        return False
    return True


class Model:
    def __init__(self, request: dict[str, Any]) -> None:
        path, device = request["model"], torch.device(request["device"])
        only_cpu = device if device.type == "cpu" else None
        require_torchscript(path)
        unit = JIT.CompilationUnit()
        try:
            self.module = JIT.import_ir_module(unit, path, only_cpu, {}, False)
        except RuntimeError as error:
            if "Unknown builtin op" in str(error):
                raise Unusable(
                    f"{path} needs a custom op. Import or define it in a file given with --setup. "
                    f"{plain_message(error)}",
                    "unknown_op",
                ) from None
            if is_optimized(path):
                raise Unusable(
                    f"{path} was saved after optimize_for_inference, and PyTorch cannot load that "
                    "again. Give the module as it was before, with --backend torchscript "
                    "--compile-option optimize=true."
                ) from None
            raise Unusable(f"cannot load the model {path}: {plain_message(error)}") from None
        if not self.module._has_method("forward"):
            raise Unusable(f"the model {path} has no forward method")
        self.forward = self.module._get_method("forward")
        self.modules = dict(modules_in(self.module))
        self.graphs = {function.qualified_name: function.graph for function in unit.get_functions()}
        saved = read_inputs(Path(request["inputs"]), only_cpu) if request["inputs"] else ()
        # A model that was saved on the device may keep some tensors on the CPU on purpose.
        if not only_cpu and device_name(device) not in (
            device_name(tensor.device) for tensor in tensors_in(saved)
        ):
            move = mover(device)
            self.move(device, move)
            saved = tree_map_only(Tensor, move, saved)
        self.parameters = self.forward.schema.arguments[1:]
        self.arguments = self.bound(saved, are_given=bool(request["inputs"]))

    def weights(self) -> Iterator[tuple[str, Any, str, Tensor]]:
        """Each tensor that the code reads from a module: its path, the module, its name and it."""
        names: dict[str, set[str]] = {}
        for graph in self.graphs.values():
            for node in nodes_in(graph):
                if node.kind() == "prim::GetAttr" and node.output().type().str() in TENSORS:
                    owner = node.input().type().annotation_str
                    names.setdefault(owner, set()).add(node.s("name"))
        for path, module in self.modules.items():
            for name in sorted(names.get(module._type().annotation_str, ())):
                if (tensor := module.getattr(name)) is not None:
                    yield f"{path}.{name}".lstrip("."), module, name, tensor

    def move(self, device: torch.device, move: Callable[[Tensor], Tensor]) -> None:
        for _, module, name, tensor in self.weights():
            module.setattr(name, move(tensor))
        for graph in self.graphs.values():
            move_constants(graph, device, move)

    def bound(self, saved: Any, *, are_given: bool) -> list[Any]:
        # A container is the one argument if it fits the first parameter, and else the arguments.
        is_one = bool(self.parameters) and fits(saved, self.parameters[0].type) and are_given
        args = list(saved) if isinstance(saved, (tuple, list)) and not is_one else [saved]
        kwargs = {}
        if isinstance(saved, dict) and not is_one:
            args, kwargs = [], dict(saved)
        wanted = ", ".join(f"{p.name}: {p.type.annotation_str}" for p in self.parameters)
        problem = "the inputs do not fit the model"
        if not are_given:
            problem = "the model needs inputs: give --inputs FILE or --input SPEC"
        for parameter in self.parameters[len(args) :]:
            if parameter.name not in kwargs and not parameter.has_default_value():
                raise Unusable(f"{problem}: it takes ({wanted}), and {parameter.name} is missing")
            args.append(kwargs.pop(parameter.name, parameter.default_value))
        if kwargs or len(args) > len(self.parameters):
            extra = ", ".join(map(str, kwargs)) or f"{len(args)} arguments"
            raise Unusable(f"{problem}: it takes ({wanted}), not {extra}")
        for parameter, value in zip(self.parameters, args):
            if not fits(value, parameter.type):
                found = type(value).__name__
                raise Unusable(f"{problem}: it takes ({wanted}), and {parameter.name} is a {found}")
        return args
