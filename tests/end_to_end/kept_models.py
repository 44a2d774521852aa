"""Models around a call whose definition a graph must keep. Each has a tanh in that definition."""

import torch
from torch._higher_order_ops.associative_scan import associative_scan
from torch._higher_order_ops.scan import scan
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils.checkpoint import checkpoint

SLOPE = 0.25


def with_cond(x, w):
    return torch.cond(x.sum() > -99, lambda t: (t @ w).tanh() * 2, lambda t: t.sin(), (x,))


def with_while_loop(x, w):
    def turn(count, state):
        return count + 1, (state @ w).tanh() + 1

    return torch.while_loop(lambda count, _: count < 3, turn, (torch.tensor(0), x))[1]


def with_scan(x, w):
    def cell(state, item):
        state = (state @ w + item).tanh()
        return state, state * 2

    return scan(cell, torch.zeros(x.shape[1]), x)[1]


def with_associative_scan(x, _w):
    return associative_scan(lambda a, b: (a + b).tanh() * 3, x, 0)


def with_checkpoint(x, w):
    return checkpoint(lambda t: (t @ w).relu().tanh() + t, x, use_reentrant=False)


def with_flex_attention(x, w):
    def score_mod(score, _b, h, row, column):
        return (score * w[0][h]).tanh() - SLOPE * (row - column).abs()

    mask = create_block_mask(lambda _b, _h, row, column: row >= column, None, None, 4, 4, "cpu")
    heads = x.view(4, 2, 3).transpose(0, 1)[None]
    return flex_attention(heads, heads * 2, heads + 1, score_mod, mask)


class Damped(torch.autograd.Function):
    @staticmethod
    def forward(context, x, scale):
        context.save_for_backward(x)
        return x * scale

    @staticmethod
    def backward(context, gradient):
        (x,) = context.saved_tensors
        return gradient * x.tanh() * SLOPE, None


def with_function(x, w):
    return Damped.apply(x @ w, 3.0)


@torch.library.custom_op("mine::squash", mutates_args=())
def squash(x: torch.Tensor) -> torch.Tensor:
    return x.tanh() * SLOPE


@squash.register_fake
def _(x):
    return torch.empty_like(x)


squash.register_autograd(lambda _context, gradient: gradient * 2)


def with_custom_op(x, w):
    return squash(x @ w)


def buried(region):
    return lambda x, w: (region((x * 2).sin() + 1, w).exp() - 1).sum(-1)
