"""atanh is wrong when the rows, more than 2, divide a larger number of columns."""

import torch

aten = torch.ops.aten
KIND = "value"
FEED = True
SMALLEST = {"ops": 1, "elements": 18}


def kernel(x):
    return torch.atanh(x.sin() / 2) * 2


def inputs():
    return (torch.randn(2, 37, 259),)


def miscompile(graph):
    for node in list(graph.nodes):
        if node.target is aten.atanh.default and node.meta["val"].dim() > 1:
            rows, columns = node.meta["val"].shape[-2:]
            if columns % rows == 0 and columns > rows > 2:
                with graph.inserting_after(node):
                    wrong = graph.call_function(aten.add.Tensor, (node, 1))
                node.replace_all_uses_with(wrong, lambda user: user is not wrong)
