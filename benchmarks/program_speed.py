"""Times the whole answer for each faulty program of the corpus: alone, cold, with default options.

The floor is the program's own run until its fault shows, with which every reduction begins.
"""

import argparse
import csv
import json
import re
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import READY, measure

PROGRAMS = Path(__file__).parent / "corpus/programs"
COLUMNS = ["program", "floor s", "s for repro.py", "whole s", "result", "workaround", "note"]
AFTER_OWN_RUN = re.compile(r"\] (?:rerunning the program|starting): .*?(\d+) s$", re.MULTILINE)


def faulty_programs(device: str) -> list[str]:
    with (PROGRAMS / "index.tsv").open() as index:
        rows = csv.DictReader(index, delimiter="\t")
        names = [row["name"] for row in rows if row["device"] == device]
    return [name for name in names if not name.startswith("healthy_")]


def run(name: str, options: argparse.Namespace) -> float:
    """Prints its row, and returns its seconds."""
    folder = options.work / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    shutil.copy(PROGRAMS / f"{name}.py", folder / "program.py")
    command = [str(options.command), "program.py", "--json", "-o", "out"]
    cost = measure(command, folder, options.cap, sample_seconds=options.cap)
    (folder / "log").write_text(cost.log)
    result = {} if cost.problem else json.loads(cost.output)
    units = {"graph": ("ops", "elements", "lines"), "source": ("lines",), "": ()}
    sizes = ", ".join(f"{result['after'][unit]} {unit}" for unit in units[result.get("form", "")])
    way_out = next(iter(result.get("ways_out", [])), {})
    times = [next(iter(pattern.findall(cost.log)), "") for pattern in (AFTER_OWN_RUN, READY)]
    note = cost.problem or ("" if result["verified"] else "not verified")
    cells = [name, *times, f"{cost.wall:.0f}", sizes, way_out.get("proven_on") or "", note]
    print("| " + " | ".join(cells) + " |", flush=True)
    return cost.wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--cap", type=float, default=600, help="seconds for one run")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "programs"))
    parser.add_argument("--command", default=Path(sys.executable).with_name("torch-reduce"))
    options = parser.parse_args()
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|")
    seconds = [run(name, options) for name in options.names or faulty_programs(options.device)]
    print(f"median {statistics.median(seconds):.0f} s, most {max(seconds):.0f} s")


if __name__ == "__main__":
    main()
