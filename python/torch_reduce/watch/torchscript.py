"""Where TorchScript is hooked. It imports little until a scripted function is made or called."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Callable

from ..internals import patches

if TYPE_CHECKING:
    from .scripted_sites import ScriptedCalls
    from .watcher import Watcher


def watch_torchscript(watch: Callable[[], Watcher]) -> None:
    @functools.cache
    def calls() -> ScriptedCalls:
        watcher = watch()
        from .scripted_sites import ScriptedCalls

        return ScriptedCalls(watcher)

    def hook(patch: patches.Patch, method: str) -> None:
        patch.around(lambda *args, **kwargs: getattr(calls(), method)(*args, **kwargs))

    hook(patches.CALL_SCRIPT_FUNCTION, "call")
    hook(patches.CALL_SCRIPT_METHOD, "call")
    hook(patches.FREEZE, "freeze")
    hook(patches.FOLD_FROZEN, "fold")
    hook(patches.OPTIMIZE_FROZEN, "optimize")
    hook(patches.TRACE_FUNCTION, "trace_function")
    hook(patches.TRACE_METHOD, "trace_method")
