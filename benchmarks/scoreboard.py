"""Reduces the corpus and prints a row for each case, misses included.

By default it takes each case in each host in which corpus/seen.tsv has seen it on this device and
the nearest PyTorch. Run it with the interpreter that torch-reduce is installed beside.
"""

import argparse
import csv
import fnmatch
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch._dynamo

CORPUS = Path(__file__).parent / "corpus"
sys.path.insert(0, str(CORPUS))

import make  # noqa: E402
import programs  # noqa: E402
import score  # noqa: E402

COLUMNS = [
    "case",
    "host",
    "kind",
    "ops",
    "limit",
    "elements",
    "lines",
    "data",
    "checks",
    "seconds",
    "result",
]


@dataclass
class Task:
    case: str
    host: str
    options: argparse.Namespace

    @property
    def file(self) -> Path:
        return next(CORPUS.glob(f"*/{self.case}.py"))


def seen_hosts(device: str) -> dict[str, list[str]]:
    with (CORPUS / "seen.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["device"] == device]

    def distance(row: dict[str, str]) -> int:
        return abs(int(row["pytorch"].split(".")[1]) - int(torch.__version__.split(".")[1]))

    nearest = min(rows, key=distance)["pytorch"]
    hosts = {row["case"]: row["hosts"].split(",") for row in rows if row["pytorch"] == nearest}
    for case in hosts.keys() & {file.stem for file in CORPUS.glob("planted/*.py")}:
        if case != "cuda_eager_conv_backward":
            hosts[case] = ["bare", "mlp", "resnet", "transformer"]
    # Its difference is too small for the table's own test.
    return {**hosts, "noise_batch_norm_mean": ["bare"]}


def kernel_ops(case: make.Case) -> int:
    """As score.py counts them."""
    counts = []

    def count(graph: torch.fx.GraphModule, _inputs: object) -> object:
        calls = [node for node in graph.graph.nodes if node.op.startswith("call_")]
        counts.append(len(calls))
        return graph.forward

    torch.compile(case.bug.kernel, backend=count)(*case.bug.inputs())
    return sum(counts)


def judge(task: Task, case: make.Case, result: dict[str, Any], folder: Path) -> dict[str, Any]:
    if case.bug.KIND == "noise" or result["verdict"] != "mismatch":
        good = result["verdict"] == ("noise" if case.bug.KIND == "noise" else "mismatch")
        return {"kind": result["verdict"], "result": "ok" if good else "MISS: wrong verdict"}
    smallest = getattr(case.bug, "SMALLEST", None) or {"ops": kernel_ops(case)}
    after = result["after"]
    misses = [f"too many {name}" for name, limit in smallest.items() if after[name] > limit]
    stage = result["first_failing_stage"]
    if task.options.explain and stage != getattr(case.bug, "STAGE", stage):
        misses.append(f"blames {stage}")
    if not result["verified"]:
        misses.append("passes in a fresh process")
    if result["form"] == "source":  # Dynamo's own fault stays under a sound backend.
        misses += filter(None, [programs.flaw_of(folder / "reduced/repro.py", "")])
    elif case.backend == "inductor" and not task.options.no_score:
        scored = score.score(folder / "reduced/repro.py")
        misses += [] if score.is_good(scored) else [f"score.py says {scored}"]
    return {
        "kind": result["symptom"]["kind"],
        **after,
        "limit": "/".join(map(str, smallest.values())),
        "lines": len(result["reproducer"].splitlines()),
        "data": "yes" if result["uses_data_file"] else "no",
        "result": "MISS: " + ", ".join(misses) if misses else "ok",
    }


def run(task: Task) -> dict[str, Any]:
    options = task.options
    folder = options.work / f"{task.case}-{task.host}"
    shutil.rmtree(folder, ignore_errors=True)
    case = make.Case(task.file, None if task.host == "bare" else task.host, 1, options.device)
    case.write(folder)
    flags = json.loads((folder / "case.json").read_text())["flags"]
    inputs = ["--inputs", "inputs.pt"] if options.source == "model.pt" else []
    command = [options.command, options.source, *inputs, *flags, "--json", *options.flags]
    command += ["--cache", options.cache] + ([] if options.explain else ["--no-explain"])
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    (folder / "log").write_text(finished.stderr)
    row = {"case": task.case, "host": task.host}
    if not finished.stdout:
        return {**row, "result": "MISS: " + finished.stderr.strip().splitlines()[-1]}
    result = json.loads(finished.stdout)
    cost = {"checks": result["checks"], "seconds": round(result["seconds"])}
    return {**row, **cost, **judge(task, case, result, folder)}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help="patterns for CASE or CASE:HOST")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--source", default="model.pt", choices=["model.pt", "model.pt2", "script.py"]
    )
    parser.add_argument("--explain", action="store_true")
    parser.add_argument("--no-score", action="store_true", help="skip score.py")
    parser.add_argument("--parallel", type=int, default=1, help="cases at once")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "scoreboard"))
    parser.add_argument("--cache", type=Path, help="for compiled kernels; default: in --work")
    parser.add_argument("--command", default=Path(sys.executable).with_name("torch-reduce"))
    parser.add_argument("--flags", type=str.split, default=[], help="more for torch-reduce")
    options = parser.parse_args()
    options.cache = (options.cache or options.work / "cache").absolute()
    return options


def main() -> int:
    options = parse_options()
    warnings.simplefilter("ignore")
    options.cache.mkdir(parents=True, exist_ok=True)
    # score.py then shares the kernels, but never a whole compiled graph.
    os.environ.update(
        TMPDIR=str(options.cache),
        TORCHINDUCTOR_CACHE_DIR=str(options.cache / "inductor"),
        TORCHINDUCTOR_FX_GRAPH_CACHE="0",
        TORCHINDUCTOR_AUTOGRAD_CACHE="0",
        TORCHINDUCTOR_COMPILE_THREADS="1",
    )
    seen = sorted(seen_hosts(options.device).items())
    chosen = dict.fromkeys(
        (case, host)
        for pattern in options.cases
        for case, hosts in seen
        for host in hosts
        if fnmatch.fnmatch(case, pattern) or fnmatch.fnmatch(f"{case}:{host}", pattern)
    )
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|", flush=True)
    missed = 0
    with multiprocessing.get_context("fork").Pool(options.parallel, maxtasksperchild=1) as pool:
        for row in pool.imap_unordered(run, [Task(*pair, options) for pair in chosen]):
            print("| " + " | ".join(str(row.get(name, "")) for name in COLUMNS) + " |", flush=True)
            missed += row["result"] != "ok"
    print(f"\n{len(chosen) - missed} of {len(chosen)} as they should be")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
