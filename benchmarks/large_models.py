"""Time and memory of reducing large Llamas, beside those of the program alone.

Memory is that of all their processes together: on a GPU as nvidia-smi counts it, contexts included.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measuring import READY, Cost, measure

HERE = Path(__file__).absolute().parent
CASES = ["1.2B:flex", "8B:infer", "1.5B:train"]


def with_peak(command: list[object], cap: float, device: str) -> tuple[Cost, float]:
    """And the device's peak, in GB."""
    with tempfile.TemporaryDirectory() as folder:
        cost = measure(list(map(str, command)), Path(folder), cap, on_gpu=device != "cpu")
    return cost, (cost.megabytes if device == "cpu" else cost.gpu_megabytes) * 2**20 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="SIZE:JOB")
    parser.add_argument("--command", default=Path(sys.executable).with_name("torch-reduce"))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--jobs")
    parser.add_argument("--cap", type=float, default=1800, help="seconds for one run")
    parser.add_argument("--skip-program", action="store_true", help="do not run it alone")
    options = parser.parse_args()
    for case in options.cases:
        size, job = case.split(":")
        program = [sys.executable, HERE / "large_llama.py", size, job, options.device]
        if not options.skip_program:
            cost, peak = with_peak(program, options.cap, options.device)
            print(f"{case} alone: {cost.wall:.0f} s, {peak:.1f} GB {cost.problem}", flush=True)
        flags = ["--no-explain", "--json", "--time-limit", options.cap]
        flags += ["--jobs", options.jobs] if options.jobs else []
        flags += ["--setup", HERE / "faults/wrong_erf.py"] if job != "flex" else []
        cost, peak = with_peak(
            [options.command, *flags, "--", *program], options.cap + 10, options.device
        )
        result = json.loads(cost.output or "{}")
        ready = [f"ready after {seconds} s" for seconds in READY.findall(cost.log)]
        facts = [result.get(key) for key in ("status", "form", "before", "after", "checks")]
        print(cost.log, result.get("reproducer", ""), result.get("notes"), file=sys.stderr)
        print(f"{case}: {cost.wall:.0f} s, {peak:.1f} GB", *ready, *facts, cost.problem, flush=True)


if __name__ == "__main__":
    main()
