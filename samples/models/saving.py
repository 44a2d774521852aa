"""Saves a sample as a user would: model.pt and inputs.pt, in the folder on the command line."""

import sys
import warnings
from pathlib import Path

import torch


def save(model: torch.nn.Module, *inputs: torch.Tensor) -> None:
    warnings.simplefilter("ignore")  # TorchScript is deprecated.
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    folder.mkdir(parents=True, exist_ok=True)
    torch.jit._trace.trace(model, inputs, check_trace=False).save(folder / "model.pt")
    torch.save(inputs, folder / "inputs.pt")
