"""The keys of the compilers' caches are digests of whole packages, which forks can share."""

from __future__ import annotations

import contextlib
import sys

KEYS = {"codecache": "torch_key", "runtime.triton_compat": "triton_key"}


def digest_packages() -> None:
    for module, key in KEYS.items():
        with contextlib.suppress(Exception):  # Private, and only a gain in speed.
            getattr(sys.modules[f"torch._inductor.{module}"], key)()
