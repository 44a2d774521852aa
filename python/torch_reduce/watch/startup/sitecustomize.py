"""First on the PYTHONPATH of a watched command, so that each of its interpreters runs it."""

import importlib
import importlib.machinery
import os
import sys
import types
from pathlib import Path


def start() -> None:
    here = Path(__file__).parent
    os.putenv("TORCH_REDUCE_REACHED", "1")  # For tools/follow.
    # Under another name, since the program may use the library too, or lack it.
    package = sys.modules["_torch_reduce"] = types.ModuleType("_torch_reduce")
    package.__path__ = [str(here.parents[1])]
    folder = Path(os.environ["TORCH_REDUCE_WATCH"])
    part = "guarding" if (folder / "guard.json").exists() else "watch"
    importlib.import_module(f"_torch_reduce.{part}.start").start_in(folder)

    sys.path[:] = [entry for entry in sys.path if Path(entry) != here]
    if importlib.machinery.PathFinder.find_spec(__name__):  # The one that this file hides.
        del sys.modules[__name__]
        importlib.import_module(__name__)


start()
