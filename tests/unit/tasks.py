"""The unit tests' setup file: further tasks for their workers."""

import torch

from torch_reduce.torchscript.capturing import own_results
from torch_reduce.worker.eager import TASKS
from torch_reduce.worker.evaluating import run


def script(request):
    torch.jit.CompilationUnit(request["text"]).forward.save(request["file"])
    return {}


def results(request):
    outputs = [output.double().flatten() for output in run(request, request["outputs"])]
    return {"results": [[x if abs(x) < torch.inf else str(x) for x in o.tolist()] for o in outputs]}


def devices(request):
    return {"devices": [str(result.device) for result in own_results(request["source"])]}


TASKS.update(script=script, results=results, devices=devices)
