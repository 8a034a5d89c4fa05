"""Stand-ins for torch's umbrella headers, which include only the parts that a source uses.

Most of an op's compile time goes into declarations that it never names: thousands of operators, the dispatcher,
torch::nn. Leaving a declaration out cannot be missed in silence; it is a compile error, and the source is then
compiled with the real headers.
"""

from __future__ import annotations

import re
from typing import Iterable

from .scan import Sources

# torch's own switch, under which its headers include single operators in place of all.
FLAGS = ("-DAT_PER_OPERATOR_HEADERS",)

# Sources with these names need most of torch anyway.
_WHOLE_TORCH = {"TORCH_LIBRARY", "TORCH_LIBRARY_IMPL", "TORCH_LIBRARY_FRAGMENT", "Dispatcher", "IValue", "c10d"}
_WHOLE_TORCH_SPACES = {"autograd", "jit", "nn", "optim", "python", "functionalization"}
_BINDINGS = {"PYBIND11_MODULE", "pybind11", "py", "PyObject"}
_STREAM_API = {
    "CUDAStream",
    "CUDAGuard",
    "OptionalCUDAGuard",
    "CUDAStreamGuard",
    "getCurrentCUDAStream",
    "getDefaultCUDAStream",
    "getStreamFromPool",
    "detail",
}
# math.h puts the float overloads into the global namespace, as Python.h does for the real header.
_STANDARD = ["algorithm", "array", "cassert", "cmath", "math.h", "cstring", "functional", "iostream", "limits", "map"]
_STANDARD += ["memory", "mutex", "sstream", "string", "unordered_map", "vector"]
_THREADS = ["atomic", "chrono", "condition_variable", "thread"]


def _including(headers: Iterable[str], optional: Iterable[str] = ()) -> str:
    lines = ["#pragma once", *(f"#include <{header}>" for header in headers)]
    for header in optional:
        lines += [f"#if __has_include(<{header}>)", f"#include <{header}>", "#endif"]
    return "\n".join(lines) + "\n"


def headers(sources: Sources, gpu: bool) -> dict[str, str]:
    """The text of each stand-in by the name that it shadows; none where they do not apply."""
    named = set(re.findall(r"\b(?:at|torch)::(\w+)", sources.code))
    if not sources.use_torch or not sources.complete or sources.names & _WHOLE_TORCH or named & _WHOLE_TORCH_SPACES:
        return {}

    aten = ["ATen/core/Tensor.h", "ATen/DeviceGuard.h", "ATen/Dispatch.h"]
    if not gpu or "torch/extension.h" in sources.external:
        aten.append("ATen/TensorOperators.h")
    if "indexing" in named:
        aten.append("ATen/TensorIndexing.h")
    operators = [f"ATen/ops/{name}.h" for name in sorted(named) if name.islower()]
    stand_ins = {"ATen/ATen.h": _including(aten, operators), "torch/library.h": ""}
    if "numel" in named:
        # The one function in use that has no header of its own.
        stand_ins["ATen/ATen.h"] += "namespace at { inline int64_t numel(const Tensor& t) { return t.numel(); } }\n"

    # pybind.h has all the type casters of torch/extension.h, whose absence would show only at run time.
    bindings = ["torch/csrc/utils/pybind.h"] if sources.names & _BINDINGS else []
    stand_ins["torch/extension.h"] = _including(["Python.h", *_STANDARD, *_THREADS, "torch/types.h", *bindings])

    if set(re.findall(r"\bat::cuda::(\w+)", sources.code)) <= _STREAM_API:
        tensor = ["ATen/core/Tensor.h"] if "Tensor" in sources.names else []
        checks = ["cublas_v2.h", "c10/util/Exception.h", "c10/cuda/CUDAException.h"]
        stand_ins["ATen/cuda/Exceptions.h"] = _including(checks) + "#define AT_CUDA_CHECK(EXPR) C10_CUDA_CHECK(EXPR)\n"
        stream = ["cuda_runtime_api.h", "c10/cuda/CUDAStream.h", "ATen/cuda/Exceptions.h"]
        stand_ins["ATen/cuda/CUDAContext.h"] = _including([*_STANDARD, *stream, *tensor])
    return stand_ins
