"""Runs each test of other projects' suites under `check`, and counts false alarms and refusals.

Each line of the list has a folder (relative to the list), a pytest node id, pytest's flags and
variables, apart by tabs. A test that fails without torch-reduce too is left out.
"""

import argparse
import collections
import csv
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def verdict_on(row: list[str], options: argparse.Namespace) -> str:
    folder, test, flags, variables = row
    own = dict(word.split("=", 1) for word in shlex.split(variables))
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *flags.split(), test]

    def run(*words: object) -> subprocess.CompletedProcess[str]:
        where = {"cwd": options.list.parent / folder, "env": os.environ | own}
        return subprocess.run(list(map(str, words)), capture_output=True, text=True, **where)

    check = run(options.command, "check", "--", *pytest)
    said = (check.stdout or check.stderr).strip().splitlines()[0 if check.stdout else -1]
    verdict = {0: "cleared", 1: "alarm"}.get(check.returncode, "refused")
    if "calls no compiled code" in said:
        verdict = "compiles nothing"
    elif check.returncode and run(*pytest).returncode:
        verdict = "fails by itself"
    print(f"{verdict}: {folder} {test}: {said[:300]}", flush=True)
    return verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", type=Path)
    parser.add_argument("--parallel", type=int, default=1)
    parser.add_argument("--command", default=Path(sys.executable).with_name("torch-reduce"))
    options = parser.parse_args()
    with options.list.open() as file, ThreadPoolExecutor(options.parallel) as pool:
        rows = csv.reader(file, delimiter="\t")
        print(dict(collections.Counter(pool.map(lambda row: verdict_on(row, options), rows))))


if __name__ == "__main__":
    main()
