"""Takes a saved model and its tensors to another device."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from ..capture.encoding import device_name, require_dense
from ..common.tensor_files import whole_storage
from .nodes import JIT, kind_of, nodes_in

Move = Callable[[Tensor], Tensor]


def mover(device: torch.device) -> Move:
    """Tensors keep their layouts, and share what they shared."""
    storages: dict[int, tuple[Tensor, Any]] = {}

    def move(tensor: Tensor) -> Tensor:
        if device_name(tensor.device) == device_name(device):
            return tensor
        require_dense(tensor)
        key = tensor.untyped_storage()._cdata
        if key not in storages:  # The tensor is kept, so that the key is not used again.
            storages[key] = tensor, whole_storage(tensor).to(device).untyped_storage()
        moved = torch.empty(0, dtype=tensor.dtype, device=device)
        moved.set_(storages[key][1], tensor.storage_offset(), tensor.shape, tensor.stride())
        return moved.requires_grad_(tensor.requires_grad)

    return move


def place_factory_call(graph: Any, node: Any, device: torch.device) -> None:
    """A script can leave the device of a factory call out, which means the CPU."""
    if " device=" not in node.schema() or kind_of(node.inputsAt(0).type()) == "TensorType":
        return
    names = [parameter.name for parameter in JIT.parse_schema(node.schema()).arguments]
    if node.inputsAt(names.index("device")).node().mustBeNone():
        with graph.insert_point_guard(node):
            node.replaceInput(names.index("device"), graph.insertConstant(device))


def move_constants(graph: Any, device: torch.device, move: Move) -> None:
    """A trace holds the devices of its factory calls as constants."""
    for node in nodes_in(graph):
        if node.kind() == "prim::fork":
            move_constants(node.g("Subgraph"), device, move)
        elif node.kind().startswith("aten::"):
            place_factory_call(graph, node, device)
        elif node.kind() == "prim::Constant":
            kind = kind_of(node.output().type())
            if kind == "DeviceObjType":
                node.s_("value", str(device))
            elif kind == "TensorType" and node.t("value").dim() > 0:
                node.t_("value", move(node.t("value")))
