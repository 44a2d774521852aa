"""The real ONNX exporter and ONNX Runtime as the compiler."""

from pathlib import Path

import models
import onnx
import pytest
import torch
from helpers import around_tanh, corpus_options, refusal, run_python, save

import torch_reduce
from torch_reduce.backends import onnxruntime as backend

slow = pytest.mark.slow
ONNX = {"backend": "onnxruntime", "device": "cpu"}


def test_a_sound_export_raises_no_alarm():
    options = {"compile_options": {"opset": 21, "level": "basic"}, **ONNX}
    assert torch_reduce.check(around_tanh, [torch.randn(4, 6)], **options).verdict != "mismatch"


def test_a_complex_output_raises_no_alarm():
    result = torch_reduce.check(lambda x: (x.neg(), torch.fft.rfft(x)), [torch.randn(2, 8)], **ONNX)
    assert result.verdict in ("match", "noise")


def test_the_reference_evaluator_takes_what_numpy_lacks():
    def f(half, z):
        return half.t() + half.t(), z + z, (half > 0).any(), half[0, 1]

    inputs = [torch.arange(6).view(2, 3).bfloat16(), torch.randn(3, dtype=torch.complex64)]
    torch.testing.assert_close(backend.run_reference(f, inputs, [])(*inputs), f(*inputs))


def test_every_session_has_the_chosen_provider_without_tf32_or_fallback(monkeypatch):
    real, sessions = backend.ort.InferenceSession, []

    def on_the_cpu(file, settings, providers, **options):
        assert providers == [("CUDAExecutionProvider", {"use_tf32": "0"})]
        sessions.append(real(file, settings, ["CPUExecutionProvider"], **options))
        sessions[-1].get_providers = lambda: ["CUDAExecutionProvider"]
        return sessions[-1]

    monkeypatch.setattr(backend.ort, "InferenceSession", on_the_cpu)
    monkeypatch.setattr(backend, "is_switched_off", lambda _, name: asked.append(name))
    inputs, asked = [torch.randn(2, 64), torch.randn(64, 64)], []
    run = backend.run_optimizers(
        lambda x, w: x.where(~(x > 1), -x) @ w, inputs, [1], provider="CUDA"
    )
    assert run(*inputs).shape == (2, 64)
    assert not any(session._enable_fallback for session in sessions)
    assert "NotWhereFusion" in asked


def test_a_faulty_optimizer_is_named_and_switched_off():
    inputs = [torch.arange(4.0).view(2, 2), torch.ones(2)]
    result = torch_reduce.reduce(lambda x, v: (x.transpose(0, 1) @ v).neg(), inputs, **ONNX)
    assert result.json["first_failing_stage"] == "onnxruntime_optimizers"
    assert result.json["application"] == "MatmulTransposeFusion"
    assert 'disabled_optimizers=["MatmulTransposeFusion"]' in result.ways_out[0].lines
    assert result.json["verified"]
    nodes = onnx.load("reduced/model.onnx").graph.node
    assert [node.op_type for node in nodes] == ["Transpose", "MatMul"]
    assert "microsoft/onnxruntime/issues" in Path("reduced/report.md").read_text()


@slow
@pytest.mark.parametrize(
    ("case", "stage", "project"),
    [
        ("onnx_max_drops_nan", "onnxruntime_kernels", "microsoft/onnxruntime"),
        ("onnx_scatter_mean_keeps_last", "onnx_exporter", "pytorch/pytorch"),
    ],
)
def test_the_project_at_fault(case, stage, project):
    result = torch_reduce.reduce(**corpus_options(case, "mlp"), workaround=False)
    assert (result.after.ops, result.json["first_failing_stage"]) == (1, stage)
    assert f"{project}/issues" in Path("reduced/report.md").read_text()
    assert "AssertionError" in run_python(result.reproducer).stderr


def test_an_op_that_cannot_be_exported_is_a_finding():
    result = torch_reduce.check(lambda x: torch.special.zeta(x.exp(), 2), [torch.ones(2)], **ONNX)
    assert result.kind == "exception"
    assert "zeta" in result.message


@pytest.mark.parametrize(
    ("option", "said"),
    [("level=fastest", "extended"), ("levl=all", "level"), ("provider=Nothing", "Nothing")],
)
def test_a_bad_option_is_no_fault(option, said):
    model = save(torch.tanh, torch.ones(1))
    assert said in refusal("check", *model, "--backend", "onnxruntime", "--compile-option", option)


@slow
def test_a_script_that_exports():
    Path("export.py").write_text(
        "import torch\n"
        "model = torch.nn.Sequential(torch.nn.AvgPool2d(2, divisor_override=3)).eval()\n"
        "torch.onnx.export(model, (torch.ones(1, 1, 4, 4),), 'm.onnx', dynamo=True)\n"
    )
    result = torch_reduce.check("export.py", **ONNX)
    assert (result.kind, result.json["location"]["line"]) == ("value", 3)


@slow
@pytest.mark.parametrize("make", [models.resnet50, models.bert])
def test_trained_models_raise_no_alarm(make):
    model, x = make(pretrained=True)
    assert torch_reduce.check(model, [x], **ONNX).verdict in ("match", "noise")
