"""Large weights are held once. The CPU stands in for a GPU, with every tensor taken for large."""

import contextlib
import json
import os
import uuid
import weakref
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from helpers import FAULTS, result_of, run_python
from test_judging import checked_run, graph_of, judged_backward
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils._python_dispatch import TorchDispatchMode

import torch_reduce
from torch_reduce.capture import encoding
from torch_reduce.capture import plain as plainly
from torch_reduce.common.memory import requests_for_free_blocks
from torch_reduce.common.tensor_files import ResidentTensors, fingerprint
from torch_reduce.judging import comparison, gaps, judge, rounding
from torch_reduce.watch import replay, snapshot


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int8])
@pytest.mark.parametrize("change", [torch.neg, lambda x: x.flip(0), lambda x: x.roll(4)])
def test_a_fingerprint_sees_a_write_that_keeps_the_sum(change, dtype):
    x = (torch.arange(101) - 50).to(dtype)
    assert fingerprint(x) == fingerprint(x.clone())
    assert fingerprint(x) != fingerprint(change(x))


@pytest.mark.parametrize(
    ("use", "stays"),
    [
        (lambda x: x.requires_grad_().sum().backward(), True),
        (lambda x: x.t_(), True),
        (lambda x: x[1, 1].neg_(), False),
    ],
)
def test_a_weight_is_loaded_again_only_after_a_write(use, stays):
    weight = torch.randn(3, 4)
    weight.numpy().tofile("weight")
    saved = ResidentTensors(
        [{"file": "weight", "dtype": "float32", "sizes": [3, 4], "device": "cpu"}]
    )
    first = saved.mapped(0)
    use(first)
    second = saved.mapped(0)
    assert second.equal(weight)
    assert (second.requires_grad, second.grad) == (False, None)
    assert (second.data_ptr() == first.data_ptr()) == stays


def reads(x):
    return x * 2


def writes(x):
    return x.add_(1) * 0


def only_returns(x):
    return x * 0


@pytest.mark.parametrize(
    ("plain", "compiled", "kind", "left"),
    [
        (reads, reads, None, 1),
        (writes, writes, None, 2),
        (writes, only_returns, "mutation", 1),
        (only_returns, writes, "mutation", 2),
    ],
)
def test_parked_memory_is_judged_and_left_as_the_program_made_it(
    plain, compiled, kind, left, monkeypatch
):
    monkeypatch.setattr(snapshot, "LEAST_BYTES_TO_PARK", 0)
    monkeypatch.setattr(snapshot, "LEAST_BYTES_TO_SHARE", 0)
    monkeypatch.setattr(snapshot, "is_bulky", lambda _: True)
    x = torch.ones(8)
    check, _, judgement = checked_run(graph_of(plain), compiled, x)
    assert getattr(judgement.fault, "kind", None) == kind
    assert x.tolist() == [left] * 8
    assert check.snapshot.memories[0].is_borrowed == (plain is compiled is reads)


def test_a_large_input_is_borrowed_only_once_it_is_known_to_be_only_read(monkeypatch):
    monkeypatch.setattr(snapshot, "LEAST_BYTES_TO_SHARE", 0)

    def update(x, y):
        return x.add_(y) * 2

    graph, x, y = graph_of(update), torch.ones(8), torch.zeros(8)
    for borrowed in ([False, False], [False, True], [False, True]):
        check, _, judgement = checked_run(graph, update, x, y)
        assert [memory.is_borrowed for memory in check.snapshot.memories] == borrowed
        assert not judgement.fault
        y += 1  # The first update has changed no byte.
    assert x.tolist() == [4] * 8


def test_a_large_tensor_is_stored_by_its_fingerprint_and_in_pieces(monkeypatch, tmp_path):
    monkeypatch.setattr(encoding, "is_bulky", lambda _: True)
    monkeypatch.setattr(encoding, "ELEMENTS_IN_A_PIECE", 7)
    tensors = [torch.arange(30.0), torch.arange(30.0), torch.zeros(30), torch.zeros(31)]
    names = [encoding.Inspector(tmp_path).record(0, x, "weight", "")["file"] for x in tensors]
    assert names[0] == names[1]
    assert [(tmp_path / name).read_bytes() for name in names] == [
        x.numpy().tobytes() for x in tensors
    ]


def test_a_tensor_is_judged_in_blocks_as_it_is_whole(monkeypatch):
    torch.manual_seed(0)
    exact = torch.randn(10, 10, dtype=torch.float64)
    expected = (exact + torch.randn(10, 10) * 1e-4).float()
    actual = (exact + torch.randn(10, 10) * 1e-4).float()
    actual[2, 3] += 1
    actual[8, 8] += 2

    def judged():
        tensor = comparison.Comparison(expected, [actual], is_gradient=False)
        tensor.allow_for_exact(exact)
        tensor.allow_for_sample(exact, is_rough=True)
        described = tensor.describe()
        (gap,) = gaps.gaps_between({0: gaps.Sides(expected, actual)}).values()
        return described, [*described.pop("errors").values(), gap.peak, gap.overall]

    whole, figures = judged()
    monkeypatch.setattr(comparison, "BLOCK", 7)
    monkeypatch.setattr(gaps, "ELEMENTS_AT_ONCE", 7)
    assert (whole["worst"], whole["wrong_elements"]) == ([8, 8], 2)
    assert judged() == (whole, pytest.approx(figures))


