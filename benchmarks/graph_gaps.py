"""Related sizes, races, and factory calls across devices: a row for each case.

A race's ratio is set against plain runs of its reproducer. The cases of two devices need a GPU.
"""

import argparse
import fnmatch
import functools
import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

CORPUS = Path(__file__).parent / "corpus"
sys.path.insert(0, str(CORPUS))

import make  # noqa: E402

# With what the rule must hold.
RELATED = {
    "square_only": ["x.size(-2) == x.size(-1)", "> 5"],
    "inputs_of_one_length": [") == ", "> 9"],
    "size_divides_size": ["x.size(-1) % x.size(-2) == 0", "> 2", "> 1"],
    "three_to_one": ["x.size(-1) == 3 * x.size(-2)", "> 3"],
    "cube_only": ["x.size(-3) == x.size(-2)", "x.size(-3) == x.size(-1)", "> 2"],
    "window_divides_size": ["x.size(-1) % avg_pool2d's kernel_size[1] == 0", "> 3"],
}
RACES = ["flaky", "cuda_inplace_transpose_race"]
FACTORIES = {
    "factory_beside_input": "def f(x):\n  return (x + torch.arange(8)).sin().tanh()\n",
    "factories_alone": "def f(x):\n  return torch.full([8], 0.5).tanh()\n",
}
# Wrong on the GPU alone, and only in what a factory call makes there.
WRONG_FACTORIES = """
import torch

def on_gpu(make):
    return lambda *numbers, device, dtype=None, **_: (make(*numbers, dtype=dtype) + 1).to(device)

torch.planted = torch.library.Library("aten", "IMPL")
torch.planted.impl("arange", on_gpu(torch.arange), "CUDA")
torch.planted.impl("full", on_gpu(torch.full), "CUDA")
"""
# Only a program that still makes its own tensor is wrong, so the explanation has to move that call.
WRONG_AFTER_ARANGE = """
def backend(module, _inputs):
    has_arange = any("arange" in str(node.target) for node in module.graph.nodes)
    return lambda *inputs: [y + has_arange for y in module(*inputs)] if inputs else module()
"""
COUNT_FAILURES = """
import contextlib, io, runpy, torch
from unittest import mock
with mock.patch("torch.testing.assert_close"), contextlib.redirect_stdout(io.StringIO()):
    names = runpy.run_path("reduced/repro.py")
same = lambda: torch.allclose(names["run"](names["compiled"]), names["expected"], 1e-3, 1e-3)
print(sum(not same() for _ in range(1000)))
"""
Result = dict[str, Any]
Judge = Callable[[Result, Path], tuple[bool, str]]


def judge_sizes(name: str, smallest: int, result: Result, _folder: Path) -> tuple[bool, str]:
    said = [entry["text"] for entry in result["conditions"] if entry["factor"] == "size"]
    has_rule = len(said) == 1 and all(part in said[0] for part in ["fails when", *RELATED[name]])
    return has_rule and result["after"]["elements"] <= smallest, "; ".join(said)


def judge_race(result: Result, folder: Path) -> tuple[bool, str]:
    command = [sys.executable, "-c", COUNT_FAILURES]
    counted = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if counted.returncode:
        return False, counted.stderr.strip().splitlines()[-1]
    plain, ratio = int(counted.stdout) / 1000, result["failure_ratio"]
    is_near = plain / 3 <= ratio["failed"] / ratio["runs"] <= plain * 3
    said = f"{ratio['failed']} of {ratio['runs']} runs; plain runs: {plain}"
    return is_near and result["symptom"]["kind"] == "nondeterministic", said


def judge_factory(result: Result, _folder: Path) -> tuple[bool, str]:
    statements = [op["statement"] for op in result["program"]["ops"]]
    return len(statements) == 1, "; ".join(statements)


def judge_other_device(result: Result, _folder: Path) -> tuple[bool, str]:
    said = [entry["text"] for entry in result["does_not_matter"] if entry["factor"] == "device"]
    return bool(said), "; ".join(said)


def write_cases(work: Path, device: str) -> dict[str, tuple[list[str], Judge]]:
    """For each case's folder, the flags and the judge."""
    cases: dict[str, tuple[list[str], Judge]] = {}
    for name in [*RELATED, *(race for race in RACES if device == "cuda" or "cuda" not in race)]:
        case = make.Case(next(CORPUS.glob(f"*/{name}.py")), None, 1, device)
        case.write(work / name)
        flags = json.loads((work / name / "case.json").read_text())["flags"]
        flags += ["--inputs", "inputs.pt"]
        if name in RELATED:
            cases[name] = flags, functools.partial(judge_sizes, name, case.bug.SMALLEST["elements"])
        else:
            cases[name] = [*flags, "--no-explain"], judge_race

    def add_script(name: str, source: str, flags: str, judge: Judge) -> None:
        (work / name).mkdir()
        torch.jit.CompilationUnit(source).f.save(str(work / name / "model.pt"))
        (work / name / "setup.py").write_text(WRONG_FACTORIES)
        (work / name / "wrong.py").write_text(WRONG_AFTER_ARANGE)
        cases[name] = ["--input", "f32[8]", *flags.split()], judge

    if device == "cuda":
        for name, source in FACTORIES.items():
            for subject, reference in [("cuda", "cpu"), ("cpu", "cuda")]:
                flags = f"--device {subject} --reference-device {reference} --backend none"
                flags += " --setup setup.py --no-explain"
                add_script(f"{name}_on_{subject}", source, flags, judge_factory)
        flags = "--device cpu --backend wrong.py:backend"
        add_script("other_device", FACTORIES["factory_beside_input"], flags, judge_other_device)
    return cases


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="*", help="of the cases to run")
    parser.add_argument("--tool", default=Path(sys.executable).with_name("torch-reduce"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--parallel", type=int, default=1, help="cases at once")
    parser.add_argument("--flags", type=str.split, default=[], help="more for torch-reduce")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    work = Path(tempfile.mkdtemp(prefix="graph_gaps"))
    cases = write_cases(work, options.device)

    def run(name: str) -> bool:
        flags, judge = cases[name]
        command = [Path(options.tool).absolute(), "model.pt", *flags, "--json", "--jobs", "1"]
        done = subprocess.run(
            command + options.flags, cwd=work / name, capture_output=True, text=True, check=False
        )
        result = json.loads(done.stdout or "{}")
        if not result.get("verified"):
            print(f"| {name} | | | | {done.stderr.strip().splitlines()[-1:]} | MISS |", flush=True)
            return False
        is_good, said = judge(result, work / name)
        figures = result["after"]["elements"], result["checks"], round(result["seconds"])
        print("", name, *figures, said, "ok" if is_good else "MISS", "", sep=" | ", flush=True)
        return is_good

    print(
        f"In {work}\n\n| case | elements | checks | seconds | said | result |\n" + "|---" * 6 + "|"
    )
    with ThreadPoolExecutor(options.parallel) as pool:
        return 0 if all(list(pool.map(run, fnmatch.filter(cases, options.pattern)))) else 1


if __name__ == "__main__":
    sys.exit(main())
