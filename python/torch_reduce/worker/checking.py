"""Runs one candidate eagerly and compiled, and judges the results."""

from __future__ import annotations

import contextlib
import functools
import linecache
import runpy
import sys
import time
import types
from pathlib import Path
from typing import Any, Callable

import torch

from ..common import memory
from ..common.errors import Unusable, cause_of, describe, first_line, summary
from ..common.protocol import Channel
from ..common.tensor_files import ResidentTensors, SavedTensors
from ..culprit.inspection import Inspector
from ..internals import dynamo, kernel_pool, warming
from ..internals.inductor import bisecting, keeping_kernels
from ..judging.rounding import Jittered
from .check_request import CheckRequest
from .gpus import gpu_answers
from .runs import Run, Runner, Runs
from .verdict import Candidate

SECONDS_FOR_EXTRA_RUNS = 2


def assert_compiled(request: CheckRequest) -> None:
    if request["uses_dynamo"] and not dynamo.counters["stats"]["unique_graphs"]:
        reasons = [reason.strip().splitlines()[0] for reason in dynamo.counters["graph_break"]]
        raise Unusable(
            ": ".join(["torch.compile compiled no graph", *reasons[:1]]), "invalid_program"
        )
    if request["has_compiled"] and not eval(request["has_compiled"], {"torch": torch}):
        raise Unusable(request["otherwise"] or "nothing was compiled", "invalid_program")


def dynamo_says_same(
    runner: Runner, function: Callable[..., Any], reference: Runs, subject: Runs
) -> bool | None:
    """The accuracy test that PyTorch's maintainers ask for; None if it cannot run."""
    try:
        exact = runner.run_wide(function, reference.kept[0].changed_inputs)
        if exact is None:
            return None
        return all(
            dynamo.same(
                [t.cpu() for t in reference.kept[0].outputs + reference.kept[0].gradients],
                [t.cpu() for t in run.outputs + run.gradients],
                [t.cpu() for t in exact.outputs + exact.gradients],
                tol=dynamo.config.repro_tolerance,
                equal_nan=True,
            )
            for run in subject.kept
        )
    except Exception:
        return None


