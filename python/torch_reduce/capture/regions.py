"""Higher-order operators, whose bodies are run in their place so that their ops are recorded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

import torch

from ..common.errors import Unusable

# Each calls its first argument on the arguments after this many.
WRAPPERS = {"wrap": 1, "tag_activation_checkpoint": 1, "invoke_subgraph": 2}


def call_inlined(
    operator: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    call: Callable[[Any, Sequence[Any]], Any] = lambda body, operands: body(*operands),
) -> Any:
    name = operator.__name__
    if name == "cond":
        return call(args[1] if args[0] else args[2], args[3])
    if name in WRAPPERS:
        return call(args[0], args[WRAPPERS[name] :])
    if name == "wrap_with_set_grad_enabled":
        with torch.set_grad_enabled(args[0]):
            return call(args[1], args[2:])
    if name == "wrap_with_autocast":
        with torch.autocast(*args[:4]):
            return call(args[4], args[5:])
    if name == "autograd_function_apply":
        return operator(*args, **kwargs)
    what = "a Triton kernel of your own" if "triton" in name else f"the operator {name}"
    raise Unusable(f"{what} cannot be captured; wrap it in a custom op given with --setup")
