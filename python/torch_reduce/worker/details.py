"""What only an explanation or a report asks of PyTorch. All of it uses private interfaces."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any, Callable
from unittest import mock

import torch

from ..common.errors import Unusable
from .runs import Runner, Runs


@contextlib.contextmanager
def bisecting(bisection: dict[str, Any], reply: dict[str, Any]) -> Iterator[None]:
    """Answers the questions that the compiler puts to PyTorch's bisector, and lists them."""
    try:
        bisector = importlib.import_module("torch._inductor.compiler_bisector").CompilerBisector
    except ImportError as error:
        raise Unusable("this PyTorch has no compiler bisector") from error
    applications = reply["applications"] = []

    def disable(_backend: str, subsystem: str, debug_info: Callable[[], str] | None = None) -> bool:
        if subsystem != bisection["subsystem"]:
            return False
        applications.append(str(debug_info()) if debug_info else "")
        return bool(len(applications) > bisection["enabled_applications"])

    with mock.patch.object(bisector, "disable_subsystem", disable):
        yield


@contextlib.contextmanager
def keeping_kernels(reply: dict[str, Any]) -> Iterator[None]:
    from torch._inductor.graph import GraphLowering

    def keep(code: str) -> None:
        reply["kernel"] = reply.get("kernel", "") + code

    with mock.patch.object(GraphLowering, "save_output_code", staticmethod(keep), create=True):
        yield


def dynamo_says_same(
    runner: Runner, function: Callable[..., Any], reference: Runs, subject: Runs
) -> bool | None:
    """The accuracy test that PyTorch's maintainers ask for; None if it cannot run."""
    from torch._dynamo.utils import same

    try:
        exact = runner.run_wide(function, reference.kept[0].changed_inputs)
        if exact is None:
            return None
        return all(
            same(
                [t.cpu() for t in reference.kept[0].outputs + reference.kept[0].gradients],
                [t.cpu() for t in run.outputs + run.gradients],
                [t.cpu() for t in exact.outputs + exact.gradients],
                tol=torch._dynamo.config.repro_tolerance,
                equal_nan=True,
            )
            for run in subject.kept
        )
    except Exception:
        return None
