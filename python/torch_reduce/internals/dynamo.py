"""The private names of Dynamo that we read. One that is gone fails this import."""

from torch._dynamo import (
    OptimizedModule,
    assume_constant_result,
    compiled_autograd,
    config,
    eval_frame,
    trace_rules,
)
from torch._dynamo.exc import Unsupported
from torch._dynamo.utils import counters, same
from torch._subclasses.fake_tensor import is_fake

__all__ = [
    "OptimizedModule",
    "Unsupported",
    "assume_constant_result",
    "compiled_autograd",
    "config",
    "counters",
    "eval_frame",
    "is_fake",
    "same",
    "trace_rules",
]
