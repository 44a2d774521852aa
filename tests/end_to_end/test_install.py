"""pip install, outside the checkout."""

import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import torch
from helpers import HAS_TANH, ROOT, around_tanh, save

pytestmark = pytest.mark.slow


def output_of(*words):
    run = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    return run.stdout + run.stderr


@pytest.fixture(scope="module", params=["with PyTorch", "empty"])
def environment(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, with_pip=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    if request.param == "with PyTorch":
        (packages / "pytorch.pth").write_text(site.getsitepackages()[0])
    subprocess.run([folder / "bin/pip", "install", "-q", f"git+{ROOT.as_uri()}"], check=True)
    assert (packages / "torch").exists() == (request.param == "empty")
    return folder


def test_the_command_and_the_package_work(environment):
    model = save(around_tanh, torch.randn(4, 6))
    assert "1 op, 1 element" in output_of(environment / "bin/torch-reduce", *model, *HAS_TANH)
    check = "import torch, torch_reduce as r; print(r.check(torch.sin, [torch.ones(2)]).verdict)"
    assert "match" in output_of(environment / "bin/python", "-c", check).splitlines()


def test_another_pytorch_asks_for_a_reinstall(tmp_path):
    older = os.environ.get("PYTHON_WITH_PYTORCH_2_4")
    if not older:
        pytest.skip("PYTHON_WITH_PYTORCH_2_4 names no interpreter")
    subprocess.run(["cmake", "--install", ROOT / "build", "--prefix", tmp_path], check=True)
    place = subprocess.check_output([older, "-c", "import torch; print(torch.__path__[0])"])
    Path("torch").symlink_to(os.fsdecode(place.strip()))
    model = save(around_tanh, torch.randn(4, 6))
    assert "reinstall" in output_of(sys.executable, "-m", "torch_reduce", *model).lower()
