"""The way into the isolation that isolation/ implements, for a process that is already running."""

from __future__ import annotations

import ctypes
import json
import os
import sys
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]
# The fields are those of isolation/policy.h.
Policy = dict[str, Any]


def isolate(folder: Path, policy: Policy) -> None:
    """For good, in this thread and all that it starts. What they write lands in the folder."""
    (folder / "policy.json").write_text(json.dumps(policy))
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    if not policy["has_network"]:
        # Otherwise Hugging Face's client retries its server for each file that it has cached.
        os.environ["HF_HUB_OFFLINE"] = "1"
    enter = ctypes.CDLL(str(PACKAGE / "lib/libtorch_reduce_isolate.so"), use_errno=True)
    enter.torch_reduce_isolate.restype = ctypes.c_char_p
    supervisor = PACKAGE / "bin/torch-reduce-isolate"
    if facility := enter.torch_reduce_isolate(bytes(supervisor), bytes(folder)):
        raise OSError(ctypes.get_errno(), f"cannot isolate a run with {facility.decode()}")


def refusals_in(folder: Path) -> list[str]:
    file = folder / "refusals"
    return file.read_text(errors="replace").splitlines() if file.exists() else []
