"""The fork server for all that needs PyTorch but no compiler, so that it need not wait for one."""

from __future__ import annotations

from typing import Any

import torch

from ..capture.encoding import device_name
from ..torchscript.capturing import capture_module
from . import evaluating, saving
from .forking import Server, greet
from .serving import Tasks


def try_device(request: dict[str, Any]) -> dict[str, Any]:
    return {"device": device_name(torch.empty(1, device=request["device"]).device)}


TASKS: Tasks = {
    "device": try_device,
    "evaluate": evaluating.evaluate,
    "capture": capture_module,
    "compare": evaluating.compare_with_module,
    "backward": evaluating.capture_backward,
    "save_data": saving.save_data,
    "save_inputs": saving.save_inputs,
    "save_torchscript": saving.save_torchscript,
    "save_exported": saving.save_exported,
}


def main() -> None:
    Server(greet({}), lambda *_: TASKS).run()
