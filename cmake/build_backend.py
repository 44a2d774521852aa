"""scikit-build-core, which brings a PyTorch for the build only if the environment has none."""

from __future__ import annotations

import subprocess
import sys
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import build_sdist, build_wheel, get_requires_for_build_sdist

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    # -I sees the target environment even from inside pip's isolated build.
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"
    has_torch = subprocess.run([sys.executable, "-I", "-c", probe], check=False).returncode == 0
    return build.get_requires_for_build_wheel(config_settings) + ([] if has_torch else ["torch"])