class BackendFile(dict[str, Any]):
    """The user's file, loaded. What goes wrong with that is no fault of a compiler."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            super().__init__(runpy.run_path(path))
        except (Exception, SystemExit) as error:
            raise Unusable(f"the backend file {path} fails: {summary(error)}") from error

    def __missing__(self, name: str) -> None:
        raise Unusable(f"the backend file {self.path} defines no {name}")


class Checker:
    def __init__(self, folder: Path, channel: Channel) -> None:
        self.folder = folder
        self.channel = channel
        self.key = ""
        self.module = types.ModuleType("candidate")
        self.compiled: Callable[..., Any] | None = None

    def load(self, request: CheckRequest) -> None:
        """Defines the function, unless only the values of its inputs are new."""
        if request["key"] != self.key or self.compiled is None or request["has_steps"]:
            torch.compiler.reset()
            dynamo.counters.clear()
            self.key, self.compiled = request["key"], None
            self.module = sys.modules["candidate"] = types.ModuleType("candidate")
            source = self.folder / "candidate.py"
            source.write_text(request["definitions"], encoding="utf-8")
            linecache.checkcache(str(source))
            sys.path += {request["imports_from"]} - {"", *sys.path}
            loader = types.SimpleNamespace(run_path=BackendFile)
            vars(self.module).update(__file__=str(source), runpy=loader, here=Path(request["here"]))
            code = compile(request["definitions"], source, "exec", dont_inherit=True)
            exec(code, vars(self.module))
        stays_on_gpu = request["device"] != "cpu" and not request["target"]["reference_device"]
        holder = ResidentTensors if stays_on_gpu else SavedTensors
        vars(self.module)["saved"] = holder(request["saved"])
        exec(request["make_inputs"], vars(self.module))

    def check(self, request: CheckRequest) -> dict[str, Any]:
        try:
            return self.outcome(request)
        finally:
            vars(self.module).pop("saved", None)  # An idle worker holds no weights.

    def outcome(self, request: CheckRequest) -> dict[str, Any]:
        target = request["target"]
        problem = warming.problems.get(request["device"])
        if problem and request["builds_kernels"]:
            raise Unusable(f"torch.compile does not work here (see torch-reduce doctor): {problem}")
        self.channel.announce("reference")
        self.load(request)
        runner = Runner(self.module, request)
        try:
            reference, function = Runs(), eval(request["reference"], vars(self.module))
            for number in (-1, -2):
                reference.add(runner.run(function, number, is_reference=True))
        except Exception as error:
            problem = f"the model fails without any compiler: {summary(error)}"
            raise Unusable(problem, cause_of(error) or "invalid_program") from error
        # Eager flex attention and its like compile too, with the same counters.
        if self.compiled is None:
            dynamo.counters.clear()
        if request["skips_compiler"]:
            runner.run_wide(self.module.f)
            runner.run_under(self.module.f, Jittered(0, {}))
            return {}

        reply: dict[str, Any] = {}
        try:
            with contextlib.ExitStack() as stack:
                if bisection := target["bisection"]:
                    applications = reply["applications"] = []
                    stack.enter_context(
                        bisecting(
                            bisection["subsystem"], bisection["enabled_applications"], applications
                        )
                    )
                if target["details"]:
                    stack.enter_context(keeping_kernels(reply))
                if request["side_by_side"] and request["builds_kernels"]:
                    stack.enter_context(kernel_pool.side_by_side(request["device"]))
                subject = self.run_subject(runner, request)
        except Unusable:
            raise
        except Exception as error:
            self.compiled = None
            if request["side_by_side"] and kernel_pool.raised(error):
                return {"pool_failed": True}
            if cause_of(error):
                raise
            raised = describe(error, runner.stage)
            reply["gpu_answers"] = gpu_answers()
            return {**reply, "raised": raised, "spoiled": raised["stage"] != "compile"}
        finally:
            memory.stop_dirtying()

        self.channel.announce("report")
        announce = functools.partial(self.channel.announce, "judging")
        reply |= Candidate(runner, self.module.f, (reference, subject), request, announce).outcome()
        if target["details"]:
            self.channel.announce("judging")
            same = dynamo_says_same(runner, self.module.f, reference, subject)
            reply["dynamo_says_same"] = same
        if target["times"] and self.compiled is not None:
            reply["subject_seconds"] = runner.seconds_of(self.compiled, is_reference=False)
            reply["reference_seconds"] = runner.seconds_of(function, is_reference=True)
        return reply

    def inspect(self, request: CheckRequest) -> dict[str, Any]:
        self.channel.announce("subject")
        self.load(request)
        runner = Runner(self.module, request)
        inspector = Inspector(Path(request["file"]), request["device"], request["seed"])

        def run() -> None:
            runner.run(self.compile(request), 0, is_reference=False)

        bisection = request["target"]["bisection"]
        # A CUDA graph's launches cannot be followed one by one.
        off = bisection["subsystem"] if bisection else "cudagraphs" * (request["device"] != "cpu")
        with bisecting(off, 0, []) if off else contextlib.nullcontext():
            inspector.inspect(run, request["other_code"])
        return {}

    def write(self, request: CheckRequest) -> dict[str, Any]:
        self.load(request)
        Path(request["file"]).write_bytes(self.compile(request))
        return {}

    def compile(self, request: CheckRequest) -> Any:
        try:
            return eval(request["compiled"], vars(self.module))
        except Exception as error:
            # torch.compile itself compiles nothing yet; it only looks at its arguments.
            if request["uses_dynamo"] and not cause_of(error):
                raise Unusable(
                    f"torch.compile refuses its arguments: {first_line(error)}"
                ) from error
            raise

    def run_subject(self, runner: Runner, request: CheckRequest) -> Runs:
        target = request["target"]

        def run(number: int) -> Run:
            self.channel.announce("subject", number)
            if self.compiled is None:
                runner.stage = "compile"
                self.compiled = self.compile(request)
            return runner.run(self.compiled, number, is_reference=False)

        runs = Runs()
        runs.add(run(0))
        assert_compiled(request)
        if request["has_steps"]:  # A second run would have the first for further steps.
            return runs
        enough = time.monotonic() + SECONDS_FOR_EXTRA_RUNS
        for number in range(1, target["most_runs"]):
            if number >= target["least_runs"] and time.monotonic() > enough:
                break
            runs.add(run(number))
        return runs
