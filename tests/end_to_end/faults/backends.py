"""Backends for torch.compile that compile nothing, so that a check takes milliseconds."""

import itertools
import os
import signal
import sys
from pathlib import Path

import torch


def wrong_tanh(module, _inputs):
    for node in module.graph.nodes:
        if "tanh" in str(node.target):
            node.op, node.target = "call_function", torch.cos
    module.recompile()
    return module.forward


def noisy(module, inputs):
    for descriptor in (1, 2):
        os.write(descriptor, b'{"exit": 0, "signal": 11}\n\xff\xfe')
    return wrong_tanh(module, inputs)


def killed_once(module, _inputs):
    """Sound, but its first worker meets the fate of one that is out of memory."""
    marker = Path(os.environ["KILLED_MARKER"])
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return module.forward


def raises(_module, _inputs):
    """With the text of $RAISED, which is in Python's escapes."""
    raise RuntimeError(os.environ["RAISED"].encode().decode("unicode_escape"))


def wrong_tanh_of_squares(module, inputs):
    is_square = any(x.dim() > 1 and x.size(-1) == x.size(-2) > 2 for x in inputs)
    return wrong_tanh(module, inputs) if is_square else module.forward


def raises_now_and_then(module, _inputs):
    """In the second run of its process, and every third after that."""
    runs = itertools.count(2)

    def run(*inputs):
        if next(runs) % 3 == 0:
            raise RuntimeError("lost a race")
        return module(*inputs)

    return run


def wrong_tanh_in_bodies(module, inputs):
    for body in list(module.modules())[1:]:
        wrong_tanh(body, inputs)
    return module.forward


def wrong_custom_op(module, _inputs):
    for node in module.graph.nodes:
        if "mine." in str(node.target):
            node.target = torch.cos
    module.recompile()
    return module.forward


def wrong_tanh_anywhere(module, inputs):
    wrong_tanh_in_bodies(module, inputs)
    return wrong_tanh(module, inputs)


def wrong_but_stalls_on_candidates(module, inputs):
    if "candidate" in sys.modules:
        signal.pause()
    return wrong_tanh(module, inputs)
