"""`pytest --torch-reduce` checks each run of a compiled graph, and fails a test with a fault."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .guarding.job import Job, Settings
from .guarding.start import guarding


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("torch-reduce")
    group.addoption(
        "--torch-reduce",
        action="store_true",
        help="compare each compiled graph with eager, and fail the tests that meet a fault",
    )
    group.addoption(
        "--torch-reduce-output",
        default="faults",
        metavar="DIR",
        help="where each fault is saved (default: faults)",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("torch_reduce"):
        output = Path(config.getoption("torch_reduce_output")).absolute()
        job = Job(Settings(100, "warn", str(output), 20), None)
        guard = guarding(job)
        guard.__enter__()
        config.add_cleanup(lambda: guard.__exit__(None, None, None))  # type: ignore[arg-type]
        config.pluginmanager.register(Reporter(job))


class Reporter:
    """The counts travel with the reports, so that they reach the controller of pytest-xdist."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.total = Job(job.settings, None)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report, job = (yield).get_result(), self.job
        report.torch_reduce = job.calls, job.compared, job.reasons
        text = "\n".join(f"torch-reduce: {fault.message}" for fault in job.faults)
        job.reset()
        if text and report.failed:
            report.sections.append(("torch-reduce", text))
        elif text and not hasattr(report, "wasxfail"):
            report.outcome, report.longrepr = "failed", text

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        calls, compared, reasons = vars(report).get("torch_reduce", (0, 0, {}))
        self.total.calls += calls
        self.total.compared += compared
        self.total.reasons = {**reasons, **self.total.reasons}

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(f"torch-reduce: {self.total.counts()}")
