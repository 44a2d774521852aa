"""Writes a program and its tensors as files that PyTorch loads."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import torch

from ..common.errors import Unusable, cause_of, summary
from ..common.tensor_files import SavedTensors
from ..torchscript.writing import module_bytes
from .evaluating import defined_by


def save_tensors(tensors: tuple[torch.Tensor, ...], file: str) -> None:
    # With a path, a full disk would be told only as a stream's position.
    with Path(file).open("wb") as out:
        try:
            torch.save(tensors, out)
        except RuntimeError as error:
            raise error.__context__ or error from None


def arguments_of(request: dict[str, Any]) -> tuple[torch.Tensor, ...]:
    scope = {**defined_by(""), "saved": SavedTensors(request["saved"])}
    exec(request["inputs"], scope)
    return tuple(scope[name] for name in request["arguments"])


def save_data(request: dict[str, Any]) -> dict[str, Any]:
    saved = SavedTensors(request["saved"])
    save_tensors(tuple(map(saved.mapped, range(len(request["saved"])))), request["file"])
    return {}


def save_inputs(request: dict[str, Any]) -> dict[str, Any]:
    save_tensors(arguments_of(request), request["file"])
    return {}


def save_torchscript(request: dict[str, Any]) -> dict[str, Any]:
    try:
        written = module_bytes(request["graph"], request["arguments"])
    except RuntimeError as error:
        raise Unusable(summary(error)) from None
    Path(request["file"]).write_bytes(written)
    return {}


def save_exported(request: dict[str, Any]) -> dict[str, Any]:
    function = defined_by(request["function"])["f"]

    class Reduced(torch.nn.Module):
        def forward(self, *args: torch.Tensor) -> Any:
            return function(*args)

    written = io.BytesIO()
    try:
        torch.export.save(torch.export.export(Reduced(), arguments_of(request)), written)
    except Exception as error:
        raise Unusable(summary(error), cause_of(error) or "input") from None
    Path(request["file"]).write_bytes(written.getbuffer())
    return {}
