"""A setup file: Inductor's tanh is off by one."""

import torch
import torch._inductor.config

aten = torch.ops.aten


def miscompile(graph):
    for node in graph.find_nodes(op="call_function", target=aten.tanh.default):
        with graph.inserting_after(node):
            wrong = graph.call_function(aten.add.Tensor, (node, 1))
        node.replace_all_uses_with(wrong, lambda user, wrong=wrong: user is not wrong)


torch._inductor.config.post_grad_custom_post_pass = miscompile
