"""Reduce the corpus's faulty programs and kernels, and check each workaround by plain runs.

    workarounds.py [--tool PATH] [--device cpu] [--parallel N] [NAME...] [-- FLAGS for the reducer]

One counts if workaround.patch applies with `patch -p1`, the patched program prints what the
original prints with compilation off, and TORCH_LOGS=graph_code shows that the rest is still
compiled. A program whose fault does not show on this machine is left out. Prints a line for each,
and exits 0 if the targets below are met.
"""

import argparse
import csv
import inspect
import json
import math
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CORPUS = Path(__file__).parent / "corpus"
sys.path.insert(0, str(CORPUS))

import hosts  # noqa: E402
import make  # noqa: E402
from programs import COMPILATION_OFF  # noqa: E402

LEAST_SHARE, MOST_CHECKS, MOST_RUNS = 0.9, 30, 2
LONGEST_RUN = 3600
NUMBER = re.compile(r"(-?\d+\.?\d*(?:e[-+]?\d+)?)")
PRIVATE_TABLE = re.compile(r"^\+.*(make_fallback|decompositions|lowerings)", re.M)
TIMES = re.compile(r"'\w+(_runtime|_per_second)': [^,}]+")

# For every run, so that both sides draw the same numbers and a wrong gradient is printed.
OBSERVING = """
import torch, torch._inductor.config
from torch.optim.optimizer import register_optimizer_step_pre_hook

torch._inductor.config.fallback_random = True

def print_gradients(optimizer, *_):
    weights = [w for group in optimizer.param_groups for w in group["params"]]
    print("gradients", [f"{w.grad.norm():.5f}" for w in weights if w.grad is not None])

register_optimizer_step_pre_hook(print_gradients)
"""

KERNEL = """{hosts}

DEVICE = {device!r}


{kernel}

{inputs}

def show(value):
    flat = value.detach().flatten().double().cpu()
    strides = [stride for stride, size in zip(value.stride(), value.shape) if size > 1]
    some = flat[:: max(1, len(flat) // 512)].tolist()
    print(value.dtype, value.shape, strides, some, flat.nan_to_num().sum().item())


model, args = build(kernel, inputs, DEVICE, {host!r}, 1, False)
result = torch.compile(model{options})(*args)
outputs = result if isinstance(result, tuple) else (result,)
if outputs[0].requires_grad:
    ramp = torch.linspace(0.5, 1.5, outputs[0].numel(), device=DEVICE)
    outputs[0].backward(ramp.view(outputs[0].shape))
for value in (*outputs, *args, *(x.grad for x in args if x.requires_grad)):
    show(value)
print([torch._C._is_alias_of(output, x) for output in outputs for x in args])
"""


@dataclass
class Finding:
    text: str
    shows: bool = True
    holds: bool = False
    cost: dict | None = None
    touches_table: bool = False


def programs(device: str) -> dict[str, str]:
    found = {}
    for folder in (CORPUS / "programs", CORPUS / "reports"):
        with (folder / "index.tsv").open() as index:
            for row in csv.DictReader(index, delimiter="\t"):
                if row["device"] == device and not row["name"].startswith("healthy_"):
                    found[row["name"]] = (folder / f"{row['name']}.py").read_text()
    return found


def kernels(device: str, host: str | None) -> dict[str, str]:
    """Those of Inductor. Many that were reported for the CPU show on a GPU too."""
    found = {}
    for file in sorted((CORPUS / "bugs").glob("*.py")):
        bug = make.load(file)
        if bug.KIND == "noise" or hasattr(bug, "BACKEND") or bug.DEVICE not in (device, "cpu"):
            continue
        found[file.stem] = KERNEL.format(
            hosts=inspect.getsource(hosts),
            kernel=inspect.getsource(bug.kernel),
            inputs=inspect.getsource(bug.inputs),
            options="".join(f", {name}={value!r}" for name, value in bug.COMPILE_OPTIONS.items()),
            device=device,
            host=host,
        )
    return found


def run(folder: Path, *command: str, **variables: str) -> subprocess.CompletedProcess:
    options = {"capture_output": True, "errors": "replace", "timeout": LONGEST_RUN}
    try:
        return subprocess.run(command, cwd=folder, env=os.environ | variables, **options)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 124, "", "it ran out of time")


def run_program(folder: Path, *, compiles: bool) -> subprocess.CompletedProcess:
    with tempfile.TemporaryDirectory() as site:
        Path(site, "sitecustomize.py").write_text(OBSERVING + COMPILATION_OFF * (not compiles))
        path = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
        return run(folder, sys.executable, "program.py", PYTHONPATH=path, TORCH_LOGS="graph_code")


