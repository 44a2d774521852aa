"""Where PyTorch has no bytecode and none can be written, each import of it compiles it anew."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
from pathlib import Path

# Most of each is imported by a first compile, in about this order.
PACKAGES = (
    *("torch/_dynamo", "torch/fx", "mpmath", "sympy", "torch/distributed", "torch/_functorch"),
    *("torch/_higher_order_ops", "torch/export", "torch/_export", "triton", "torch/_inductor"),
    *("networkx", "torch/onnx"),
)


def keep_bytecode_in(folder: str) -> None:
    """Only in that case, as in a read-only container. The first process decides for the others."""
    spec = importlib.util.find_spec("torch")
    if not folder or spec is None or not spec.cached or Path(spec.cached).exists():
        return
    can_write = not sys.dont_write_bytecode and os.access(Path(spec.origin or "").parent, os.W_OK)
    if Path(folder).is_dir() or not can_write:
        sys.pycache_prefix, sys.dont_write_bytecode = folder, False


def main(cores: str) -> None:
    """Fills that folder on idle cores, while other processes still import `torch` itself."""
    # Imported only now, since each process of the user's program imports this module.
    import compileall
    from concurrent.futures import ProcessPoolExecutor

    spec = importlib.util.find_spec("torch")
    if sys.pycache_prefix != os.environ["TORCH_REDUCE_BYTECODE"] or spec is None:
        return
    site = Path(spec.origin or "").parents[1]
    files = (file for package in PACKAGES for file in (site / package).rglob("*.py"))
    with ProcessPoolExecutor(int(cores)) as pool:
        wanted = [file for file in files if "tests" not in file.relative_to(site).parts]
        pool.map(functools.partial(compileall.compile_file, quiet=2), wanted, chunksize=4)
