"""Wrong numbers against rounding. A second function stands for the first one compiled."""

import contextlib
import types
import weakref
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch.testing._internal.two_tensor import TwoTensor

from torch_reduce.capture.compilation import Compilation
from torch_reduce.internals.core import storage_key
from torch_reduce.judging.results import Section
from torch_reduce.judging.rounding import Jittered
from torch_reduce.reruns.comparison import JITTERED_RUNS
from torch_reduce.reruns.records import RecordJudge
from torch_reduce.reruns.tensors import TensorFile
from torch_reduce.reruns.trace import Record, Stage
from torch_reduce.reruns.values import Table, state_of
from torch_reduce.watch.event_log import Place
from torch_reduce.watch.graph_check import GraphCheck
from torch_reduce.watch.graphs import Graph
from torch_reduce.watch.live_call import fault_in_live_call
from torch_reduce.watch.replay import random_like
from torch_reduce.watch.tracer import JITTER_UNITS, MOST_DETAILED_ELEMENTS
from torch_reduce.worker.runs import Runner, Runs
from torch_reduce.worker.verdict import Candidate

NO_MODE = contextlib.nullcontext()


def judge(eager, compiled, *inputs, is_random=False, **target):
    """`compiled` has a function for each run."""
    defaults = {"gradients": False, "reference_device": "", "figures": False}
    defaults |= {"reference_dtype": "", "reference_python": ""}
    request = {
        "target": {**defaults, "rtol": None, "atol": None, **target},
        **{"seed": 0, "device": "cpu", "arguments": "xy", "ops": [], "dtypes": []},
        **dict.fromkeys(["has_steps", "accumulates", "has_kept_calls", "only_values"], False),
        "is_random": is_random,
    }

    def make_inputs():
        return [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]

    runner = Runner(types.SimpleNamespace(make_inputs=make_inputs), request)
    reference, subject = Runs(), Runs()
    reference.add(runner.run(eager, -1, is_reference=True))
    for number, function in enumerate(compiled):
        subject.add(runner.run(function, number, is_reference=False))
    return Candidate(runner, eager, (reference, subject), request, lambda: None).outcome()


def fault_of_call(eager, compiled, *inputs, gradients=False):
    """As a live model is judged."""
    return fault_in_live_call(eager, lambda _: compiled, inputs, {}, None, gradients=gradients)


def graph_of(eager):
    graph = Graph(eager, Compilation())
    graph.names = list("xy"[: eager.__code__.co_argcount]) if hasattr(eager, "__code__") else []
    return graph


def checked_run(graph, compiled, *inputs):
    """The check of one run in a program, that run, and the judgement of its forward."""
    check = GraphCheck(graph, inputs, Place(), None)
    real = check.real_run(compiled(*inputs))
    return check, real, check.forward(real)


def judged_backward(check, real):
    roots = {key: x for key, x in check.replay.roots_of(real).items() if x.grad_fn is not None}
    weights = {key: random_like(x, torch.Generator().manual_seed(0)) for key, x in roots.items()}
    keys = check.replay.gradient_keys()
    found = torch.autograd.grad(
        [*roots.values()], [real.inputs[i] for i in keys], [*weights.values()]
    )
    return check.backward(weights, dict(zip(keys.values(), found)), set())


def fault_of_graph(eager, compiled, *inputs, gradients=False):
    """As a program's graph is judged."""
    inputs = [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]
    check, real, judgement = checked_run(graph_of(eager), compiled, *inputs)
    if gradients and not judgement.fault:
        judgement = judged_backward(check, real)
    return judgement.fault or check.fault_in_strides


def fault_of_record(eager, compiled, x):
    """As the reruns of a program are judged."""
    file = Path("tensors")
    tensors = TensorFile(file)

    def record(function, mode=NO_MODE):
        own = x.clone()
        table = Table(Section.RESULT, {storage_key(own): "that of x"})
        before = tensors.rows_of(state_of({"x": own}), MOST_DETAILED_ELEMENTS)
        with mode:
            result = function(own)
        table.add("result", result, follows_objects=True)
        rows = tensors.rows_of(table.results | state_of({"x": own}), MOST_DETAILED_ELEMENTS)
        return Record(Stage.LEAVING, {}, [], rows, file, before=before)

    def reference(number):
        return record(eager, Jittered(number - 1, {}, JITTER_UNITS) if number else NO_MODE)

    judge = RecordJudge(reference, JITTERED_RUNS, set())
    return judge.fault(record(eager), record(compiled), None, has_drifted=False)


def centred(x):
    return x * 1000 - (x * 1000).mean()


