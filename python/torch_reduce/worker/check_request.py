"""What a checking worker is asked. oracles/check_request.h and oracle.h have the meanings."""

from __future__ import annotations

from typing import Any, TypedDict


class Bisection(TypedDict):
    subsystem: str
    enabled_applications: int


class Target(TypedDict):
    backend: str
    reference_device: str
    reference_dtype: str
    reference_python: str
    gradients: bool
    rtol: float | None
    atol: float | None
    align_random: bool
    least_runs: int
    most_runs: int
    fresh_worker: bool
    figures: bool
    details: bool
    times: bool
    bisection: Bisection | None


class CheckRequest(TypedDict):
    task: str
    ops: list[str]
    dtypes: list[str]
    is_random: bool
    has_kept_calls: bool
    has_steps: bool
    accumulates: bool
    arguments: list[str]
    key: str
    statements: str
    definitions: str
    make_inputs: str
    reference: str
    compiled: str
    here: str
    imports_from: str
    uses_dynamo: bool
    builds_kernels: bool
    only_values: bool
    has_compiled: str
    otherwise: str
    saved: Any
    seed: int
    device: str
    target: Target
    side_by_side: bool
    skips_compiler: bool
    file: str
    other_code: str
