"""Runs the floor, PyTorch's minifier and torch-reduce on each case, and prints their cost."""

import argparse
import json
import multiprocessing
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import speed_cases
from measuring import measure

RUNNERS = ["floor", "minifier", "one-job", "default-jobs"]
COLUMNS = [
    *("case", "runner", "checks", "wall s", "CPU s", "peak MB", "ops", "elements"),
    *("checks for ops", "s for ops", "own CPU s", "own MB", "note"),
]


def run(case: str, runner: str, options: argparse.Namespace) -> None:
    folder = options.work / case
    is_peer = runner in ("floor", "minifier")
    if is_peer:
        peer = [sys.executable, speed_cases.HERE.absolute() / "peer.py"]
        command = [*peer, runner, *case.split(":"), options.device, "setup.py"]
    else:
        command = [options.command, "model.pt", "--inputs", "inputs.pt", "--setup", "setup.py"]
        command += ["--device", options.device, "--no-explain", "--json", "-o", runner]
        command += ["--jobs", "1"] if runner == "one-job" else []
    cost = measure(list(map(str, command)), folder, options.cap)
    lines = cost.output.splitlines() or ["{}"]
    result = json.loads(lines[-1] if is_peer else "".join(lines))
    row = [case, runner, result.get("checks"), cost.wall, cost.cpu, cost.megabytes]
    row += [result.get("after", {}).get(name) for name in ("ops", "elements")]
    row += [result.get("cost", {}).get(name) for name in ("checks_for_ops", "seconds_for_ops")]
    row += [None, None] if is_peer else [cost.own_cpu, cost.own_megabytes]
    cells = [round(cell) if isinstance(cell, float) else cell for cell in [*row, cost.problem]]
    print("| " + " | ".join("" if cell is None else str(cell) for cell in cells) + " |", flush=True)


def write_case(case: str, options: argparse.Namespace) -> None:
    warnings.simplefilter("ignore")
    (options.work / case).mkdir(parents=True, exist_ok=True)
    speed_cases.write(*case.split(":"), options.device, options.work / case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=speed_cases.CASES, help="FAULT:HOST")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--runners", type=lambda text: text.split(","), default=RUNNERS)
    parser.add_argument("--cap", type=float, default=1800, help="seconds for one run")
    parser.add_argument(
        "--parallel", type=int, default=1, help="runs at once, of those on one core"
    )
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "speed"))
    parser.add_argument("--command", default=Path(sys.executable).with_name("torch-reduce"))
    options = parser.parse_args()
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.starmap(write_case, [(case, options) for case in options.cases])
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|", flush=True)
    runs = [(case, runner) for runner in options.runners for case in options.cases]
    with ThreadPoolExecutor(options.parallel) as pool:
        narrow = [(case, runner) for case, runner in runs if runner != "default-jobs"]
        list(pool.map(lambda pair: run(*pair, options), narrow))
    for case, runner in runs:
        if runner == "default-jobs":
            run(case, runner, options)


if __name__ == "__main__":
    main()
