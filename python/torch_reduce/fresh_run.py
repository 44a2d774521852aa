"""Runs a reproducer as `python SCRIPT` would, and notes the exception that ends it."""

from __future__ import annotations

import json
import runpy
import sys
import traceback
from pathlib import Path

from .common.errors import describe, is_own_check
from .internals.caches import use_empty_graph_caches


def main(script: str, raised_file: str, graph_caches: str) -> None:
    if graph_caches:
        use_empty_graph_caches(Path(graph_caches))
    for name in [name for name in sys.modules if name.partition(".")[0] == "torch_reduce"]:
        del sys.modules[name]  # The script must not find that we are here.
    sys.argv = [script]
    sys.path.insert(0, str(Path(script).parent))
    try:
        runpy.run_path(script, run_name="__main__")
    except BaseException as error:
        raised = describe(error, "run")
        if is_own_check(error, script):
            lines = [
                x.lineno for x in traceback.extract_tb(error.__traceback__) if x.filename == script
            ]
            raised["is_check"], raised["place"] = True, f"line {lines[-1]}"
        Path(raised_file).write_text(json.dumps(raised))
        raise
