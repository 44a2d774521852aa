"""The state of the process that a call depends on: modes, and the streams of random numbers."""

from __future__ import annotations

import contextlib
import random
import sys
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import torch

from ..capture.recorder import present_autocast
from ..internals.core import C, backward_task, no_autocast

ATTENTION_KERNELS = ("flash", "mem_efficient", "math", "cudnn")
# The host's streams that we may put back. That repeats what other threads have drawn meanwhile.
HOST_STREAMS: ContextVar[tuple[str, ...]] = ContextVar("host_streams", default=("torch", "python"))


def is_capturing() -> bool:
    """Whether kernels are only being recorded in a CUDA graph."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def is_in_backward() -> bool:
    return bool(backward_task() != -1)


def wait_for_gpu() -> None:
    if torch.cuda.is_initialized() and not is_capturing():
        torch.cuda.current_stream().synchronize()


def torch_streams() -> list[torch.Tensor]:
    has_gpu = torch.cuda.is_initialized() and not is_capturing()
    has_cpu = "torch" in HOST_STREAMS.get()
    of_cpu = torch.get_rng_state() if has_cpu else torch.empty(0, device="cpu")
    return [of_cpu, *([torch.cuda.get_rng_state()] if has_gpu else [])]


def same_streams(first: list[torch.Tensor], second: list[torch.Tensor]) -> bool:
    return all(map(torch.equal, first, second))


def set_torch_streams(wanted: list[torch.Tensor], now: list[torch.Tensor]) -> None:
    for setter, ours, theirs in zip((torch.set_rng_state, torch.cuda.set_rng_state), wanted, now):
        if not torch.equal(ours, theirs):
            setter(ours)


class Streams:
    def __init__(self) -> None:
        self.torch = torch_streams()
        has_python = "python" in HOST_STREAMS.get()
        self.python: Any = has_python and random.getstate()
        self.numpy_module: Any = has_python and sys.modules.get("numpy.random")
        self.numpy_state = self.numpy_module and self.numpy_module.get_state()
        self.numpy = self.numpy_state and [
            getattr(x, "tobytes", x.__str__)() for x in self.numpy_state
        ]

    def restore(self, now: Streams) -> None:
        """Only those that have moved, since other threads may be drawing from the rest."""
        set_torch_streams(self.torch, now.torch)
        if self.python != now.python:
            random.setstate(self.python)
        if self.numpy and self.numpy != now.numpy:
            self.numpy_module.set_state(self.numpy_state)

    def reseed(self, seed: int) -> None:
        if self.torch[0].numel():
            torch.default_generator.manual_seed(seed)
        if len(self.torch) > 1:
            torch.cuda.manual_seed(seed)
        if self.numpy:
            self.numpy_module.seed(seed)


def attention_kernels() -> list[bool]:
    return [getattr(torch.backends.cuda, f"{name}_sdp_enabled")() for name in ATTENTION_KERNELS]


def allow_attention_kernels(allowed: list[bool]) -> None:
    for name, is_allowed in zip(ATTENTION_KERNELS, allowed):
        getattr(torch.backends.cuda, f"enable_{name}_sdp")(is_allowed)


def may_have_saved_tensor_hooks() -> bool:
    top = getattr(C._autograd, "_top_saved_tensors_default_hooks", None)
    # An older PyTorch cannot say. There, torch.func refuses to run under any hooks.
    return top(True) is not None if top else is_in_checkpoint()


def is_in_checkpoint() -> bool:
    frames = traceback.walk_stack(None)
    return any(frame.f_globals.get("__name__") == "torch.utils.checkpoint" for frame, _ in frames)


def present_modes() -> dict[str, Any]:
    """Those that a call may leave changed."""
    return {
        "the grad mode": torch.is_grad_enabled(),
        "autocast": str(present_autocast()),
        "the default dtype": torch.get_default_dtype(),
    }


class GlobalState:
    def __init__(self) -> None:
        self.streams = Streams()
        self.grad_enabled = torch.is_grad_enabled()
        self.inference_mode = torch.is_inference_mode_enabled()
        self.autocast = present_autocast()
        self.default_dtype = torch.get_default_dtype()
        self.caches_casts = torch.is_autocast_cache_enabled()
        self.attention_kernels = attention_kernels()

    @contextlib.contextmanager
    def modes(self, *, caches_casts: bool = False) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.callback(allow_attention_kernels, attention_kernels())
            allow_attention_kernels(self.attention_kernels)
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(self.default_dtype)
            stack.enter_context(torch.inference_mode(self.inference_mode))
            stack.enter_context(torch.set_grad_enabled(self.grad_enabled))
            stack.enter_context(no_autocast())
            if self.autocast:
                # The cache would keep casts of clones, but Dynamo's guards need it as it was.
                caches = self.caches_casts and caches_casts
                stack.enter_context(torch.autocast(*self.autocast, cache_enabled=caches))
            if may_have_saved_tensor_hooks():
                # A checkpoint around the call counts the tensors that are saved.
                hooks = torch.autograd.graph.saved_tensors_hooks(torch.detach, lambda x: x)
                stack.enter_context(hooks)
            yield

    @contextlib.contextmanager
    def same_streams(
        self, seed: int | None = None, later: list[torch.Tensor] | None = None
    ) -> Iterator[None]:
        """As the call found them; or else seeded, or as PyTorch's were `later`."""
        outside = Streams()
        self.streams.restore(outside)
        if later is not None:
            set_torch_streams(later, self.streams.torch)
        elif seed is not None:
            outside.reseed(seed)
        try:
            yield
        finally:
            outside.restore(Streams())
