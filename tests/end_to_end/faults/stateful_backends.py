"""Backends for torch.compile that go wrong only after earlier calls."""

import torch


def wrong_at_a_new_size(module, _inputs):
    shapes = []

    def run(*args):
        shapes.append([x.shape for x in args if isinstance(x, torch.Tensor)])
        outputs = module(*args)
        return [x + 1 for x in outputs] if shapes[-1] != shapes[0] else outputs

    return run


def wrong_at_the_sixth_call(module, _inputs):
    calls = []

    def run(*args):
        calls.append(None)
        outputs = module(*args)
        return [x + 1 for x in outputs] if len(calls) == 6 else outputs

    return run


def stale_weights(module, _inputs):
    copies = {}

    def run(*args):
        for x in args:
            copies.setdefault(id(x), (x, x.detach().clone()))
        return module(*(x + (copies[id(x)][1] - x).detach() for x in args))

    return run


def wrong_on_its_own_output(module, _inputs):
    made = []

    def run(*args):
        is_fed = any(x is y for x in args for y in made)
        outputs = [x + is_fed for x in module(*args)]
        made.extend(outputs)
        return outputs

    return run


def one_buffer_for_all_results(module, _inputs):
    buffers = []

    def run(*args):
        outputs = module(*args)
        buffers.extend([] if buffers else [x.clone() for x in outputs])
        return [buffer.copy_(x).detach() for buffer, x in zip(buffers, outputs)]

    return run
