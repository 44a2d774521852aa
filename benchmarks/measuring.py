"""The cost of a command together with every process that it starts."""

import contextlib
import csv
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

SAMPLE_SECONDS = 0.5
READY = re.compile(r"is ready: .*?(\d+) s$", re.MULTILINE)


@dataclass
class Cost:
    output: str
    log: str
    problem: str
    wall: float
    cpu: float
    megabytes: int
    own_cpu: float  # Of the reducer alone.
    own_megabytes: int
    gpu_megabytes: int


def gpu_megabytes_of(family: list[psutil.Process]) -> int:
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    rows = csv.reader(subprocess.check_output(query, text=True).splitlines())
    ours = {process.pid for process in family}
    return sum(int(used) for pid, used in rows if int(pid) in ours)


def measure(
    command: list[str],
    folder: Path,
    cap: float,
    lasting: Path | None = None,
    *,
    on_gpu: bool = False,
    sample_seconds: float = SAMPLE_SECONDS,
) -> Cost:
    """Each command gets empty caches, unless they are to be in a `lasting` folder."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as fresh,
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
    ):
        cache = str(lasting or fresh)
        caches = {"TMPDIR": cache, "TORCHINDUCTOR_CACHE_DIR": f"{cache}/inductor"}
        caches |= {"TRITON_CACHE_DIR": f"{cache}/triton", "XDG_CACHE_HOME": cache}
        start = time.monotonic()
        root = psutil.Popen(
            command, cwd=folder, env={**os.environ, **caches}, stdout=output, stderr=errors
        )
        cpu = peak = own_peak = gpu_peak = 0
        own_cpu: dict[int, float] = {}
        problem = ""
        while root.poll() is None:
            family = [root, *root.children(recursive=True)]
            used = memory = own_memory = 0
            for process in family:
                with contextlib.suppress(psutil.Error):
                    times, size = process.cpu_times(), process.memory_full_info()
                    used += sum(times[:4])
                    memory += size.pss
                    if process.name().startswith("torch-reduce"):
                        own_cpu[process.pid] = times.user + times.system
                        own_memory += size.pss
            cpu, peak, own_peak = max(cpu, used), max(peak, memory), max(own_peak, own_memory)
            gpu_peak = max(gpu_peak, gpu_megabytes_of(family) if on_gpu else 0)
            if time.monotonic() - start > cap:
                problem = f"stopped after {cap:g} s"
                for process in family:
                    with contextlib.suppress(psutil.Error):
                        process.kill()
            with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                root.wait(sample_seconds)
        wall = time.monotonic() - start
        errors.seek(0)
        log = errors.read()
        if root.returncode != 0 and not problem:
            problem = "fails: " + log.strip().splitlines()[-1][:120]
        output.seek(0)
        own = sum(own_cpu.values())
        return Cost(
            output.read(), log, problem, wall, cpu, peak >> 20, own, own_peak >> 20, gpu_peak
        )
