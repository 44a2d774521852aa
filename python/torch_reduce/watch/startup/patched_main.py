"""patched_main.py SCRIPT [ARGUMENT...] runs the script as it is served, and as Python would."""

import builtins
import importlib.machinery
import sys
import types
from pathlib import Path

if __name__ == "__main__":
    del sys.argv[0]
    script = Path(sys.argv[0]).absolute()
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = str(script.resolve().parent)
    loader = importlib.machinery.SourceFileLoader("__main__", str(script))
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__file__=str(script), __loader__=loader, __builtins__=builtins)
    loader.exec_module(main)
