"""The torch-reduce command: it tells the program which interpreter it was installed with."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "torch-reduce"
    environment = {**os.environ, "TORCH_REDUCE_PYTHON": sys.executable}
    os.execve(program, ["torch-reduce", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
