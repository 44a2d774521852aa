"""Reduces a PyTorch model that a compiler gets wrong to a few lines."""

from pathlib import Path

from .api import Options, assert_compiled_close, check, explain, reduce
from .guarding.start import guard
from .results import CompilerFault, Condition, Cure, Error, Progress, Result, Size

# For CMAKE_PREFIX_PATH, so that find_package(TorchReduce) finds the C++ library.
cmake_prefix_path = str(Path(__file__).parent)

__all__ = [
    "CompilerFault",
    "Condition",
    "Cure",
    "Error",
    "Options",
    "Progress",
    "Result",
    "Size",
    "assert_compiled_close",
    "check",
    "cmake_prefix_path",
    "explain",
    "guard",
    "reduce",
]
