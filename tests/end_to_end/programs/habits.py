"""Healthy things that people do in compiled code. Each asserts that watching has not changed it."""

import collections
import copy
import dataclasses
import functools
import io
import pickle
import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

compiled = functools.partial(torch.compile, backend="aot_eager")
steps = 0


def python_state():
    history, counts = collections.deque(maxlen=2), collections.Counter()

    @dataclasses.dataclass
    class Meter:
        total: float = 0
        last: object = None

    meter, numbers, array = Meter(), iter(range(100)), np.zeros(2)

    @compiled
    def step(x):
        global steps
        steps += 1
        counts["calls"] += 1
        history.append(x.sin())
        meter.total += x.sum().item()
        meter.last = (x * 2, {"n": steps})
        array[0] += 1
        return x + next(numbers)

    assert [step(torch.ones(1)).item() for _ in range(3)] == [1, 2, 3]
    assert (steps, counts["calls"], len(history), meter.total, array[0]) == (3, 3, 2, 3, 3)


def output_and_files():
    log = io.StringIO()

    @compiled
    def step(x):
        print("step", file=log)
        with Path("steps.txt").open("a") as file:
            file.write("x")
        return x.cos()

    Path("steps.txt").write_text("")
    step(torch.ones(2)), step(torch.ones(2))
    assert (log.getvalue(), Path("steps.txt").read_text()) == ("step\nstep\n", "xx")


def what_never_repeats():
    notes = {}

    @compiled
    def step(x):
        start = time.time()
        y = x * random.random() + torch.rand(3) + float(np.random.rand())
        notes.update(seconds=round(time.time() - start), name=uuid.uuid4().hex)
        if not torch.compiler.is_compiling():
            notes["eager"] = True
        return y

    step(torch.ones(3)), step(torch.ones(3))


def own_generators():
    generator, python = torch.Generator().manual_seed(1), random.Random(1)
    draw = compiled(lambda x: x + torch.rand(2, generator=generator) + python.random())
    draw(torch.ones(2))
    again = torch.Generator().manual_seed(1)
    torch.rand(2, generator=again)
    assert torch.equal(generator.get_state(), again.get_state())


def shared_and_tied_weights():
    cell, head = nn.GRUCell(4, 4), nn.Linear(4, 4)
    fast = compiled(lambda x, h: head(cell(x, h)))
    h = torch.zeros(2, 4)
    for _ in range(3):
        h = fast(torch.randn(2, 4), h)
    (h.sum() + head.weight.square().sum()).backward()


def outputs_that_feed_each_other():
    net = nn.Linear(3, 3)

    @torch.compile(backend="eager")
    def both(x):
        logits = net(x)
        return logits.square().mean(), logits

    loss, logits = both(torch.randn(2, 5, 3))
    logits.retain_grad()
    (loss + logits.sum()).backward()
    loss, logits = both(torch.randn(2, 5, 3))
    torch.autograd.grad(loss, net.bias)


def outputs_written_later():
    net = nn.Linear(3, 4)
    for backend in ("eager", "aot_eager"):
        view = torch.compile(lambda x: net(x)[:, :2], backend=backend)(torch.randn(2, 3))
        view.mul_(3).sum().backward()


def writes_to_inner_tensors():
    weight = torch.randn(4, requires_grad=True)
    fast = compiled(lambda x: x.mul_(2).sin())
    hidden = weight * 3
    (fast(hidden) + hidden).sum().backward()


def second_derivative():
    net = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
    x = torch.randn(3, 2, requires_grad=True)
    y = torch.compile(net, backend="eager")(x)
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    (slope.square().sum() + y.sum()).backward()


def whole_step():
    net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    optimizer = torch.optim.Adam(net.parameters())

    @compiled
    def step(x):
        optimizer.zero_grad()
        net(x).sin().sum().backward()
        optimizer.step()

    for _ in range(3):
        step(torch.randn(8, 4))
    assert net[1].num_batches_tracked == 3 == optimizer.state[net[0].weight]["step"]


def checkpoints():
    block = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5), nn.Tanh())
    x = torch.randn(2, 4, requires_grad=True)
    for reentrant in (False, True):
        checkpoint(compiled(block), x, use_reentrant=reentrant).sum().backward()
    compiled(lambda x: checkpoint(block, x, use_reentrant=False))(x).sum().backward()


def copies_and_nesting():
    inner = compiled(nn.Linear(4, 4))
    outer = nn.Sequential(inner, nn.ReLU())
    for net in (copy.deepcopy(inner), pickle.loads(pickle.dumps(inner))):
        assert type(net) is type(inner)
        net(torch.ones(4))
    outer.compile(backend="aot_eager")
    outer(torch.ones(4)).sum().backward()


def modes_and_lazy_modules():
    net = compiled(nn.Sequential(nn.LazyLinear(4), nn.LayerNorm(4)))
    net(torch.randn(2, 3))
    with torch.inference_mode():
        net(torch.randn(2, 3))
    with torch.autocast("cpu"):
        loss = net(torch.randn(2, 3)).sum() + net(torch.randn(2, 3)).square().sum()
    loss.backward()


def expected_errors():
    @compiled
    def picky(x):
        if x.dim() != 1:
            raise ValueError("one dimension")
        return x + 1

    for function, x in (
        (picky, torch.ones(1, 1)),
        (compiled(lambda x: print(x), fullgraph=True), 1),
    ):
        try:
            function(x)
        except (ValueError, RuntimeError):
            picky(torch.ones(1))


def threads_and_cond():
    net = compiled(nn.Linear(4, 4))
    net(torch.ones(4))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda x: net(x).sum().backward(), torch.randn(12, 4)))
    assert torch.equal(net.bias.grad, torch.full((4,), 12.0))
    torch.cond(torch.tensor(True), torch.sin, torch.cos, (torch.ones(2),))


HABITS = (
    *(python_state, output_and_files, what_never_repeats, own_generators, shared_and_tied_weights),
    *(outputs_that_feed_each_other, outputs_written_later, writes_to_inner_tensors),
    *(second_derivative, whole_step, checkpoints, copies_and_nesting, modes_and_lazy_modules),
    *(expected_errors, threads_and_cond),
)
for habit in HABITS:
    habit()
