"""Runs a script in this worker, perhaps with its kernels built in another way."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from ..common.errors import Unusable, cause_of, describe, is_own_check
from ..common.protocol import Channel
from ..internals.inductor import cxx_compiler, with_cxx_flags
from ..internals.triton_builds import build_with
from .messages import ScriptRequest

FINDING = re.compile(r"ERROR: (AddressSanitizer: \S+)|runtime error: (.*)")
GPU_FINDING = re.compile(r"^=+ (?:Error: )?(Invalid __\w+__ \w+ of size .*|Race reported)", re.M)
GPU_IS_CLEAN = re.compile(r"^=+ (ERROR|RACECHECK) SUMMARY: 0 ", re.M)
MOST_SECONDS_TO_INTERPRET = 5  # It runs one block at a time, in Python.
IN_NEW_PROCESS = (
    "import sys; sys.path.insert(0, sys.argv[1]); "
    f"from {__name__} import run_here; run_here(*sys.argv[2:])"
)


def run_here(path: str, file: str, flags: str) -> None:
    if flags:
        with_cxx_flags(flags)
    code = compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
    exec(code, {"__name__": "__main__", "__file__": file})


def run_anew(
    path: Path, request: ScriptRequest, tool: list[str], variables: dict[str, str]
) -> subprocess.CompletedProcess[str]:
    """A sanitizer must be the first in its process."""
    arguments = [str(Path(__file__).parents[2]), str(path), request["file"], request["flags"]]
    return subprocess.run(
        [*tool, sys.executable, "-c", IN_NEW_PROCESS, *arguments],
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )


def ending_of(run: subprocess.CompletedProcess[str], *, has_run: bool = True) -> dict[str, Any]:
    if not has_run or (run.returncode != 0 and "torch/testing" not in run.stdout):
        raise Unusable(f"the sanitizer gives no answer: {run.stdout.splitlines()[-1:]}")
    failed = {**describe(AssertionError(), "run"), "is_check": True}
    return {"raised": failed} if run.returncode else {}


def sanitized(path: Path, request: ScriptRequest) -> dict[str, Any]:
    ask = [cxx_compiler(), "-print-file-name=libasan.so"]
    library = subprocess.run(ask, capture_output=True, text=True, check=True).stdout.strip()
    # Python is no C++ program, and the library looks for C++'s functions as it starts.
    added = {"LD_PRELOAD": f"{library} libstdc++.so.6", "ASAN_OPTIONS": "detect_leaks=0"}
    run = run_anew(path, request, [], added)
    if found := FINDING.search(run.stdout):
        return {"sanitizer": found[1] or f"UndefinedBehaviorSanitizer: {found[2]}"}
    return ending_of(run)


def sanitized_on_gpu(path: Path, request: ScriptRequest) -> dict[str, Any]:
    if not shutil.which("compute-sanitizer"):
        raise Unusable("compute-sanitizer, which comes with the CUDA Toolkit, is not on the PATH")
    # Inside one of the caching allocator's large blocks, no access is out of bounds.
    added = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    run = run_anew(path, request, ["compute-sanitizer", "--tool", request["triton"]], added)
    if found := GPU_FINDING.search(run.stdout):
        return {"sanitizer": f"compute-sanitizer: {found[1]}"}
    return ending_of(run, has_run=bool(GPU_IS_CLEAN.search(run.stdout)))


def run_script(folder: Path, channel: Channel, request: ScriptRequest) -> dict[str, Any]:
    path = folder / "script.py"
    path.write_text(request["text"], encoding="utf-8")
    channel.announce("subject")
    if "-fsanitize" in request["flags"]:
        return sanitized(path, request)
    if request["triton"] in ("memcheck", "racecheck"):
        return sanitized_on_gpu(path, request)
    if request["triton"] != "usual":
        build_with(request["triton"], folder / "triton")
    if request["triton"] == "interpreter":
        signal.alarm(MOST_SECONDS_TO_INTERPRET)
    try:
        run_here(str(path), request["file"], request["flags"])
    except Exception as error:
        if cause_of(error):
            raise
        return {"raised": {**describe(error, "run"), "is_check": is_own_check(error, str(path))}}
    return {}
