"""Runs the floor, PyTorch's minifier and torch-reduce on each case, and prints their cost.

"For ops" is until the minifier's final op count, or without one until torch-reduce's own. "Own" is
the reducer without its workers. A later run has caches that have seen another model, never this
one. `explained` is a cold run with the explanation and the workaround. Rows also go to stderr.
"""

import argparse
import json
import multiprocessing
import re
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import speed_cases
from measuring import READY, Cost, measure

PEERS = ["floor", "minifier", "later-minifier"]
RUNNERS = [*PEERS, "one-job", "default-jobs", "later-run", "explained"]
LATER = ["later-minifier", "later-run"]
WIDE = RUNNERS[-3:]
SEEN_BEFORE = ["rare_value:mlp", "distant_pair:mlp"]
# A sample reads the page tables of each process, which slows a run that fills the cores.
SAMPLE_SECONDS = 3
COLUMNS = [
    *("case", "runner", "checks", "wall s", "CPU s", "peak MB", "ops", "elements"),
    *("checks for ops", "s for ops", "own CPU s", "own MB", "s for repro.py", "note"),
]
PROGRESS = re.compile(r": (\d+) ops?, \d+ input elements?, (\d+) checks?, (\d+) s$", re.MULTILINE)


@dataclass
class Run:
    case: str
    runner: str
    cost: Cost
    result: dict[str, Any]

    def size(self, name: str) -> int | None:
        return self.result.get("after", {}).get(name)

    def until(self, ops: int | None) -> tuple[int | None, int | None]:
        """The checks and seconds until at most that many ops were left; by default, its fewest."""
        steps = [tuple(map(int, step)) for step in PROGRESS.findall(self.cost.log)]
        wanted = ops or self.size("ops") or 0
        return next((step[1:] for step in steps if step[0] <= wanted), (None, None))

    def row(self, peer_ops: int | None = None) -> str:
        cost = self.cost
        row = [self.case, self.runner, self.result.get("checks")]
        row += [cost.wall, cost.cpu, cost.megabytes, self.size("ops"), self.size("elements")]
        own = [*self.until(peer_ops), round(cost.own_cpu, 1), cost.own_megabytes]
        own.append(next(iter(READY.findall(cost.log)), None))
        cells = [round(cell) if isinstance(cell, float) else cell for cell in row]
        cells += [*([None] * len(own) if self.runner in PEERS else own), cost.problem]
        return "| " + " | ".join("" if cell is None else str(cell) for cell in cells) + " |"


def command_for(case: str, runner: str, options: argparse.Namespace) -> list[str]:
    if runner in PEERS:
        peer = [sys.executable, speed_cases.HERE.absolute() / "peer.py"]
        command = [
            *peer,
            runner.removeprefix("later-"),
            *case.split(":"),
            options.device,
            "setup.py",
        ]
    else:
        command = [options.command, "model.pt", "--inputs", "inputs.pt", "--setup", "setup.py"]
        command += ["--device", options.device, "--json", "-o", runner]
        command += ["--no-explain"] if runner != "explained" else []
        command += ["--jobs", "1"] if runner == "one-job" else []
    return list(map(str, command))


def run(case: str, runner: str, options: argparse.Namespace) -> Run:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        other = next(each for each in SEEN_BEFORE if each != case)
        for each in (other, case) if runner in LATER else (case,):
            command = command_for(each, runner, options)
            cost = measure(
                command,
                options.work / each,
                options.cap,
                Path(cache),
                sample_seconds=SAMPLE_SECONDS,
            )
    (options.work / case / f"{runner}.log").write_text(cost.log)
    lines = cost.output.splitlines() or ["{}"]
    done = Run(case, runner, cost, json.loads(lines[-1] if runner in PEERS else "".join(lines)))
    print(done.row(), file=sys.stderr, flush=True)
    return done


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
        cases = {*options.cases, *(SEEN_BEFORE if set(LATER) & set(options.runners) else ())}
        pool.starmap(write_case, [(case, options) for case in cases])
    planned = [(case, runner) for runner in options.runners for case in options.cases]
    narrow = [pair for pair in planned if pair[1] not in WIDE]
    with ThreadPoolExecutor(options.parallel) as pool:
        runs = list(pool.map(lambda pair: run(*pair, options), narrow))
    runs += [run(*pair, options) for pair in planned if pair not in narrow]

    peer_ops = {done.case: done.size("ops") for done in runs if done.runner == "minifier"}
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|")
    for done in sorted(runs, key=lambda done: options.cases.index(done.case)):
        print(done.row(peer_ops.get(done.case)))


if __name__ == "__main__":
    main()
