"""avg_pool2d is wrong when its window, wider than 3, divides a larger width."""

import torch

aten = torch.ops.aten
KIND = "value"
FEED = True
SMALLEST = {"ops": 1, "elements": 8}


def kernel(x):
    return torch.nn.functional.avg_pool2d(x.sin(), (1, 23), 1) * 2


def inputs():
    return (torch.randn(2, 3, 161),)


def miscompile(graph):
    for node in list(graph.nodes):
        if node.target is aten.avg_pool2d.default:
            width, window = node.args[0].meta["val"].size(-1), node.args[1][-1]
            if width % window == 0 and width > window > 3:
                with graph.inserting_after(node):
                    wrong = graph.call_function(aten.add.Tensor, (node, 1))
                node.replace_all_uses_with(wrong, lambda user: user is not wrong)
