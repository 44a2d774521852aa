"""tanh is wrong when the last size is 130 or more."""

import torch

aten = torch.ops.aten
KIND = "value"
FEED = True
SMALLEST = {"ops": 1, "elements": 130}


def kernel(x):
    return torch.tanh(x * 0.5) * 2


def inputs():
    return (torch.randn(3, 8, 1026),)


def miscompile(graph):
    for node in list(graph.nodes):
        if node.target is aten.tanh.default and node.meta["val"].dim() > 0:
            if node.meta["val"].size(-1) >= 130:
                with graph.inserting_after(node):
                    wrong = graph.call_function(aten.add.Tensor, (node, 1))
                node.replace_all_uses_with(wrong, lambda user: user is not wrong)
