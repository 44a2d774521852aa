"""Each gets one message that names the cause, and exit status 2."""

import os
from pathlib import Path

import pytest
import torch
from helpers import HAS_TANH, around_tanh, command, refusal, result_of, save

import torch_reduce


@pytest.fixture
def model():
    return save(torch.nn.Linear(3, 2), torch.randn(4, 3))


def test_a_missing_file():
    assert "nothing.pt" in refusal("nothing.pt")


@pytest.mark.parametrize("name", ["model.pt", "inputs.pt"])
def test_a_truncated_file(model, name):
    Path(name).write_bytes(Path(name).read_bytes()[:200])
    assert name in refusal(*model, *HAS_TANH)


@pytest.mark.parametrize(
    ("saved", "named"),
    [(torch.nn.Linear(3, 2).state_dict(), "state dict"), (torch.nn.Linear(3, 2), "pickled")],
)
def test_what_is_no_torchscript_is_named(saved, named):
    torch.save(saved, "model.pt")
    said = command("model.pt", "--input", "f32[3]", *HAS_TANH, status=2).stderr
    assert named in said
    assert ("torch.jit.trace" if hasattr(torch.jit, "trace") else "torch.export.save") in said


def test_inputs_that_do_not_fit(model):
    assert "cannot be multiplied" in refusal(model[0], "--input", "f32[4,5]", *HAS_TANH)


class Payload:
    def __reduce__(self):
        return os.mkdir, (str(Path("ran").absolute()),)


def test_pickled_code_in_the_inputs_does_not_run(model):
    torch.save(Payload(), "inputs.pt")
    assert "inputs.pt" in refusal(*model, *HAS_TANH)
    assert not Path("ran").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU here")
def test_a_missing_gpu(model):
    assert "no CUDA GPU" in refusal(*model, "--device", "cuda")


def test_a_missing_compiler(model):
    environment = {**os.environ, "CXX": "/no/such/compiler"}
    said = command(*model, "--device", "cpu", status=2, env=environment).stderr
    assert "C++ compiler" in said


def test_a_model_without_ops():
    assert "no op" in refusal(*save(lambda x: x, torch.ones(2)), *HAS_TANH)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: torch.eye(2).to_sparse(), "sparse"),
        (lambda: torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8), "quantized"),
        (lambda: torch.nested.nested_tensor([torch.ones(2)], layout=torch.jagged), "nested"),
    ],
)
def test_other_kinds_of_tensor_are_refused_by_name(make, named):
    with pytest.raises(torch_reduce.Error, match=named):
        torch_reduce.check(lambda x: x.clone(), [make()], backend="eager")


def test_an_unknown_key_names_its_line_and_the_nearest(model):
    Path("config.yaml").write_text("seed: 1\nbakend: eager\n")
    said = refusal(*model, "--config", "config.yaml")
    assert "config.yaml:2:" in said
    assert "'backend'" in said


def test_an_invisible_character_is_shown(model):
    Path("config.yaml").write_text("seed: 1\ndevice:\u00a0cpu\ngrad: true\n", encoding="utf-8")
    assert "\\u00a0" in refusal(*model, "--config", "config.yaml")


def test_a_config_from_windows():
    save(around_tanh, torch.randn(4, 6), folder="ein Modell ü")
    text = "source: model.pt\r\ninputs: inputs.pt\r\ntest: grep -q tanh repro.py\r\n"
    Path("ein Modell ü/config.yaml").write_bytes(text.encode("utf-8-sig"))
    assert result_of("--config", "ein Modell ü/config.yaml")["after"]["ops"] == 1


def test_a_folder_of_the_user_is_not_overwritten():
    Path("mine").mkdir()
    Path("mine/repro.py").write_text("precious")
    assert "mine" in refusal(*save(around_tanh, torch.randn(4, 6)), *HAS_TANH, "-o", "mine")
    assert [file.read_text() for file in Path("mine").iterdir()] == ["precious"]
