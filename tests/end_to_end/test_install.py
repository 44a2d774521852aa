"""The wheel of `make wheel`, and a git URL, outside the checkout."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import torch
from helpers import FAULTS, HAS_TANH, ROOT, around_tanh, save

UV = Path(sys.executable).with_name("uv")
WRONG_TANH = ["--setup", FAULTS / "wrong_tanh.py", "--device", "cpu", "--no-explain"]
SCRIPT = "import torch\nprint(torch.compile(lambda x: (x.sin().tanh() + 1).cos())(torch.ones(9)))\n"


def output_of(*words, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    run = subprocess.run(list(map(str, words)), capture_output=True, text=True, env=environment)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def assert_the_command_and_the_package_work(environment):
    model = save(around_tanh, torch.randn(4, 6))
    assert "1 op, 1 input element" in output_of(environment / "bin/torch-reduce", *model, *HAS_TANH)
    check = "r.check(torch.sin, [torch.ones(2)], backend='eager').verdict"
    script = f"import torch, torch_reduce as r; print(r.__file__, {check})"
    place, verdict = output_of(environment / "bin/python", "-c", script).split()
    assert Path(place).is_relative_to(environment)
    assert verdict == "match"


def test_installed_with_pip(wheel_environment):
    assert not list(wheel_environment.glob("lib/*/site-packages/torch"))
    assert_the_command_and_the_package_work(wheel_environment)


@pytest.fixture
def tool(wheel, tmp_path):
    folders = {"UV_TOOL_DIR": tmp_path / "tools", "UV_TOOL_BIN_DIR": tmp_path / "bin"}
    output_of(UV, "tool", "install", "--python", sys.executable, wheel, **folders)
    return tmp_path / "bin/torch-reduce"


def test_a_tool_tests_the_active_environment(tool):
    model = save(around_tanh, torch.randn(4, 6))
    said = output_of(tool, "check", *model, "--backend", "eager", "--json", VIRTUAL_ENV=sys.prefix)
    assert f'"pytorch": "{torch.__version__}"' in said


def test_a_tool_without_any_pytorch_says_what_to_do(tool):
    nothing = {"VIRTUAL_ENV": "", "CONDA_PREFIX": "", "PATH": Path(shutil.which("sh")).parent}
    assert "missing: activate the environment" in output_of(tool, "doctor", **nothing)


@pytest.mark.slow
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_one_installation_serves_two_releases_in_turn(installer, wheel, tmp_path):
    folder = tmp_path / "environment"
    venv.create(folder, with_pip=True)
    with_uv = [UV, "pip", "install", "--python", folder / "bin/python"]
    output_of(*(with_uv if installer == "uv" else [folder / "bin/pip", "install"]), wheel)
    model = save(around_tanh, torch.randn(4, 6))
    Path("script.py").write_text(SCRIPT)
    for release in ("2.8.0", torch.__version__.partition("+")[0]):
        output_of(*with_uv, f"torch=={release}")
        for source in (model, ["script.py"]):
            said = output_of(folder / "bin/torch-reduce", *source, *WRONG_TANH, "--json")
            assert f'"pytorch": "{release}' in said
            assert '"verified": true' in said
            assert "tanh" in Path("reduced/repro.py").read_text()
            assert ".sin" not in Path("reduced/repro.py").read_text()


@pytest.mark.slow
def test_installed_from_a_git_url(tmp_path):
    folder = tmp_path / "environment"
    venv.create(folder, with_pip=True)
    output_of(folder / "bin/pip", "install", f"git+{ROOT.as_uri()}")
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "pytorch.pth").write_text(site.getsitepackages()[0])
    assert_the_command_and_the_package_work(folder)
