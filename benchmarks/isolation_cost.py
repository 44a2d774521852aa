"""What isolation adds to a source check, and what it stores of a large file that is only read.

isolation_cost.py [--device cpu] [--rounds 40]

Two warm workers, one of them isolated, take turns at the same candidates.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

CANDIDATE = """import torch
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU()).to({device!r})
fast = torch.compile(lambda x: model(x) * {factor}, backend={backend!r})
fast(torch.ones(2, 8, device={device!r}))
"""
READS = """import pathlib, torch
with open("data.bin", "rb") as file:
    while file.read(1 << 24):
        pass
stored = pathlib.Path({worker!r}).rglob("*")
assert sum(file.stat().st_size for file in stored) < 1 << 20
torch.compile(torch.sin, backend="eager")(torch.ones(2))
"""
LARGE_FILE = 10 * 10**9


def serve(connection, folder: Path, is_isolated: bool) -> None:
    from torch_reduce.common.isolation import isolate
    from torch_reduce.source.oracle import Oracle
    from torch_reduce.source.running.job import Setting
    from torch_reduce.source.running.runner import Runner

    worker = folder / f"worker-{is_isolated}"
    worker.mkdir()
    # As workers/isolation.cpp has it.
    policy = {"writable": ["inductor", "triton", "torchinductor_*"], "has_network": False}
    if is_isolated:
        isolate(worker, {**policy, "writable": [*policy["writable"], str(worker)]})
    places = str(folder / "user"), str(folder / "cache"), str(worker)
    setting = Setting(*places, "", 0, None, None, 600, 600, 16 << 30)
    setting.isolation = policy if is_isolated else None
    oracle = Oracle(Runner(setting, worker))
    for text in iter(connection.recv, None):
        start = time.perf_counter()
        answer = oracle.check(text.replace("WORKER", str(worker)), checks_itself=False)
        assert answer.verdict == "match", answer
        connection.send(time.perf_counter() - start)


def measure(folder: Path, device: str, rounds: int) -> None:
    from torch_reduce.internals import warming

    warming.warm_server(device)
    sides = {}
    for is_isolated in (False, True):
        sides[is_isolated], theirs = multiprocessing.Pipe()
        multiprocessing.get_context("fork").Process(
            target=serve, args=(theirs, folder, is_isolated)
        ).start()

    def seconds(text: str, is_isolated: bool) -> float:
        sides[is_isolated].send(text)
        return sides[is_isolated].recv()

    for backend in ("eager", "aot_eager", "inductor"):
        times = {False: [], True: []}
        for turn in range(2 * (rounds + 2)):
            # Another factor makes another kernel, as a real edit does.
            text = CANDIDATE.format(device=device, backend=backend, factor=turn + 2)
            times[turn % 2 == 1].append(seconds(text, turn % 2 == 1))
        bare, isolated = (statistics.median(times[side][2:]) for side in (False, True))
        print(f"{backend}: {bare:.3f} s, isolated {isolated:.3f} s: {isolated / bare - 1:+.1%}")
    with (folder / "user/data.bin").open("wb") as file:
        file.truncate(LARGE_FILE)
    seconds(READS.format(worker="WORKER"), False)  # Fills the page cache for both.
    bare, isolated = (seconds(READS.format(worker="WORKER"), side) for side in (False, True))
    print(f"reading 10 GB twice: {bare:.1f} s, isolated {isolated:.1f} s, with under 1 MB stored")
    for connection in sides.values():
        connection.send(None)
    for worker in multiprocessing.active_children():
        worker.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=40)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        for part in ("user", "cache"):
            Path(name, part).mkdir()
        os.environ.update(
            TMPDIR=f"{name}/cache",
            TORCHINDUCTOR_CACHE_DIR=f"{name}/cache/inductor",
            TRITON_CACHE_DIR=f"{name}/cache/triton",
            TORCHINDUCTOR_COMPILE_THREADS="1",
            OMP_WAIT_POLICY="PASSIVE",
            PYTORCH_NVML_BASED_CUDA_CHECK="1",
        )
        tempfile.tempdir = None
        measure(Path(name), options.device, options.rounds)


if __name__ == "__main__":
    main()