CASES = {
    "equal results": ("match", torch.log, torch.log, [9]),
    "integers are exact": ("value", lambda x: x + 100000, lambda x: x + 100001, [3], torch.int64),
    "where a NaN stands": ("value", torch.log, lambda x: x.log().nan_to_num(), [9]),
    "a reordered sum": (
        "noise",
        lambda x: centred(x).sum(),
        lambda x: centred(x).view(100, -1).sum(0).flip(0).sum(),
        [100000],
    ),
    "complex numbers": (
        "noise",
        lambda x: (x.conj() * 0.1 * 10).real > x.real,
        lambda x: x.real > x.real,
        [500],
        torch.complex64,
    ),
    "strided views": (
        "noise",
        lambda x: x.clone()[::2].mul_(0.1).mul_(10) > x[::2],
        lambda x: x[::2] > x[::2],
        [1000],
    ),
    "an overflow": (
        "value",
        lambda x: (x * 0 + 1) * 3.4028234e38,
        lambda x: (x * 0 + 2) * 3.4028234e38,
        [9],
    ),
    "wider intermediates": (
        "noise",
        lambda x: x + 100 - 100,
        lambda x: (x.float() + 100 - 100).half(),
        [50],
        torch.half,
    ),
    "a comparison of rounding errors": (
        "noise",
        lambda x: x * 0.1 * 10 > x,
        lambda x: x > x,
        [500],
    ),
    "a dtype": ("metadata", lambda x: x + 1, lambda x: (x + 1).double(), [3]),
    "shared memory": ("metadata", lambda x: x * 1, lambda x: x.view(3), [3]),
    "strides": ("metadata", lambda x: x.t() + 1, lambda x: (x.t() + 1).contiguous(), [2, 3]),
    "a lost update that is within the tolerance for values": (
        "mutation",
        lambda x: x.mul_(1 - 4e-6) * 0,
        lambda x: x * 0,
        [500],
    ),
    "a lost write": ("mutation", lambda x: x.add_(1) + 0, lambda x: x + 1, [3]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_finding(case):
    finding, eager, compiled, sizes, dtype = (*CASES[case], torch.float32)[:5]
    x = torch.arange(*sizes) if dtype == torch.int64 else torch.randn(sizes, dtype=dtype)
    outcome = judge(eager, [compiled], x)
    assert [*(symptom["kind"] for symptom in outcome["symptoms"]), outcome["verdict"]][0] == finding
    for entry in (fault_of_call, fault_of_graph, fault_of_record):
        kind = getattr(entry(eager, compiled, x), "kind", None)
        assert kind == (None if finding in ("match", "noise") else finding), entry


def test_one_wrong_element_in_a_million_counts():
    def compiled(x):
        return x.sin().index_add_(0, torch.tensor([777]), torch.tensor([0.001]))

    (symptom,) = judge(torch.sin, [compiled], torch.randn(1000000))["symptoms"]
    assert (symptom["difference"]["wrong_elements"], symptom["difference"]["worst"]) == (1, [777])


def test_an_input_that_is_written_to_has_no_gradient():
    inputs = torch.randn(3), torch.randn(3, requires_grad=True)
    compiled = [lambda x, y: x.add_(y + (y - y.detach())) * 2]
    (symptom,) = judge(lambda x, y: x.add_(y) * 2, compiled, *inputs, gradients=True)["symptoms"]
    assert symptom["message"].startswith("the gradient of y")
    assert symptom["difference"]["errors"]["reference"] == 0


@pytest.mark.parametrize("lost", [0, 1])
def test_an_output_that_has_lost_its_gradient(lost):
    def compiled(x):
        return [y.detach() if i == lost else y for i, y in enumerate((x.sin(), x.cos()))]

    x = torch.randn(3, requires_grad=True)
    (symptom,) = judge(lambda x: (x.sin(), x.cos()), [compiled], x, gradients=True)["symptoms"]
    assert (symptom["aspect"], symptom["wrong_positions"]) == ("requires_grad", [lost])


def test_an_output_that_has_gained_a_gradient_changes_no_other():
    x = torch.randn(3, requires_grad=True)
    compiled = [lambda x: (x.sin(), x.cos())]
    outcome = judge(lambda x: (x.sin().detach(), x.cos()), compiled, x, gradients=True)
    assert outcome["verdict"] == "match"


def through_1e4(x):
    return (x.exp() + 1e4) - 1e4


@pytest.mark.parametrize(("error", "verdict"), [(0, "noise"), (0.5, "mismatch")])
def test_rounding_is_judged_where_no_dispatch_mode_can_run(error, verdict):
    def eager(x):
        assert not torch._C._len_torch_dispatch_stack()
        return through_1e4(x)

    def compiled(x):
        return x.exp() + error

    x = torch.randn(100)
    outcome = judge(eager, [compiled], x)
    assert outcome["verdict"] == verdict
    assert all("jittered inputs" in symptom["message"] for symptom in outcome["symptoms"])
    assert bool(fault_of_call(eager, compiled, x)) == bool(error)


def test_every_inner_tensor_of_a_subclass_is_compared():
    x = TwoTensor(torch.randn(9), torch.randn(9))
    fault = fault_of_call(torch.sin, lambda x: TwoTensor(x.a.sin(), x.b.sin() + 100), x)
    assert fault.message.startswith("result.b is wrong in 9 of 9")
    assert fault_of_call(torch.sin, lambda x: x.a.sin(), x).kind == "metadata"
    assert fault_of_call(torch.sin, lambda x: (x.sin(), x.b.add_(1))[0], x).kind == "mutation"


def jagged(x):
    return torch.nested.nested_tensor(x.split(40), layout=torch.jagged)


@pytest.mark.parametrize("wrap", [lambda x: TwoTensor(x, x + 1), jagged], ids=["two", "jagged"])
def test_rounding_in_a_subclass_is_no_fault(wrap):
    x = wrap(torch.randn(100, 2)).requires_grad_()
    assert not fault_of_call(through_1e4, torch.exp, x, gradients=True)
    assert not fault_of_call(torch.exp, torch.exp, x, gradients=True)
    # Here float64 explains nothing, since it is the compiled side that is further from it.
    assert not fault_of_call(lambda x: x.exp() - x.exp(), lambda x: x.exp() * 1e-7, x)
    assert fault_of_call(through_1e4, lambda x: x.exp() + 1, x).kind == "value"


def is_found(eager, compiled, *inputs, gradients=False):
    """A worker, a program's graph and a live model must agree."""
    verdict = judge(eager, [compiled], *inputs, gradients=gradients)["verdict"]
    fault = fault_of_call(eager, compiled, *inputs, gradients=gradients)
    assert (verdict == "mismatch") == bool(fault)
    assert bool(fault_of_graph(eager, compiled, *inputs, gradients=gradients)) == bool(fault)
    return bool(fault)


@pytest.mark.parametrize("scale", [1e-30, 1e-6, 1e6, 1e30])
def test_a_gradient_with_the_wrong_sign_at_any_scale(scale):
    def eager(x):
        return x.sin() * scale

    def compiled(x):
        return eager(2 * x.detach() - x)

    assert is_found(eager, compiled, torch.randn(99, requires_grad=True), gradients=True)


@pytest.mark.parametrize(
    ("dtype", "scale", "factor"), [(torch.float32, 1e-7, -1), (torch.bfloat16, 1, 1.012)]
)
def test_a_reproducer_gets_a_tolerance_that_shows_a_small_fault(dtype, scale, factor):
    x = (torch.rand(1000) * scale).to(dtype)
    (symptom,) = judge(torch.clone, [lambda x: x * factor], x)["symptoms"]
    atol = symptom["difference"]["atol"]
    torch.testing.assert_close(x * (1 + torch.finfo(dtype).eps / 2), x, rtol=0, atol=atol)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(x * factor, x, rtol=0, atol=atol)


@pytest.mark.parametrize("kept", [2, 100])
def test_a_masks_huge_numbers_excuse_nothing(kept):
    def masked(x):
        return x.masked_fill(torch.arange(len(x)) % kept > 0, torch.finfo(x.dtype).min)

    assert is_found(masked, lambda x: masked(x + 0.01), torch.randn(5000))
    assert is_found(masked, lambda x: masked(x + 0.01), torch.zeros(5000))


@pytest.mark.parametrize(("dtype", "rate"), [(torch.float32, 2e-6), (torch.bfloat16, 1e-2)])
def test_an_update_is_judged_by_the_change_that_it_makes(dtype, rate):
    weights, gradient = (torch.rand(2000) + 1).to(dtype), torch.randn(2000).sign().to(dtype)

    def eager(x, y):
        x.mul_(1 - rate / 8).add_(y, alpha=-rate)

    def fused(sign):
        return lambda x, y: (
            x.copy_(x.double() * (1 - rate / 8) + sign * rate * y.double()) is None or None
        )

    assert not is_found(eager, fused(-1), weights, gradient)
    assert is_found(eager, fused(1), weights, gradient)


def test_a_bias_is_a_fault_unless_one_rounding_explains_it():
    x = (torch.randn(1000) + 3).bfloat16()
    assert is_found(torch.clone, lambda x: x * 1.012, x)
    assert is_found(lambda x: x - 3, lambda x: x - 2.9, x.half() * 8)

    def shared_factor(x):
        return x * ((x[0] + 30) - 30)

    assert not is_found(shared_factor, lambda x: x * x[0], x)
    assert not is_found(lambda x: x * x[0], shared_factor, x)


@pytest.mark.parametrize("in_float64", [0, 50, torch.nan])
def test_a_float64_run_that_agrees_with_neither_side_excuses_nothing(in_float64):
    def eager(x):
        y = x.sin()
        return y * in_float64 if y.dtype == torch.float64 else y

    assert is_found(eager, lambda x: x.sin() * 1.5, torch.randn(99))


@pytest.mark.parametrize(
    ("eager", "compiled", "scale"),
    [
        (torch.erf, lambda x: (x.erf() + 1) - 1, 1e-6),
        (torch.sigmoid, lambda x: (x / 2).tanh() / 2 + 0.5, 30),
        (F.gelu, lambda x: x * (-x * 0.5**0.5).erfc() / 2, 30),
        (lambda x: 1 - x.tanh().square(), lambda x: 1 - (2 * (2 * x).sigmoid() - 1).square(), 30),
        (lambda x: x.add(x * 0.3, alpha=-1 / 0.3), lambda x: x - x * 0.3 / 0.3, 1),
    ],
    ids=["erf", "sigmoid", "gelu", "tanh", "fma"],
)
def test_another_usual_formula_is_rounding(eager, compiled, scale):
    assert not is_found(eager, compiled, torch.randn(5000) * scale)


@pytest.mark.parametrize("sample", range(4))
def test_a_jittered_probability_is_still_one(sample):
    x = torch.randn(500, 3) * 30
    with Jittered(sample, {}):
        results = x.sigmoid(), x.softmax(1), x.clone().sigmoid_()
    assert all(0 <= y.min() <= y.max() <= 1 for y in results)


@pytest.mark.parametrize("other", ["graph", "magnitude", "input"])
def test_noise_in_one_call_excuses_nothing_in_another(other):
    def eager(x, shift):
        return (x + shift) - shift

    def fault(graph, x, shift, result):
        return checked_run(graph, lambda *_: result, x, shift)[2].fault

    first, x = graph_of(eager), torch.randn(99)
    assert not fault(first, x, 1.1e7 if other == "input" else 1.1e4, x.clone())
    graph = graph_of(eager) if other == "graph" else first
    x = x * 1000 if other == "magnitude" else x
    assert fault(graph, x, 0, x * (1.1 if other == "input" else 1.001)).kind == "value"


def test_other_draws_in_fp64_excuse_nothing():
    compiled = [lambda x: x + torch.randn_like(x) + 0.01]
    outcome = judge(lambda x: x + torch.randn_like(x), compiled, torch.ones(4), is_random=True)
    assert outcome["verdict"] == "mismatch"


def test_runs_that_differ_are_nondeterministic():
    runs = [torch.sin, torch.cos, torch.sin, torch.sin]
    (symptom,) = judge(torch.sin, runs, torch.randn(3))["symptoms"]
    assert (symptom["kind"], symptom["failing_runs"], symptom["runs"]) == ("nondeterministic", 1, 4)


def test_a_users_tolerance_replaces_the_rule_but_rounding_is_still_named():
    x = torch.randn(50)
    assert judge(lambda x: x + 1, [lambda x: x + 1.01], x, atol=0.1)["verdict"] == "match"
    (symptom,) = judge(lambda x: x + 100 - 100, [torch.clone], x, rtol=0, atol=1e-9)["symptoms"]
    assert symptom["is_rounding"]


@pytest.mark.parametrize("gradients", [False, True])
def test_the_references_keep_activations_only_for_gradients(gradients):
    held = set()

    def plain(x):
        hidden = x * 2
        result, hidden = hidden.sin(), weakref.ref(hidden.untyped_storage())
        held.add(hidden() is not None)
        return result

    x = torch.ones(4, requires_grad=True)
    assert judge(plain, [lambda x: x * 3], x, gradients=gradients)["verdict"] == "mismatch"
    assert held == {gradients}


def test_the_state_of_a_librarys_class_is_not_the_programs():
    library = type("Library", (), {"__module__": "torch.nn", "cache": [1]})
    own = type("Own", (), {"__module__": "__main__", "cache": [1], "_memo": [1]})
    names = " ".join(key.name for key in state_of({"library": library, "own": own}))
    assert "Own.cache" in names
    assert "Library.cache" not in names and "_memo" not in names
