"""What `check` and `guard` cost each step of a long run.

`training` needs a GPU. It gives a step's time, the peak memory and a digest of the weights, as the
program itself measures them. `history` gives the time of the whole check for several numbers of
steps.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOBS = Path(__file__).resolve().parent / "jobs"


def seconds_of(*words: object, folder: str) -> float:
    start = time.monotonic()
    run = subprocess.run(list(map(str, words)), cwd=folder, capture_output=True, text=True)
    if run.returncode:
        print(run.stdout + run.stderr)
    for line in run.stderr.splitlines():
        if line.startswith("torch-reduce"):
            print(line)
    return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["training", "history"])
    parser.add_argument("steps", type=int, nargs="+")
    parser.add_argument("--command", default=Path(sys.executable).with_name("torch-reduce"))
    parser.add_argument("--under", nargs="+", choices=["check", "guard"], default=["check"])
    options = parser.parse_args()
    for steps in options.steps:
        for name in ("compiled", *options.under):
            before = [] if name == "compiled" else [options.command, name, "--"]
            with tempfile.TemporaryDirectory() as folder:
                figures = Path(folder, "figures.txt")
                script = "long_training.py" if options.job == "training" else "growing_history.py"
                seconds = seconds_of(
                    *before, sys.executable, JOBS / script, steps, figures, folder=folder
                )
                own = figures.read_text().strip() if figures.exists() else f"{steps} steps"
                print(f"{name}: {own}; {seconds:.0f} s in all", flush=True)


if __name__ == "__main__":
    main()
