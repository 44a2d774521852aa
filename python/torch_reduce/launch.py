"""Runs a module of this package in any interpreter: launch.py MODULE [ARGUMENT...].

The folder around the package stays off the path: it may hold another PyTorch than the one under
test.
"""

import importlib
import os
import sys
import types
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).parent
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent]
    package = types.ModuleType("torch_reduce")
    package.__path__ = [str(folder)]
    sys.modules["torch_reduce"] = package
    bytecode = importlib.import_module("torch_reduce.common.bytecode")
    bytecode.keep_bytecode_in(os.environ.get("TORCH_REDUCE_BYTECODE", ""))
    if sys.pycache_prefix:  # Inductor starts interpreters, which import PyTorch too.
        os.environ["PYTHONPYCACHEPREFIX"] = sys.pycache_prefix
    importlib.import_module("torch_reduce.common.imports").hasten_import_of_pytorch()
    importlib.import_module(f"torch_reduce.{sys.argv[1]}").main(*sys.argv[2:])
