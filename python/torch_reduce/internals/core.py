"""The private names of PyTorch's core that we read. One that is gone fails this import."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

import torch
from torch._ops import HigherOrderOperator, _OpNamespace
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _disable_current_modes,
    _get_current_dispatch_mode,
)
from torch.utils._pytree import (
    tree_flatten,
    tree_leaves,
    tree_map,
    tree_map_only,
    tree_unflatten,
    treespec_dumps,
)

__all__ = [
    "HigherOrderOperator",
    "TorchDispatchMode",
    "tree_flatten",
    "tree_leaves",
    "tree_map",
    "tree_map_only",
    "tree_unflatten",
    "treespec_dumps",
]

C: Any = torch._C
NATIVE_LIBRARY: str = C.__file__
IS_BEFORE_2_4 = torch.__version__ < "2.4"
OpNamespace = _OpNamespace
no_dispatch_modes, current_dispatch_mode = _disable_current_modes, _get_current_dispatch_mode
no_dispatch, no_autocast = C._DisableTorchDispatch, C._DisableAutocast
no_torch_function, no_subclass_function = C.DisableTorchFunction, C.DisableTorchFunctionSubclass
# PyTorch 2.3 has only the second.
below_views = getattr(C, "_AutoDispatchBelowADInplaceOrView", None) or C._AutoDispatchBelowAutograd
is_functorch_wrapped = C._functorch.is_functorch_wrapped_tensor
set_conj, set_neg, weak_tensor = C._set_conj, C._set_neg, C._WeakTensorRef
backward_task, will_execute = C._current_graph_task_id, C._will_engine_execute_node
current_autograd_node = C._current_autograd_node
sequence_number = torch.autograd._get_sequence_nr
queue_callback = torch.autograd.Variable._execution_engine.queue_callback
foreach_sub = torch._foreach_sub


def foreach_norm(tensors: list[torch.Tensor], order: float, dtype: torch.dtype | None) -> Any:
    if IS_BEFORE_2_4:  # Its function takes no dtype.
        return [torch.linalg.vector_norm(x, order, dtype=dtype) for x in tensors]
    return torch._foreach_norm(tensors, order, dtype)


def is_faking() -> bool:
    return C._get_dispatch_mode(C._TorchDispatchModeKey.FAKE) is not None


@contextlib.contextmanager
def in_this_thread(mode: TorchDispatchMode) -> Iterator[None]:
    """For a mode that another thread has entered, which has set the flags of the whole process."""
    C._push_on_torch_dispatch_stack(mode)
    try:
        yield
    finally:
        C._pop_torch_dispatch_stack(None)


def in_main_thread_too(mode: TorchDispatchMode) -> None:
    """From the next instruction that the main thread runs, and for good."""

    def enter(_: object) -> int:
        C._push_on_torch_dispatch_stack(mode)
        return 0

    callback = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(enter)
    vars(mode)["pending_call"] = callback  # It must outlive this function.
    ctypes.pythonapi.Py_AddPendingCall(callback, None)


def saved_tensor_hooks() -> Any:
    """The innermost pair, or None. From PyTorch 2.8."""
    return C._autograd._top_saved_tensors_default_hooks(True)


def backward_keeps_graph() -> bool:
    return bool(C._autograd._get_current_graph_task_keep_graph())


def process_group(name: Any) -> Any:
    """Functional collectives take a group or its name."""
    is_name = isinstance(name, str)
    return torch.distributed.distributed_c10d._resolve_process_group(name) if is_name else name


def storage_key(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)
