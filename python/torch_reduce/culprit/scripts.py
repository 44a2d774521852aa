"""Runs a script in this worker, perhaps with other flags for the C++ compiler."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from ..common.errors import Unusable, cause_of, describe, is_own_check
from ..common.protocol import Channel
from ..internals.inductor import cxx_compiler, with_cxx_flags
from .messages import ScriptRequest

FINDING = re.compile(r"ERROR: (AddressSanitizer: \S+)|runtime error: (.*)")
IN_NEW_PROCESS = (
    "import sys; sys.path.insert(0, sys.argv[1]); "
    f"from {__name__} import run_here; run_here(*sys.argv[2:])"
)


def run_here(path: str, file: str, flags: str) -> None:
    if flags:
        with_cxx_flags(flags)
    code = compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
    exec(code, {"__name__": "__main__", "__file__": file})


def sanitized(path: str, request: ScriptRequest) -> dict[str, Any]:
    """AddressSanitizer's library must be the first in its process."""
    ask = [cxx_compiler(), "-print-file-name=libasan.so"]
    library = subprocess.run(ask, capture_output=True, text=True, check=True).stdout.strip()
    # Python is no C++ program, and the library looks for C++'s functions as it starts.
    added = {"LD_PRELOAD": f"{library} libstdc++.so.6", "ASAN_OPTIONS": "detect_leaks=0"}
    arguments = [str(Path(__file__).parents[2]), path, request["file"], request["flags"]]
    run = subprocess.run(
        [sys.executable, "-c", IN_NEW_PROCESS, *arguments],
        env={**os.environ, **added},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if found := FINDING.search(run.stderr):
        return {"sanitizer": found[1] or f"UndefinedBehaviorSanitizer: {found[2]}"}
    if run.returncode != 0 and "torch/testing" not in run.stderr:
        raise Unusable(f"the sanitizers give no answer: {run.stderr.splitlines()[-1:]}")
    failed = {**describe(AssertionError(), "run"), "is_check": True}
    return {"raised": failed} if run.returncode else {}


def run_script(folder: Path, channel: Channel, request: ScriptRequest) -> dict[str, Any]:
    path = folder / "script.py"
    path.write_text(request["text"], encoding="utf-8")
    channel.announce("subject")
    if "-fsanitize" in request["flags"]:
        return sanitized(str(path), request)
    try:
        run_here(str(path), request["file"], request["flags"])
    except Exception as error:
        if cause_of(error):
            raise
        return {"raised": {**describe(error, "run"), "is_check": is_own_check(error, str(path))}}
    return {}
