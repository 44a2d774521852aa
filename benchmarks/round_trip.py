"""Passes a sample of each op in PyTorch's OpInfo database through capture, evaluation and
printing as Python, and lists those whose printed program gives another result."""

import argparse
import contextlib
import fnmatch
import io
import runpy
import shlex
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import torch_reduce

PREFERRED_DTYPES = (torch.float32, torch.int64, torch.bool, torch.complex64)
LEAST_SHARE = 0.95


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def trace_sample(op: Any) -> tuple[torch.jit.ScriptFunction, tuple[torch.Tensor, ...]]:
    """Of the op's samples, the first with several elements."""
    dtype = next(dtype for dtype in PREFERRED_DTYPES if op.supports_dtype(dtype, "cpu"))
    samples = list(op.sample_inputs("cpu", dtype))
    rich = (s for s in samples if any(x.numel() > 1 for x in tensors_in(s.input)))
    sample = next(rich, samples[0])
    leaves, shape = tree_flatten((sample.input, sample.args, sample.kwargs))

    def call(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = iter(tensors)
        filled = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        first, args, kwargs = tree_unflatten(filled, shape)
        return tuple(tensors_in(op(first, *args, **kwargs)))

    inputs = tuple(tensors_in(leaves))
    traced = torch.jit._trace.trace(call, tuple(x.clone() for x in inputs), check_trace=False)
    if not any(node.kind().startswith("aten::") for node in traced.graph.nodes()):
        raise ValueError("the trace holds no op")
    return traced, inputs


def round_trip(traced: Any, inputs: tuple[torch.Tensor, ...], is_undefined: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        torch_reduce.check(traced, inputs, device="cpu", test=f"cp -r . {shlex.quote(folder)}")
        no_compiler = mock.patch("torch.compile", lambda function, **_: function)
        no_check = mock.patch("torch.testing.assert_close")
        with no_compiler, no_check, contextlib.redirect_stdout(io.StringIO()):
            printed = runpy.run_path(f"{folder}/repro.py")
        saved_inputs = torch.load(Path(folder, "inputs.pt"))
    torch.manual_seed(0)
    actual = tensors_in(printed["f"](*saved_inputs))
    torch.manual_seed(0)
    expected = tensors_in(traced(*inputs))
    if is_undefined:
        actual, expected = ([torch.zeros_like(x) for x in side] for side in (actual, expected))
    torch.testing.assert_close(actual, expected, equal_nan=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=["*"], help="patterns for the ops' names")
    patterns = parser.parse_args().ops
    warnings.simplefilter("ignore")
    tried = good = 0
    for op in op_db:
        if not any(fnmatch.fnmatch(op.full_name, pattern) for pattern in patterns):
            continue
        try:
            traced, inputs = trace_sample(op)
            torch.jit._serialization.save(traced, io.BytesIO())
        except Exception:  # Only the ops that trace count.
            continue
        tried += 1
        try:
            round_trip(traced, inputs, op.has_nondeterministic_output or "empty" in op.name)
            good += 1
        except Exception as error:
            print(f"{op.full_name}: {' '.join(str(error).split())[:200]}", flush=True)
    print(f"{good} of {tried} ops that trace round-trip")
    return 0 if good >= LEAST_SHARE * tried else 1


if __name__ == "__main__":
    sys.exit(main())
