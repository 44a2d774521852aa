"""What the workers of the compiler's server do."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

from torch.utils import collect_env

from ..capture.exported import capture_archive
from ..common.protocol import Channel
from ..culprit.scripts import run_script
from ..internals import warming
from ..source.regression_tests import as_tests
from ..workarounds.service import WorkaroundService
from .checking import Checker
from .package_check import check_package
from .rounding import measure_rounding
from .saving import save_exported
from .serving import Tasks, run_setup


def make_tasks(warm_device: str, start: dict[str, Any], channel: Channel) -> Tasks:
    if warm_device not in ("", "cpu") and not start["forks"]:
        # It halves the time for a new CUDA context, and a graph's kernels share one stream anyway.
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")
        warming.compile_once(warm_device)
    run_setup(start["setup"])
    checker = Checker(Path(start["folder"]), channel)
    return {
        "check": checker.check,
        "inspect": checker.inspect,
        "rounding": functools.partial(measure_rounding, checker),
        "script": functools.partial(run_script, Path(start["folder"]), channel),
        "as_tests": lambda x: {"answer": as_tests(x["cases"], keeps_globals=x["keeps_globals"])},
        "write": checker.write,
        "source": WorkaroundService(Path(start["folder"])).answer,
        "archive": capture_archive,
        "package": functools.partial(check_package, channel),
        "save_exported": save_exported,
        "environment": lambda _: {"text": collect_env.get_pretty_env_info()},
    }
