"""Each kind of divergence, and noise, under the real Inductor."""

import pytest
import torch
from helpers import (
    FAULTS,
    around_tanh,
    assert_reported,
    conditions,
    corpus_options,
    result_of,
    run_python,
    save,
)

import torch_reduce

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        ("vector_tail", "value"),
        ("lost_write", "mutation"),
        ("avg_pool_ceil_mode_gradient", "gradient"),
        ("times_one_returns_input", "metadata"),
        ("flaky", "nondeterministic"),
        ("two_errors", "exception"),
        ("abort", "crash"),
    ],
)
def test_the_kind_is_named(case, kind, cache):
    assert torch_reduce.check(**corpus_options(case), cache=cache).kind == kind


@pytest.mark.parametrize(
    ("case", "op", "elements"),
    [
        ("two_errors", "atan2", 2),
        ("flaky", "sinh", 1),
        ("abort", "acos", 1),
        pytest.param("lost_write", "copy_", 2, marks=slow),
        pytest.param("times_one_returns_input", "mul", 1, marks=slow),
        pytest.param("avg_pool_ceil_mode_gradient", "avg_pool2d", 25, marks=slow),
    ],
)
def test_the_fault_is_kept_to_the_end(case, op, elements, cache):
    result = torch_reduce.reduce(**corpus_options(case), explain=False, cache=cache)
    assert_reported(result)
    assert [entry["op"] for entry in result.json["program"]["ops"]] == [op]
    assert result.after.elements <= elements
    failed, runs = (result.json["failure_ratio"][name] for name in ("failed", "runs"))
    assert 0.1 < failed / runs < 0.6 if case == "flaky" else failed == runs


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@slow
def test_an_error_from_kernels_compiled_side_by_side_is_the_same_fault_later(device, cache):
    def deep(x):
        for _ in range(60):
            x = (x @ x).sin()
        return x.relu()

    model = save(deep, torch.randn(4, 4, device=device))
    options = ["--device", device, "--setup", FAULTS / "relu_does_not_compile.py", "--cache", cache]
    result = result_of(*model, *options, "--no-explain")
    assert (result["symptom"]["kind"], result["after"]["ops"]) == ("exception", 1)
    assert result["verified"]


@slow
def test_a_size_rule_is_found(cache):
    result = torch_reduce.reduce(
        **corpus_options("vector_tail", "mlp"), workaround=False, cache=cache
    )
    assert result.after == torch_reduce.Size(ops=1, elements=17)
    assert "above 16 and not a multiple of 4" in conditions(result, "size")


@slow
def test_the_ops_between_a_distant_pair_go(cache):
    options = corpus_options("distant_pair", "mlp")
    assert torch_reduce.reduce(**options, explain=False, cache=cache).after.ops == 2


@slow
@pytest.mark.parametrize(
    ("case", "factor"),
    [("strided_input", "layout"), ("half_only", "dtype"), ("rare_value", "value")],
)
def test_the_trigger_is_named(case, factor, cache):
    assert conditions(torch_reduce.reduce(**corpus_options(case), cache=cache), factor)


@slow
def test_a_fault_of_one_backward_op_gets_its_own_reproducer(cache):
    result = torch_reduce.reduce(**corpus_options("conv_backward"), explain=False, cache=cache)
    backward = result.reproducer.with_name("repro_backward.py")
    assert backward.read_text().count("aten.convolution_backward") == 1
    assert "AssertionError" in run_python(backward).stderr


@pytest.mark.parametrize(
    "case",
    [
        "noise_half_intermediate_rounding",
        "noise_sign_of_rounding_error",
        "noise_reads_own_empty_buffer",
        "noise_random_stream",
        pytest.param("noise_batch_norm_mean", marks=slow),
    ],
)
def test_noise_is_no_fault(case, cache):
    assert torch_reduce.check(**corpus_options(case), cache=cache).verdict == "noise"


def test_a_strict_tolerance_turns_noise_into_a_mismatch_that_says_so(cache):
    options = corpus_options("noise_half_intermediate_rounding")
    result = torch_reduce.check(**options, rtol=0, atol=0, cache=cache)
    assert result.found_fault
    assert "rounding" in result.message


@slow
def test_a_fault_beside_noise_is_the_one_reduced(cache):
    def model(half, x):
        return (half + 1000) - 1000, around_tanh(x)

    inputs = [torch.randn(64).half(), torch.randn(4, 6)]
    assert torch_reduce.check(model, inputs, cache=cache).verdict == "noise"
    setup = FAULTS / "wrong_tanh.py"
    result = torch_reduce.reduce(model, inputs, setup=setup, explain=False, cache=cache)
    assert result.after.ops == 1
    assert "tanh" in result.reproducer.read_text()


@pytest.mark.parametrize(
    "action", [torch_reduce.check, pytest.param(torch_reduce.reduce, marks=slow)]
)
def test_a_hang(action, cache):
    options = {"setup": FAULTS / "hanging_tanh.py", "timeout": 8, "explain": False, "cache": cache}
    result = action(lambda x: x.sin().tanh(), [torch.ones(2)], **options)
    assert result.kind == "hang"
    if action is torch_reduce.reduce:
        assert result.after.ops == 1
        assert_reported(result)
