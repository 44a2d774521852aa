"""Prints what this interpreter can test, with the fix for each thing that it lacks."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from typing import Callable

from .common.errors import Unusable
from .internals import patches
from .releases.installer import find_uv


def package(name: str) -> Callable[[], str]:
    return lambda: importlib.metadata.version(name)


def pytorch() -> str:
    import torch

    return str(torch.__version__)


def devices() -> str:
    import torch

    names = [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())]
    if names:
        return ", ".join(["cpu", *(f"cuda:{i} ({name})" for i, name in enumerate(names))])
    cause = "check the driver with nvidia-smi" if torch.version.cuda else "install a CUDA build"
    return f"cpu; for a GPU, {cause}"


def first_line_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\n")[0]


def vector_isa() -> str:
    try:
        from torch._inductor.cpu_vec_isa import pick_vec_isa
    except ImportError:  # Before PyTorch 2.5.
        from torch._inductor.codecache import pick_vec_isa

    return str(pick_vec_isa() or "")


# Each with its fix.
PROBES: dict[str, tuple[Callable[[], str], str]] = {
    "Interpreter": (lambda: f"{sys.executable} ({platform.python_version()})", ""),
    "PyTorch": (pytorch, "activate the environment that has it, or give --python PATH"),
    "Devices": (devices, "install PyTorch first"),
    "C++ compiler": (
        lambda: first_line_of(os.environ.get("CXX", "g++"), "--version"),
        "Inductor needs one on the CPU: install g++, or set CXX",
    ),
    "Vector ISA": (
        vector_isa,
        "kernels will be scalar, which hides vector faults. They need a C++ compiler, and with "
        "conda-forge's PyTorch, LD_PRELOAD set to its libsleef.so",
    ),
    "Triton": (package("triton"), "Inductor needs it on a GPU: pip install triton"),
    "compute-sanitizer": (
        lambda: shutil.which("compute-sanitizer") or "",
        "--sanitize needs the CUDA Toolkit on the PATH",
    ),
    "TVM": (package("apache-tvm"), "--backend tvm needs it: pip install apache-tvm"),
    "ONNX Runtime": (
        lambda: ", ".join(f"{name} {package(name)()}" for name in ("onnxruntime", "onnxscript")),
        "--backend onnxruntime needs it: pip install onnxruntime onnxscript",
    ),
    "uv": (lambda: first_line_of(find_uv(), "--version"), "--versions needs it: pip install uv"),
    "Ray": (package("ray"), "batch --ray needs it: pip install ray"),
}


def state_of(patch: patches.Patch) -> str:
    if not importlib.util.find_spec(patch.module.partition(".")[0]):
        return "not installed"
    try:
        return "present" if patch.owner() else "came later"
    except Unusable:
        return "GONE"


def main() -> None:
    for name, (probe, fix) in PROBES.items():
        try:
            found = probe()
        except Exception:
            found = ""
        print(f"{name:<19}{found or f'missing: {fix}'}")
    if importlib.util.find_spec("torch"):
        print("\nThe names inside PyTorch and Triton that torch-reduce replaces:")
        for patch in patches.ALL:
            print(f"{state_of(patch):<19}{patch.module}.{patch.path}, {patch.purpose}")
