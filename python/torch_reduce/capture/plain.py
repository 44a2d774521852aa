"""Higher-order operators as plain Python.

PyTorch's eager versions compile their bodies, which is slow, and fails under a dispatch mode.
"""

from __future__ import annotations

import contextlib
import importlib
import threading
from collections.abc import Iterator
from typing import Any, Callable
from unittest import mock

import torch
from torch import Tensor

from ..internals.core import tree_flatten, tree_unflatten
from ..internals.patches import CALL_HIGHER_ORDER_OP

FLEX_MODULE = "torch._higher_order_ops.flex_attention"
# An edit can make a loop endless.
MOST_TURNS = 20_000
# Plain attention holds several copies of its scores, which the compiled kernel never has whole.
MOST_SCORES = 1 << 23


def require_alike(before: Any, after: Any) -> None:
    for old, new in zip(before, after):
        if isinstance(old, Tensor) and (old.shape, old.device) != (new.shape, new.device):
            raise RuntimeError("what a loop carries must keep its shape")


def cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any) -> Any:
    return (true_fn if pred else false_fn)(*operands)


def while_loop(cond_fn: Any, body_fn: Any, carried: Any, additional: Any, **_: Any) -> Any:
    for _turn in range(MOST_TURNS):
        if not cond_fn(*carried, *additional):
            return tuple(carried)
        before, carried = carried, tree_flatten(body_fn(*carried, *additional))[0]
        require_alike(before, carried)
    raise RuntimeError(f"a while_loop takes more than {MOST_TURNS} turns")


def scan(combine_fn: Any, init: Any, xs: Any, additional: Any, **_: Any) -> Any:
    if len({len(x) for x in xs}) != 1:
        raise RuntimeError("the inputs of a scan differ in length")
    carry, rows = init, []
    for items in zip(*(x.unbind() for x in xs)):
        leaves, structure = tree_flatten(combine_fn(*carry, *items, *additional))
        carry = leaves[: len(init)]
        require_alike(init, carry)
        rows.append(leaves[len(init) :])
    columns = [None if column[0] is None else torch.stack(column) for column in zip(*rows)]
    return tree_unflatten([*carry, *columns], structure)


def associative_scan(combine_fn: Any, xs: Any, additional: Any) -> Any:
    structure = tree_flatten(combine_fn(*xs, *xs, *additional))[1]
    for power in range((len(xs[0]) - 1).bit_length()):
        gap = 1 << power
        joined = combine_fn(*(x[:-gap] for x in xs), *(x[gap:] for x in xs), *additional)
        xs = [torch.cat([x[:gap], rest]) for x, rest in zip(xs, tree_flatten(joined)[0])]
    return tree_unflatten(xs, structure)


def flex_attention(*args: Any, **kwargs: Any) -> Any:
    return importlib.import_module(FLEX_MODULE).sdpa_dense(*args, **kwargs)


def flex_attention_by_rows(query: Tensor, key: Tensor, *args: Any, **kwargs: Any) -> Any:
    rows = max(MOST_SCORES // max(query.shape[:2].numel() * key.size(2), 1), 1)
    if query.size(2) <= rows:
        return flex_attention(query, key, *args, **kwargs)
    value, score_mod, (*blocks, mask_mod), *rest = args

    def from_row(first: int) -> Any:
        def scores(score: Any, batch: Any, head: Any, row: Any, *others: Any) -> Any:
            return score_mod(score, batch, head, row + first, *others)

        def mask(batch: Any, head: Any, row: Any, *others: Any) -> Any:
            return mask_mod(batch, head, row + first, *others)

        part = query[:, :, first : first + rows]
        return flex_attention(part, key, value, scores, (*blocks, mask), *rest, **kwargs)

    parts = zip(*map(from_row, range(0, query.size(2), rows)))
    output, *statistics = (torch.cat(pieces, 2) for pieces in parts)
    lay_out = importlib.import_module(FLEX_MODULE)._permute_strides
    return lay_out(output, query.stride()), *statistics


PLAIN: dict[str, Callable[..., Any]] = {
    "cond": cond,
    "while_loop": while_loop,
    "scan": scan,
    "associative_scan": associative_scan,
    "flex_attention": flex_attention,
}


@contextlib.contextmanager
def intercepted(handle: Callable[[Any, Any, Any], Any]) -> Iterator[None]:
    """In this thread, those operators go to `handle` with their bodies as they were written."""
    thread = threading.get_ident()
    real_compile = torch.compile

    def call(real_call: Any, operator: Any, /, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread and operator.name() in PLAIN:
            return handle(operator, args, kwargs)
        return real_call(operator, *args, **kwargs)

    def compile_nothing(model: Any = None, **options: Any) -> Any:
        if threading.get_ident() != thread:
            return real_compile(model, **options)
        return (lambda function: function) if model is None else model

    with (
        CALL_HIGHER_ORDER_OP.restored() as patch,
        mock.patch.object(torch, "compile", compile_nothing),
    ):
        patch.around(call)
        yield


def run_plainly() -> contextlib.AbstractContextManager[None]:
    """For runs that no capture records, where the number of ops does not matter."""
    functions = {**PLAIN, "flex_attention": flex_attention_by_rows}
    return intercepted(lambda operator, args, kwargs: functions[operator.name()](*args, **kwargs))
