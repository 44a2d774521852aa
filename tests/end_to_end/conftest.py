import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import torch


def pytest_configure():
    """Test processes share out the cores, or each would speculate on the other's."""
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        count = int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
        if cores := sorted(os.sched_getaffinity(0))[int(worker.removeprefix("gw")) :: count]:
            os.sched_setaffinity(0, cores)
            torch.set_num_threads(len(cores))


def pytest_collection_modifyitems(items):
    if not torch.cuda.is_available():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="there is no CUDA GPU here"))


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """In the place of the user's own."""
    base = tmp_path_factory.getbasetemp()
    of_all_workers = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = Path(os.environ.get("TORCH_REDUCE_TEST_CACHE") or of_all_workers / "cache")
    os.environ["XDG_CACHE_HOME"] = str(folder)
    return folder


@pytest.fixture(scope="session")
def cache(cache_folder):
    """Compiled kernels and headers, shared since the first C++ compile takes half a minute."""
    folder = cache_folder
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
    # That cache does not know of a planted fault.
    os.environ["TORCHINDUCTOR_FX_GRAPH_CACHE"] = "0"
    os.environ["TORCHINDUCTOR_AUTOGRAD_CACHE"] = "0"
    return folder


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    built = list(Path(__file__).parents[2].glob("dist/*.whl"))
    assert len(built) == 1, "run `make wheel`"
    return shutil.copy(built[0], tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="session")
def wheel_environment(wheel, tmp_path_factory):
    """It sees the tests' PyTorch, but not the build folder."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder)
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "pytorch.pth").write_text(site.getsitepackages()[0])
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--no-index", wheel], check=True)
    return folder


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
