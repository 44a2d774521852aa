"""What it costs to reduce whole programs as source, and what shrinkray makes of the same ones.

    source_speed.py [--device cpu] [--shrinkray PATH] [--cap 90] [NAME...] [-- FLAGS]

shrinkray gets an equivalent test: the candidate must pass with compilation off, and then show the
same kind of fault under the watch. Its runs are forks of a warm process, as ours are.
"""

import argparse
import contextlib
import csv
import json
import os
import shlex
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAMS = Path(__file__).parent / "corpus/programs"
TOOL = Path(sys.executable).with_name("torch-reduce")
CLIENT = """#!{python} -IS
import socket, sys
with socket.socket(socket.AF_UNIX) as server, open(sys.argv[1], "rb") as candidate:
    server.connect({address!r})
    server.sendall(candidate.read())
    server.shutdown(socket.SHUT_WR)
    sys.exit(server.recv(1) != b"y")
"""


def lines_of(text: str) -> int:
    return sum(bool(line.strip()) for line in text.splitlines())


def ours(script: Path, flags: list[str]) -> dict | None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(script, folder)
        words = [TOOL, script.name, "--no-explain", "--json", *flags]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    return json.loads(done.stdout) if done.returncode == 0 else None


def shrinkrays(script: Path, shrinkray: str, cap: float) -> str:
    import torch

    from torch_reduce.source.oracle import Oracle
    from torch_reduce.source.running.job import Setting
    from torch_reduce.source.running.runner import Runner

    torch.compile(torch.sin, backend="aot_eager")(torch.ones(2))
    torch._dynamo.reset()
    with tempfile.TemporaryDirectory() as name, socket.socket(socket.AF_UNIX) as server:
        folder = Path(name)
        (folder / "user").mkdir()
        setting = Setting(f"{name}/user", f"{name}/user", name, "", 0, None, None, 60, 10, 4 << 30)
        oracle = Oracle(Runner(setting, folder))

        def fault_of(text: bytes) -> tuple[object, bool]:
            """And whether it took a compile."""
            try:
                answer = oracle.check(text.decode(), checks_itself=False)
            except (SyntaxError, ValueError):
                return None, False
            fault = answer.fault
            identity = fault and (fault.kind, fault.aspect, fault.raised and fault.raised["type"])
            return identity, answer.plain_seconds is not None

        best = script.read_bytes()
        wanted, _ = fault_of(best)
        (folder / "case").write_bytes(best)
        (folder / "test").write_text(CLIENT.format(python=sys.executable, address=f"{name}/socket"))
        (folder / "test").chmod(0o755)
        server.bind(f"{name}/socket")
        server.listen()
        server.settimeout(1)
        # Given a file that ends in .py, it downloads a grammar. Its Python passes go by content.
        words = [shrinkray, "--ui=basic", "--parallelism=1", "--timeout=60", "./test", "case"]
        peer = subprocess.Popen(
            words, cwd=folder, stdout=subprocess.DEVNULL, start_new_session=True
        )
        start, runs, compiles = time.monotonic(), 0, 0
        while peer.poll() is None and time.monotonic() - start < cap:
            try:
                connection, _ = server.accept()
            except TimeoutError:
                continue
            with connection:
                text = connection.makefile("rb").read()
                fault, was_compiled = fault_of(text)
                runs, compiles = runs + 1, compiles + was_compiled
                with contextlib.suppress(BrokenPipeError):  # It has given up on that test.
                    connection.sendall(b"y" if fault == wanted else b"n")
        ending = "stopped" if peer.poll() is None else f"ended with status {peer.returncode}"
        if peer.poll() is None:
            os.killpg(peer.pid, signal.SIGKILL)
        lines = lines_of((folder / "case").read_text(errors="replace"))
        seconds = time.monotonic() - start
        return f"{lines} lines, {compiles} compiled of {runs} checks, {seconds:.0f} s, {ending}"


def main() -> None:
    words, _, flags = shlex.join(sys.argv[1:]).partition("-- ")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--folder", type=Path, default=PROGRAMS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--shrinkray", help="its command; it needs an environment of its own")
    parser.add_argument("--cap", type=float, default=90, help="shrinkray's seconds for each")
    options = parser.parse_args(shlex.split(words))
    with (options.folder / "index.tsv").open() as index:
        rows = [
            row for row in csv.DictReader(index, delimiter="\t") if row["device"] == options.device
        ]
    results = []
    for name in options.names or [r["name"] for r in rows if not r["name"].startswith("healthy_")]:
        script = options.folder / f"{name}.py"
        result = ours(script, shlex.split(flags))
        text = "not reduced"
        if result:
            results += [result] * (result["form"] == "source")
            figures = f"{result['after']['lines']} lines, {result['checks']} compiled checks"
            text = f"{result['form']}, {figures}, {result['seconds']:.0f} s"
        print(f"{name} ({lines_of(script.read_text())} lines): {text}", flush=True)
        if options.shrinkray:
            print(f"  shrinkray: {shrinkrays(script, options.shrinkray, options.cap)}", flush=True)
    if results:
        lines = statistics.median(result["after"]["lines"] for result in results)
        checks, seconds = (
            statistics.median(r[key] for r in results) for key in ("checks", "seconds")
        )
        print(f"medians of {len(results)}: {lines:g} lines, {checks:g} checks, {seconds:.0f} s")


if __name__ == "__main__":
    main()
