"""Each name of PyTorch's or Triton's that we replace. Importing this imports neither.

An assignment to a name that a release has dropped would succeed and do nothing, and so could
change a verdict unseen. Here it raises.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Callable

from ..common.errors import Unusable


def hooking(hook: Callable[..., Any], original: Any) -> Callable[..., Any]:
    @functools.wraps(original, updated=())
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    return hooked


@dataclass(frozen=True)
class Patch:
    module: str
    path: str
    purpose: str
    since: str = "2.3"  # An older PyTorch may lack it, and then does without.

    def owner(self) -> Any:
        """None if this PyTorch is too old to have it."""
        *owners, name = self.path.split(".")
        try:
            owner = functools.reduce(getattr, owners, importlib.import_module(self.module))
            getattr(owner, name)
        except (ImportError, AttributeError) as error:
            version = importlib.import_module("torch").__version__
            if version < self.since:  # PyTorch's own type compares as a version.
                return None
            raise Unusable(
                f"PyTorch {version} has no {self.module}.{self.path}, which torch-reduce needs "
                f"{self.purpose}. Upgrade torch-reduce, or name another PyTorch with --python"
            ) from error
        return owner

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    def replace(self, value: Any) -> None:
        if (owner := self.owner()) is not None:
            setattr(owner, self.name, value)

    def around(self, hook: Callable[..., Any]) -> None:
        """From now on, each call goes to `hook`, which gets the original before the arguments."""
        self.replace(hooking(hook, getattr(self.owner(), self.name, None)))

    @contextlib.contextmanager
    def restored(self) -> Iterator[Patch]:
        """Undoes what is done to it in the block."""
        before = inspect.getattr_static(self.owner(), self.name, None)
        try:
            yield self
        finally:
            self.replace(before)


DYNAMO, INDUCTOR = "torch._dynamo", "torch._inductor"
CALLS, CACHES = "to see all compiled code", "to keep caches from changing a verdict"
GRAPHS, CAUSES = "to capture a graph", "to find a cause or a workaround"
SPEED = "to start and end its processes quickly"

# fmt: off
OPTIMIZE = Patch(f"{DYNAMO}.eval_frame", "OptimizeContext.__call__", CALLS)
CALL_COMPILER = Patch(f"{DYNAMO}.output_graph", "OutputGraph.call_user_compiler", CALLS)
RUN_BACKWARD = Patch("torch.autograd", "_engine_run_backward", CALLS)
FULLGRAPH_CAPTURE = Patch(f"{DYNAMO}.convert_frame", "fullgraph_capture", CALLS, "2.11")
CALL_PRECOMPILED = Patch(f"{DYNAMO}.aot_compile", "AOTCompiledFunction.__call__", CALLS, "2.11")
SERVE_PRECOMPILED = Patch(f"{DYNAMO}.aot_compile", "AOTCompiledFunction._serve", CALLS, "2.16")
MAKE_PACKAGE = Patch(INDUCTOR, "aoti_compile_and_package", CALLS, "2.8")
LOAD_PACKAGE = Patch(INDUCTOR, "aoti_load_package", CALLS, "2.8")
CALL_SCRIPT_FUNCTION = Patch("torch._C", "ScriptFunction.__call__", CALLS)
CALL_SCRIPT_METHOD = Patch("torch._C", "ScriptMethod.__call__", CALLS)
FREEZE = Patch("torch._C", "_freeze_module", CALLS)
FOLD_FROZEN = Patch("torch._C", "_jit_pass_optimize_frozen_graph", CALLS)
OPTIMIZE_FROZEN = Patch("torch._C", "_jit_pass_optimize_for_inference", CALLS)
TRACE_FUNCTION = Patch("torch._C", "_create_function_from_trace", CALLS)
TRACE_METHOD = Patch("torch._C", "ScriptModule._create_method_from_trace", CALLS)
END_CUDA_GRAPH = Patch("torch.cuda", "CUDAGraph.capture_end", CALLS)
REPLAY_CUDA_GRAPH = Patch("torch.cuda", "CUDAGraph.replay", CALLS)
CALL_HIGHER_ORDER_OP = Patch("torch._ops", "HigherOrderOperator.__call__", GRAPHS)
CALL_MODULE = Patch("torch.nn", "Module._call_impl", "to reduce a library's modules")
LAUNCH = Patch("triton.runtime.jit", "JITFunction.run", GRAPHS)
INTERPRET = Patch("triton.runtime.interpreter", "InterpretedFunction.run", GRAPHS)
CALL_JIT_FUNCTION = Patch("triton.runtime.jit", "JITFunction.__call__", CAUSES)
MAKE_CUBIN = Patch("triton.backends.nvidia.compiler", "CUDABackend.make_cubin", CAUSES, "2.8")
FX_GRAPH_CACHE = Patch(f"{INDUCTOR}.codecache", "FxGraphCache._get_tmp_dir", CACHES)
AUTOGRAD_CACHE = Patch("torch._functorch._aot_autograd.autograd_cache", "AOTAutogradCache._get_tmp_dir", CACHES, "2.8")  # noqa: E501
AUTOTUNE_CACHE = Patch(f"{INDUCTOR}.codecache", "CacheBase.get_local_cache_path", CACHES)
RUN_CXX = Patch(f"{INDUCTOR}.cpp_builder", "run_compile_cmd", CACHES, "2.8")
PROBE_ISA = Patch(f"{INDUCTOR}.cpu_vec_isa", "VecISA.check_build", SPEED, "2.8")
TIME_GUARDS = Patch(f"{DYNAMO}.guards", "profile_guard_manager", SPEED, "2.8")
END_POOL = Patch(f"{INDUCTOR}.compile_worker.subproc_pool", "SubprocPool.shutdown", SPEED, "2.8")
COUNT_WITH_NVML = Patch("torch.cuda", "_device_count_nvml", SPEED)
COUNT_WITH_AMDSMI = Patch("torch.cuda", "_device_count_amdsmi", SPEED, "2.8")
TRACE_FRAME = Patch(f"{DYNAMO}.symbolic_convert", "InstructionTranslatorBase.__init__", CAUSES)
APPLY_MODULE_PASS = Patch("torch.fx.passes.graph_transform_observer", "GraphTransformObserver.apply_gm_pass", CAUSES, "2.8")  # noqa: E501
APPLY_GRAPH_PASS = Patch("torch.fx.passes.graph_transform_observer", "GraphTransformObserver.apply_graph_pass", CAUSES, "2.8")  # noqa: E501
LOWER = Patch(f"{INDUCTOR}.graph", "GraphLowering.call_function", CAUSES)
LOAD_CXX = Patch(f"{INDUCTOR}.async_compile", "AsyncCompile.cpp_pybinding", CAUSES, "2.8")
LOWER_NODE = Patch(f"{INDUCTOR}.graph", "GraphLowering.run_node", CAUSES)
COMPILE_MODULE = Patch(f"{INDUCTOR}.graph", "GraphLowering.compile_to_module", CAUSES)
APPLY_LOWERING_PATTERN = Patch(f"{INDUCTOR}.pattern_matcher", "LoweringPatternEntry.apply", CAUSES)
APPLY_GRAPH_PATTERN = Patch(f"{INDUCTOR}.pattern_matcher", "GraphPatternEntry.apply", CAUSES)
APPLY_REPLACEMENT = Patch(f"{INDUCTOR}.pattern_matcher", "ReplacementPatternEntry.apply", CAUSES)
BISECT = Patch(f"{INDUCTOR}.compiler_bisector", "CompilerBisector.disable_subsystem", CAUSES, "2.8")
SAVE_CODE = Patch(f"{INDUCTOR}.graph", "GraphLowering.save_output_code", CAUSES, "2.8")
# fmt: on

ALL = [each for each in list(globals().values()) if isinstance(each, Patch)]
