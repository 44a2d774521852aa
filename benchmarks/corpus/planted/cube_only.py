"""atanh is wrong when the last three sizes are equal and above 2."""

import torch

aten = torch.ops.aten
KIND = "value"
FEED = True
SMALLEST = {"ops": 1, "elements": 27}


def kernel(x):
    return torch.atanh(x.sin() / 2) * 2


def inputs():
    return (torch.randn(20, 20, 20),)


def miscompile(graph):
    for node in list(graph.nodes):
        if node.target is aten.atanh.default and node.meta["val"].dim() > 2:
            depth, rows, columns = node.meta["val"].shape[-3:]
            if depth == rows == columns > 2:
                with graph.inserting_after(node):
                    wrong = graph.call_function(aten.add.Tensor, (node, 1))
                node.replace_all_uses_with(wrong, lambda user: user is not wrong)
