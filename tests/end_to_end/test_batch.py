import contextlib
import json
import subprocess
import time
from pathlib import Path

import psutil
import pytest
import torch
from helpers import COMMAND, command, corpus_case, result_of, save

from torch_reduce.ray_batch import cpus_and_gpus

# An oracle with two faults.
TEST = "grep -q -e tanh -e erf repro.py"


def write_models():
    x = torch.randn(4, 6)
    save(lambda x: x.sin().tanh() + 1, x, folder="first")
    save(lambda x: (x * 2).tanh().sum(), x, folder="second")
    save(lambda x: x.cos().erf(), x, folder="third")
    Path("damaged.pt").write_bytes(b"PK\x03\x04")
    return ["first", "second", "third", "damaged.pt", "--device", "cpu"]


def members(index):
    return sorted(len(group["sources"]) for group in index["groups"])


def test_faults_are_grouped_and_a_second_run_does_only_what_is_left(tmp_path):
    sources = [*write_models(), "--test", f"echo >> {tmp_path}/checks; {TEST}"]
    index = result_of("batch", *sources, "-o", "triage")
    assert members(index) == [1, 2]
    assert index["counts"]["error"] == 1
    assert "damaged.pt" in Path("triage/index.md").read_text()
    checks = Path("checks").read_text()
    assert result_of("batch", *sources, "-o", "triage") == index
    assert Path("checks").read_text() == checks


def test_an_ending_in_capitals_is_the_same_ending():
    write_models()
    Path("LIST.YAML").write_text("- first/model.pt\n- third/model.pt\n")
    assert members(result_of("batch", "LIST.YAML", "--test", TEST, "--no-explain")) == [1, 1]


@pytest.fixture
def cluster():
    import ray

    started = ray.init(
        address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1"
    )
    yield started.address_info["gcs_address"]
    ray.shutdown()


def kill_a_task(batch):
    """Waits for a Ray worker below this process to take a reduction, and kills it."""
    deadline = time.monotonic() + 300
    while batch.poll() is None and time.monotonic() < deadline:
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if "".join(process.cmdline()).startswith("ray::models/"):
                    return process.kill()
        time.sleep(0.1)
    pytest.fail("no task was seen")


def on_ray_with_a_killed_task(address, *arguments):
    words = [COMMAND, "batch", *arguments, "--ray", address, "-o", "on-ray", "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        try:
            kill_a_task(process)
            return json.loads(process.communicate(timeout=3600)[0])
        finally:
            process.kill()


def test_ray_retries_a_killed_task(cluster):
    index = on_ray_with_a_killed_task(cluster, *write_models(), "--test", f"sleep 0.2; {TEST}")
    assert members(index) == [1, 2]
    assert index["counts"]["error"] == 1


@pytest.mark.slow
def test_faults_are_grouped_across_hosts(cluster, cache):
    listed = []
    for fault in ("vector_tail", "two_errors"):
        for host in (None, "mlp"):
            folder = f"{fault}-{host}"
            corpus_case(fault, host, folder=folder)
            listed.append({"source": f"{folder}/model.pt", "setup": f"{folder}/setup.py"})
    for name, model in [("linear", torch.nn.Linear(6, 2)), ("norm", torch.nn.LayerNorm(6))]:
        listed.append({"source": str(save(model, torch.randn(4, 6), folder=name)[0])})
    Path("damaged.pt").write_bytes(b"PK\x03\x04")
    Path("list.yaml").write_text(json.dumps([*listed, "damaged.pt"]))
    arguments = ["list.yaml", "--no-explain", "--device", "cpu", "--cache", cache]
    here = json.loads(command("batch", *arguments, "--json", timeout=3600).stdout)
    for index in (here, on_ray_with_a_killed_task(cluster, *arguments)):
        assert members(index) == [2, 2]
        assert (index["counts"]["match"], index["counts"]["error"]) == (2, 1)


@pytest.mark.parametrize(
    ("options", "nodes", "wanted"),
    [
        ({"jobs": 8}, [{"CPU": 16}, {"CPU": 4, "GPU": 1}], (4, 1)),
        ({"jobs": 8, "device": "cpu"}, [{"CPU": 16}, {"CPU": 4, "GPU": 1}], (8, 0)),
        ({"device": "cuda"}, [{"CPU": 1}], (2, 1)),
        ({}, [{"CPU": 1}], (1, 0)),
    ],
)
def test_a_ray_task_asks_for_what_one_node_can_give(options, nodes, wanted):
    assert cpus_and_gpus(options, nodes) == wanted
