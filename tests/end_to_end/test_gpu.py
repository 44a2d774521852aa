from pathlib import Path

import pytest
import torch
from helpers import FAULTS, corpus_case, result_of, save

pytestmark = pytest.mark.gpu


def reduced(name, host, *flags):
    result = result_of(*corpus_case(name, host, "cuda"), *flags)
    assert result["verified"]
    return result


@pytest.mark.parametrize(
    ("name", "host", "kind", "ops"),
    [
        ("vector_tail", "transformer", "value", 1),
        ("cuda_trunc_divide_off_by_one", "mlp", "value", 1),
        ("cuda_inplace_transpose_race", None, "nondeterministic", 3),
        ("aliased_inputs_view_wrong_offset", None, "value", 2),
        ("conv_backward", None, "gradient", 1),
        ("script_round_half_away", None, "value", 2),
    ],
)
def test_a_fault_is_reduced(name, host, kind, ops):
    result = reduced(name, host, "--no-explain")
    assert result["symptom"]["kind"] == kind
    assert result["after"]["ops"] <= ops


@pytest.mark.parametrize(
    "name", ["noise_half_intermediate_rounding", "noise_sign_of_rounding_error"]
)
def test_rounding_is_noise(name):
    assert result_of("check", *corpus_case(name, "mlp", "cuda"))["verdict"] == "noise"


def test_a_fault_of_fused_reductions_is_found_behind_noise():
    case = corpus_case("cuda_mixed_reduction_counts_padding", "mlp", "cuda")
    assert result_of("check", *case, status=1)["symptom"]["kind"] == "value"


def test_a_lost_write_needs_cuda_and_an_odd_size():
    said = {}
    for condition in reduced("cuda_misaligned_write", None)["conditions"]:
        said[condition["factor"]] = said.get(condition["factor"], "") + condition["text"]
    assert "not a multiple of 4" in said["size"]
    assert "cuda" in said["device"].lower()


def test_device_against_device_ends_in_one_backward_call():
    reduced("cuda_eager_conv_backward", None, "--no-explain")
    assert Path("reduced/repro_backward.py").read_text().count("aten.convolution_backward") == 1


def test_the_sanitizer_finds_a_read_out_of_bounds():
    model = save(lambda x: x.sin().tanh(), torch.randn(100, device="cuda"))
    setup = FAULTS / "reads_out_of_bounds.py"
    result = result_of(*model, "--setup", setup, "--sanitize", "memcheck", "--no-explain")
    assert "Invalid __global__ read" in Path("reduced/report.md").read_text(), result["notes"]


def test_the_cpu_can_be_tested_beside_a_gpu():
    model = save(lambda x: x.sin().tanh(), torch.randn(100))
    options = ["--device", "cpu", "--setup", FAULTS / "wrong_tanh.py"]
    assert result_of("check", *model, *options, status=1)["symptom"]["kind"] == "value"


@pytest.mark.parametrize(("device", "reference"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_factory_calls_follow_both_devices(device, reference):
    script = torch.jit.CompilationUnit("def f(x):\n  return x + torch.arange(3)\n")
    script.f.save("model.pt")
    devices = ["--device", device, "--reference-device", reference, "--backend", "none"]
    assert result_of("check", "model.pt", "--input", "f32[3]", *devices)["verdict"] == "match"


@pytest.mark.parametrize("wrong", ["none", "value", "gradient"])
def test_each_replay_of_the_programs_own_cuda_graph_is_compared(wrong):
    program = Path(__file__).parent / "programs/own_cuda_graph.py"
    result = result_of("check", program, "--", wrong, status=int(wrong != "none"))
    assert (result["symptom"] or {"kind": "none"})["kind"] == wrong


def test_dropout_in_a_checkpoint_is_no_fault():
    Path("script.py").write_text(
        "import torch\nfrom torch.utils.checkpoint import checkpoint\n"
        "layers = torch.nn.Linear(64, 64), torch.nn.Dropout(), torch.nn.Tanh()\n"
        "net = torch.nn.Sequential(*layers).cuda()\n"
        "fast = torch.compile(lambda x: net(checkpoint(net, x, use_reentrant=False)))\n"
        "for _ in range(3):\n"
        "    fast(torch.randn(32, 64, device='cuda')).square().mean().backward()\n"
    )
    assert result_of("check", "script.py")["verdict"] == "noise"


@pytest.mark.parametrize(
    ("planted", "layer", "decision"),
    [
        ("ptxas", "ptxas", "-O0"),
        ("llvm", "llvm", "optimiser"),
        ("triton", "triton", "interpreter"),
        ("config", "codegen", "num_warps: 8"),
    ],
)
def test_a_fault_below_inductor_is_put_down_to_its_layer(planted, layer, decision, monkeypatch):
    monkeypatch.setenv("PLANTED_IN", planted)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path.cwd()))  # No cache knows of a planted fault.
    model = save(lambda x: x * 1234.5, torch.ones(1 << 18, device="cuda"))
    result = result_of(*model, "--setup", FAULTS / "wrong_triton.py", "--no-workaround")
    assert result["culprit"]["layer"] == layer, (result["culprit"]["builds"], result["log"])
    assert decision in result["culprit"]["decision"]
    assert Path("reduced/kernel_repro.py").exists()