def agrees(compiled: subprocess.CompletedProcess, plain: subprocess.CompletedProcess) -> bool:
    """Whole numbers must be equal; others may differ by rounding, or by their last digit."""
    ours, theirs = (NUMBER.split(TIMES.sub("", each.stdout)) for each in (compiled, plain))
    if compiled.returncode != 0 or len(ours) != len(theirs) or ours[::2] != theirs[::2]:
        return False
    for actual, expected in zip(ours[1::2], theirs[1::2]):
        digits = len(expected.partition(".")[2])
        is_whole = float(expected).is_integer() and digits < 2
        slack = (
            {"rel_tol": 0} if is_whole else {"rel_tol": 1e-3, "abs_tol": 1.5 / 10 ** min(digits, 4)}
        )
        if not math.isclose(float(actual), float(expected), **slack):
            return False
    return True


def compiled_ops(log: str) -> set[str]:
    """What Dynamo's graphs call, by the names of its variables."""
    graphs = [line for line in log.splitlines() if "[__graph_code]" in line]
    assigned = (re.search(r"\] {5,}(\w+?)(?:_\d+)?(?:: \".*?\")? = (.*)", line) for line in graphs)
    return {each[1] for each in assigned if each and not re.match(r"[LG]_\w+$", each[2])}


def judge(text: str, options: argparse.Namespace, folder: Path) -> Finding:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("program.py", "original.py"):  # The first will be patched.
        (folder / name).write_text(text)
    plain, faulty = (run_program(folder, compiles=compiles) for compiles in (False, True))
    if plain.returncode != 0 or agrees(faulty, plain):
        return Finding("does not show here", shows=False)
    done = run(folder, options.tool, "program.py", "-o", "out", *options.flags)
    if done.returncode != 0:
        return Finding(f"NO WORKAROUND, exit {done.returncode}: {done.stderr.strip()[-200:]!r}")
    result = json.loads((folder / "out/result.json").read_text())
    if (folder / "program.py").read_text() != text:
        return Finding("THE PROGRAM WAS EDITED")
    if not (folder / "out/workaround.patch").exists():
        return Finding(
            f"NO WORKAROUND, after {len(result['ways_tried'])} candidates", cost=result["cost"]
        )
    change, cost = result["ways_out"][0]["change"], result["cost"]
    if run(folder, "patch", "-p1", "-i", "out/workaround.patch").returncode != 0:
        return Finding(f"THE PATCH DOES NOT APPLY: {change}", cost=cost)
    patched = run_program(folder, compiles=True)
    if not agrees(patched, plain):
        return Finding(f"FALSE WORKAROUND: {change}", cost=cost)
    before, after = compiled_ops(faulty.stderr), compiled_ops(patched.stderr)
    kept = f"{len(before & after)} of {len(before)} kinds of op still compiled"
    # Neither AOTInductor nor a program that Dynamo cannot read logs a graph.
    has_no_graphs = not before and "aoti_compile" in (folder / "program.py").read_text()
    if not has_no_graphs and (not after or 2 * len(before & after) < len(before)):
        return Finding(f"TOO LITTLE IS COMPILED: {change} ({kept})", cost=cost)
    spent = f"{cost['checks_for_ways_out']} checks, {cost['runs_for_ways_out']} runs"
    spent += f"; {result['seconds']:.0f} s in all"
    touches = bool(PRIVATE_TABLE.search((folder / "out/workaround.patch").read_text()))
    return Finding(f"holds: {change} ({kept}; {spent})", True, True, cost, touches)


def main() -> int:
    ours, _, flags = shlex.join(sys.argv[1:]).partition("-- ")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--tool", default=str(Path(sys.executable).with_name("torch-reduce")))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--host", choices=hosts.HOSTS, help="bury each kernel in this network")
    parser.add_argument("--parallel", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="leave each program and its run in this folder")
    options = parser.parse_args(shlex.split(ours))
    options.flags, options.tool = shlex.split(flags), shutil.which(options.tool) or options.tool
    options.tool = str(Path(options.tool).absolute())
    cases = programs(options.device) | kernels(options.device, options.host)
    cases = {name: cases[name] for name in options.names or cases}

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.parallel) as pool:

        def report(name: str) -> Finding:
            finding = judge(cases[name], options, Path(options.keep or scratch, name))
            print(f"{name}: {finding.text}", flush=True)
            return finding

        shown = {name: each for name, each in zip(cases, pool.map(report, cases)) if each.shows}
    costs = [each.cost for each in shown.values() if each.holds]
    checks, runs = (
        statistics.median([cost[f"{what}_for_ways_out"] for cost in costs] or [0])
        for what in ("checks", "runs")
    )
    print(f"{len(costs)}/{len(shown)} hold, at a median of {checks:g} checks and {runs:g} runs")
    print(
        "without a workaround:",
        *[name for name, each in shown.items() if not each.holds] or ["none"],
    )
    print(sum(each.touches_table for each in shown.values()), "patches touch a private table")
    is_enough = bool(costs) and len(costs) >= LEAST_SHARE * len(shown)
    return 0 if is_enough and checks <= MOST_CHECKS and runs <= MOST_RUNS else 1


if __name__ == "__main__":
    sys.exit(main())
