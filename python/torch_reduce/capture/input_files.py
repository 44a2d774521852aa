"""Reads saved inputs. No pickled code is run."""

from __future__ import annotations

import pickle
import re
from pathlib import Path
from typing import Any

import torch
from torch.jit import _pickle

from ..common.errors import Unusable, first_line
from ..internals.core import tree_map_only
from .encoding import require_dense


def by_position_or_name(tensors: dict[str, torch.Tensor]) -> object:
    numbers = [re.fullmatch(r"(?:arr_)?(\d+)", name) for name in tensors]
    if len(tensors) > 1 and not all(numbers):
        return tensors
    order = [int(number[1]) if number else 0 for number in numbers]
    return tuple(tensor for _, tensor in sorted(zip(order, tensors.values()), key=lambda p: p[0]))


def from_array(array: Any) -> torch.Tensor:
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="K"))


def read(file: Path, device: torch.device | None) -> object:
    suffix = file.suffix.lower()
    if suffix == ".safetensors":
        from safetensors.torch import load_file

        return by_position_or_name(load_file(file))
    if suffix in (".npy", ".npz"):
        import numpy

        loaded = numpy.load(file, allow_pickle=False)
        if isinstance(loaded, numpy.ndarray):
            return from_array(loaded)
        return by_position_or_name({name: from_array(loaded[name]) for name in loaded.files})
    # LibTorch's `pickle_save` wraps its lists in these.
    tags = [
        value for name, value in vars(_pickle).items() if name.startswith(("build_", "restore_"))
    ]
    getattr(torch.serialization, "add_safe_globals", list)(tags)  # From PyTorch 2.4.
    saved = torch.load(file, map_location=device, weights_only=True)
    return dict(saved) if isinstance(saved, dict) else saved


def read_inputs(file: Path, device: torch.device | None) -> Any:
    """Without a device, each tensor goes where it was saved."""
    plain: dict[int, torch.Tensor] = {}

    def unwrapped(tensor: torch.Tensor) -> torch.Tensor:
        require_dense(tensor)
        return plain.setdefault(id(tensor), tensor.detach().requires_grad_(tensor.requires_grad))

    try:
        return tree_map_only(torch.Tensor, unwrapped, read(file, device))
    except pickle.UnpicklingError as error:
        found = re.search(r"GLOBAL (\S+)", str(error))
        problem = (
            f"it holds a {found[1]}, and loading that would run pickled code. Save only tensors."
            if found
            else "it is not a file of torch.save, NumPy or safetensors, or it is damaged"
        )
    except (Unusable, ImportError) as error:
        problem = str(error)
    except Exception as error:
        problem = f"it is damaged or cut short ({first_line(error) or type(error).__name__})"
    raise Unusable(f"cannot read the inputs {file}: {problem}")
