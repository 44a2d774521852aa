"""The torch-reduce command: it tells the program which interpreter's PyTorch to test."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

HAS_PYTORCH = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"


def interpreter_under_test() -> str:
    """As a tool of pipx or uv, this package has an environment of its own, without PyTorch."""
    if importlib.util.find_spec("torch"):
        return sys.executable
    active = [os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    names = [*(f"{folder}/bin/python" for folder in active if folder), "python", "python3"]
    found = list(filter(None, map(shutil.which, [*names, ".venv/bin/python"])))
    for python in found:
        if subprocess.run([python, "-c", HAS_PYTORCH], capture_output=True).returncode == 0:
            return str(Path(python).absolute())
    return (*found, sys.executable)[0]


def main() -> None:
    program = Path(__file__).parent / "bin" / "torch-reduce"
    pythons = {
        "TORCH_REDUCE_PYTHON": interpreter_under_test(),
        "TORCH_REDUCE_OWN_PYTHON": sys.executable,
    }
    os.execve(program, ["torch-reduce", *sys.argv[1:]], {**os.environ, **pythons})


if __name__ == "__main__":
    main()