HEADS = {
    "plain": F.linear,
    "with a bias": lambda x, table: F.linear(x, table, table[:, 0]),
    "of the last rows": lambda x, table: F.linear(x.repeat(1, 2, 1)[:, -2:], table),
    "as a product": lambda x, table: x @ table.T,
    "scaled": lambda x, table: torch.addmm(x[0, :, :1], x[0], table.T, alpha=2),
}


@pytest.mark.parametrize("head", HEADS.values(), ids=HEADS)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_vocabulary_is_never_wide_all_at_once(mode, head, monkeypatch):
    monkeypatch.setattr(rounding, "HUGE_WEIGHT", 100)
    table, tokens = torch.randn(50, 8), torch.tensor([[3, 49]])
    widest = []

    class Weighing(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            widest.extend(x.numel() for x in rounding.floats_in(result) if x.dtype == torch.float64)
            return result

    def model(table):
        return head(F.embedding(tokens, table), table)

    with mode(), Weighing(), rounding.Exact():
        result = model(table)
    torch.testing.assert_close(result, model(table.double()), rtol=1e-12, atol=1e-12)
    assert max(widest) <= 104


def test_a_vocabulary_is_jittered_a_piece_at_a_time(monkeypatch):
    monkeypatch.setattr(rounding, "HUGE_WEIGHT", 100)
    x, table, copied = torch.randn(2, 8), torch.randn(50, 8), []
    mode = rounding.Jittered(0, {})
    moved = mode.jitter.moved
    mode.jitter.moved = lambda tensor, units: copied.append(tensor.numel()) or moved(tensor, units)
    with mode:
        result = F.linear(x, table)
    torch.testing.assert_close(result, F.linear(x, table), rtol=1e-4, atol=1e-4)
    assert not result.equal(F.linear(x, table))
    assert max(copied) <= 100


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("mode", [contextlib.nullcontext, rounding.Exact])
def test_attention_has_the_same_results_with_a_few_rows_of_scores_at_a_time(mode, monkeypatch):
    query = torch.randn(1, 10, 4, 8).transpose(1, 2)
    key, value, bias = torch.randn(1, 2, 12, 8), torch.randn(1, 2, 12, 8), torch.randn(10, 12)
    mask = create_block_mask(lambda _b, _h, row, column: row >= column, 1, 4, 10, 12, "cpu")
    blocks = []

    def biased(score, _batch, _head, row, column):
        blocks.append(score)
        return score + bias[row, column]

    def attend():
        with plainly.run_plainly(), mode():
            return flex_attention(query, key, value, biased, mask, enable_gqa=True, return_lse=True)

    whole = attend()
    monkeypatch.setattr(plainly, "MOST_SCORES", 4 * 12 * 3)
    torch.testing.assert_close(attend(), whole, check_stride=True)
    assert len(blocks) == 1 + 4


def judged_forward(plain, compiled, *args):
    return checked_run(graph_of(plain), compiled, *args)[2]


def layers(x, weights):
    for weight in weights:
        x = (x @ weight).tanh()
    return x


@pytest.mark.parametrize("wrong", [None, 0, 5])
def test_large_gradients_are_judged_in_turns_with_few_weights_wide(wrong, monkeypatch):
    monkeypatch.setattr(judge, "LEAST_ELEMENTS_IN_A_TURN", 0)
    monkeypatch.setattr(snapshot, "LEAST_BYTES_TO_SHARE", 0)
    monkeypatch.setattr(snapshot, "LARGE_INPUT", 100)
    monkeypatch.setattr(replay, "LARGE_INPUT", 100)
    x = torch.randn(8, 64).bfloat16()
    weights = [(torch.randn(64, 64) / 8).bfloat16().requires_grad_() for _ in range(6)]
    wide = set()

    def plain(x, weights):
        wide.add(sum(weight.dtype == torch.float64 for weight in weights))
        return layers(x, weights)

    def compiled(x, weights):
        widened = [weight.float() for weight in weights]
        if wrong is not None:
            widened[wrong].register_hook(lambda g: g + 4 * (torch.arange(4096).view(64, 64) == 195))
        return layers(x.float(), widened).bfloat16()

    fault = judged_backward(*checked_run(graph_of(plain), compiled, x, weights)[:2]).fault
    assert (fault and fault.subject) == (
        None if wrong is None else f"the gradient of input {wrong + 1}"
    )
    assert wide == {0, 1}


def test_a_fault_is_found_after_a_turn_that_was_only_noise(monkeypatch):
    monkeypatch.setattr(judge, "LEAST_ELEMENTS_IN_A_TURN", 0)
    x = torch.linspace(0, 2, 1000)

    def noisy(x, shift):
        return (x.exp() + shift) - shift

    # The wrong element is off by less than rounding moves the others.
    def plain(x):
        return noisy(x, 1e5), noisy(x, 1e3) * x

    def compiled(x):
        return noisy(x, 1e5) + (x > 1.99) * 0.05, x.exp() * x + (x == 0) * 1e-4

    assert "output 1 is wrong in 1 of 1000" in judged_forward(plain, compiled, x).fault.message


def test_a_forward_is_judged_without_a_second_set_of_activations():
    held = set()

    def plain(x):
        hidden = x * 2
        result, hidden = hidden.sin(), weakref.ref(hidden.untyped_storage())
        held.add(hidden() is not None)
        return result

    x = torch.ones(4, requires_grad=True)
    assert judged_forward(plain, lambda x: x * 3, x).fault.kind == "value"
    assert held == {False}


def test_a_fault_behind_the_noise_of_a_long_program_costs_no_second_compile_of_it(cache):
    Path("script.py").write_text(
        "import torch\n"
        "def f(x, y):\n"
        "    for _ in range(100):\n"
        "        x = x.neg()\n"
        "    return (x + 1e5 - 1e5) + y.tanh()\n"
        "torch.compile(f)(torch.linspace(0, 1000, 64).bfloat16(), torch.ones(64))\n"
    )
    sizes = cache / "inductor" / f"sizes-{uuid.uuid4()}"  # Isolated workers write there for real.
    sizes.parent.mkdir(parents=True, exist_ok=True)
    Path("setup.py").write_text(
        (FAULTS / "wrong_tanh.py").read_text() + "def noting(graph):\n"
        f"    print(len(graph.nodes), file=open({str(sizes)!r}, 'a'))\n"
        "torch._inductor.config.post_grad_custom_pre_pass = noting\n"
    )
    result = result_of("check", "script.py", "--setup", "setup.py", "--cache", cache, status=1)
    assert "noise hides this fault" in result["notes"][0]
    assert [int(size) > 100 for size in sizes.read_text().split()] == [True, False]


def own_backward(x):
    return torch.autograd.grad(x.sin().sum(), x)[0]


def forgiving_backward(x):
    try:
        return own_backward(x)
    except RuntimeError:
        return torch.zeros(4)


@pytest.mark.parametrize(
    "plain", [own_backward, forgiving_backward, torch.func.grad(lambda x: x.sin().sum())]
)
def test_a_call_that_differentiates_keeps_its_activations(plain):
    x = torch.ones(4, requires_grad=True)
    assert not judged_forward(plain, plain, x).fault


@pytest.mark.parametrize(("factor", "is_fault"), [(1, False), (1.01, True)])
def test_the_jittered_runs_decide_where_fp64_does_not_fit(factor, is_fault):
    def plain(x):
        if x.dtype == torch.float64:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory")
        return (x.exp() + 100) - 100

    x = torch.linspace(0, 1, 100)
    judgement = judged_forward(plain, lambda x: x.exp() * factor, x)
    assert bool(judgement.fault) == is_fault


def test_heavy_weights_are_not_written_for_each_edit_and_their_reproducer_runs():
    seen = []

    def look(progress):
        if progress.phase == "reducing" and not seen:
            seen.append({file.name for file in Path("reduced").iterdir()})
            seen.append(run_python("reduced/repro.py").stderr)

    result = torch_reduce.reduce(
        lambda x, table: (x @ table[:4, :4]).tanh(),
        [torch.randn(2, 4), torch.randn(4200, 4200)],
        backend=f"{FAULTS}/backends.py:wrong_tanh",
        explain=False,
        on_progress=look,
    )
    assert not seen[0] & {"data.pt", "inputs.pt"}
    assert "AssertionError" in seen[1]
    assert result.after == torch_reduce.Size(ops=1, elements=1)
    assert Path("reduced/model.pt").exists()
    assert json.loads(Path("reduced/result.json").read_text())["verified"]


def test_garbage_goes_only_where_a_request_can_reach():
    def segment(kind, **rest):
        blocks = [
            {"size": 3 << 19, "state": "inactive"},
            {"size": 512, "state": "active_allocated"},
        ]
        return {"segment_type": kind, "stream": 0, "blocks": blocks, **rest}

    others = [segment("large", stream=7), segment("large", segment_pool_id=(0, 1))]
    ours = [segment("small"), segment("large", segment_pool_id=(0, 0))]
    assert requests_for_free_blocks(others + ours) == [1 << 20, 1 << 19, 3 << 19]


def test_a_limit_leaves_room_for_threads_with_huge_stacks():
    code = (
        "import torch\nfrom torch_reduce.common.memory import limited\n"
        "with limited('cpu', 1 << 28):\n    torch.ones(1 << 20).sin()"
    )
    variables = {"OMP_STACKSIZE": "1G", "OMP_NUM_THREADS": "2", "MKL_DYNAMIC": "false"}
    assert run_python("-c", code, env=os.environ | variables).returncode == 0
