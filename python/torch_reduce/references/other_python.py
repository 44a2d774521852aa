import inspect
import io
import pickle
import subprocess
from typing import Any

import torch

SERVER = """
import io, math, pickle, sys, torch, torch.nn.functional as F
aten, answers, sys.stdout = torch.ops.aten, sys.stdout.buffer, sys.stderr
while sys.stdin.buffer.peek(1):
    source, args, seed = torch.load(io.BytesIO(pickle.load(sys.stdin.buffer)), weights_only=False)
    exec(source)
    torch.manual_seed(seed)
    try:
        torch.save((f(*args), args, ""), answer := io.BytesIO())
    except Exception as error:
        torch.save((None, (), repr(error)), answer := io.BytesIO())
    pickle.dump(answer.getvalue(), answers)
    answers.flush()
"""


def interpreter(python: str) -> Any:
    """A function that runs the `f` of some source there."""
    process: Any = subprocess.Popen([python, "-c", SERVER], stdin=-1, stdout=-1)

    def call(source: str, *args: Any) -> Any:
        torch.save((source, args, torch.initial_seed()), request := io.BytesIO())
        pickle.dump(request.getvalue(), process.stdin)
        process.stdin.flush()
        answer = io.BytesIO(pickle.load(process.stdout))
        result, afterwards, error = torch.load(answer, weights_only=False)
        if error:
            raise RuntimeError(f"the reference raises {error}")
        for x, y in zip(args, afterwards):
            if isinstance(x, torch.Tensor):
                x.untyped_storage().copy_(y.untyped_storage())
        return result

    return call


def in_other_python(f: Any, python: str) -> Any:
    call = interpreter(python)
    return lambda *args: call(inspect.getsource(f), *args)
