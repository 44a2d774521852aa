"""Runs a batch's models as Ray tasks. Files travel with a task, so nodes need no shared disk."""

from __future__ import annotations

import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

from .common.protocol import Channel
from .engine import engine
from .results import Error

CHANNEL = 3
DEFAULT_JOBS = 2
Files = dict[str, bytes]


def write_files(files: Files, folder: Path) -> None:
    # result.json comes last, since it marks the model as done.
    for name in sorted(files, key=lambda name: name == "result.json"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        partial = folder / f"{name}.partial"
        partial.write_bytes(files[name])
        partial.replace(folder / name)


def pack(options: dict[str, Any]) -> tuple[dict[str, str], Files]:
    """The options that name files, with relative names, and those files."""
    named, files = {}, {}
    for key in ("source", "inputs", "setup", "backend"):
        path, function = options.get(key, ""), ""
        if key == "backend":
            path, suffix, function = path.rpartition(".py")
            path += suffix
        if path:
            files[f"{key}/{Path(path).name}"] = Path(path).read_bytes()
            named[key] = f"{key}/{Path(path).name}{function}"
    return named, files


def reduce_model(options: dict[str, Any], named: dict[str, str], files: Files) -> tuple[str, Files]:
    """Runs on a node. Returns what was wrong with the model, and the run's folder."""
    with tempfile.TemporaryDirectory(prefix="torch-reduce-") as name:
        folder, output = Path(name), Path(name, "reduced")
        write_files(files, folder)
        local = {key: str(folder / file) for key, file in named.items()}
        try:
            engine().run("reduce", {**options, **local, "output": output})
        except Error as problem:
            message = str(problem)
            for key, file in local.items():
                message = message.replace(file, options[key])
            return message, {}
        written = [file for file in output.rglob("*") if file.is_file()]
        return "", {str(file.relative_to(output)): file.read_bytes() for file in written}


def cpus_and_gpus(options: dict[str, Any], nodes: list[dict[str, float]]) -> tuple[int, int]:
    """With a CUDA device named, a task waits for a GPU, which an autoscaler then starts."""
    with_gpu = [node for node in nodes if node.get("GPU")]
    gpus = int(options.get("device", "cuda" if with_gpu else "cpu").startswith("cuda"))
    jobs = options.get("jobs", DEFAULT_JOBS)
    # A task that asks for more than any suitable node has would wait for ever.
    most = max((node.get("CPU", 0) for node in (with_gpu if gpus else nodes)), default=0)
    return min(jobs, int(most)) or jobs, gpus


def main(address: str) -> None:
    try:
        import ray
    except ImportError:
        sys.exit("it is not installed: pip install ray")

    channel = Channel(socket.socket(fileno=CHANNEL))
    requests = channel.requests()
    models = next(requests)
    ray.init(address=address, log_to_driver=False)
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    # A process whose GPU has faulted is of no more use, and Ray would hand it the next model.
    tasks = ray.remote(reduce_model), ray.remote(max_calls=1)(reduce_model)
    running = {}
    for model in models:
        options = model["options"]
        options["jobs"], gpus = cpus_and_gpus(options, nodes)
        resources = tasks[gpus].options(name=model["name"], num_cpus=options["jobs"], num_gpus=gpus)
        running[resources.remote(options, *pack(options))] = model
    while running:
        (ended,), _ = ray.wait(list(running))
        model = running.pop(ended)
        try:
            error, files = ray.get(ended)
            write_files(files, Path(model["output"]))
        except ray.exceptions.RayError as problem:
            error = f"its Ray task failed: {str(problem).strip().splitlines()[-1]}"
        channel.answer({"name": model["name"], "error": error})
        next(requests, None)


if __name__ == "__main__":
    main(sys.argv[1])
