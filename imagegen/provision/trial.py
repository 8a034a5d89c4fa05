"""Try a built image from the inside: versions, imports, and an optimizer step where the hardware allows.

Sent to the job's Python as one file, so it imports nothing beside it. The last line of its output is the result.
"""

from __future__ import annotations

import ctypes
import functools
import glob
import importlib
import importlib.util
import json
import os
import re
import sys
import traceback
from typing import Any, Callable

_DRIVER = re.compile(r"libcuda\.so|libnvidia-|libascend_hal|libhccl|libhsa-runtime|libhydmi|libgalaxyhip")
_SHARED_OP = "pin_memory"  # other ops use its symbols
_OPTIMIZERS = {
    "cpu_adam": ("deepspeed.ops.adam", "DeepSpeedCPUAdam", False),
    "cpu_lion": ("deepspeed.ops.lion", "DeepSpeedCPULion", False),
    "cpu_adagrad": ("deepspeed.ops.adagrad", "DeepSpeedCPUAdagrad", False),
    "fused_adam": ("deepspeed.ops.adam", "FusedAdam", True),
    "fused_lamb": ("deepspeed.ops.lamb", "FusedLamb", True),
    "fused_lion": ("deepspeed.ops.lion", "FusedLion", True),
}


class Skipped(Exception):
    pass


def _same_version(module: str, expected: str | None) -> str:
    actual = str(importlib.import_module(module).__version__)
    numbers = re.findall(r"\d+", re.split(r"[a-z+]", expected or "")[0])
    if re.findall(r"\d+", actual)[: len(numbers)] != numbers:
        raise AssertionError(f"is version {actual}, not {expected}")
    return actual


def _torch_device() -> str:
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "npu" if hasattr(torch, "npu") and torch.npu.is_available() else "cpu"


def _torch_step(make_optimizer: Callable[..., Any], device: str) -> str:
    import torch

    weights = torch.nn.Parameter(torch.ones(1024, device=device))
    optimizer = make_optimizer([weights], lr=0.1)
    before = weights.square().sum()
    before.backward()
    optimizer.step()
    if not weights.square().sum() < before:
        raise AssertionError("the step did not lower the loss")
    return f"on {device}"


def _op_step(op: str, accelerator: str) -> str:
    module, name, on_device = _OPTIMIZERS[op]
    device = _torch_device() if on_device and accelerator != "cpu" else "cpu"
    if accelerator != "cpu" and _torch_device() == "cpu":
        raise Skipped("no device here, and DeepSpeed was built for one")
    return _torch_step(getattr(importlib.import_module(module), name), device)


def _framework_step(framework: str) -> str:
    module = importlib.import_module(framework)
    if framework == "torch":
        return _torch_step(module.optim.SGD, _torch_device())
    make = {"paddle": "to_tensor", "mindspore": "Tensor", "tensorflow": "constant"}[framework]
    values = getattr(module, make)([1.0, 2.0])
    total = values + values
    if hasattr(total, "numpy") and list(total.numpy()) != [2.0, 4.0]:
        raise AssertionError(f"1, 2 doubled gave {total}")
    return "a sum of tensors"


def _load_op(op: str, module: str) -> str:
    """Link a compiled op against this torch, without DeepSpeed's start-up, which would look for a device."""
    package = importlib.util.find_spec("deepspeed")
    root = os.path.dirname(os.path.dirname(str(package and package.origin)))
    path = glob.glob(os.path.join(root, *module.split(".")) + ".*so")[0]
    ctypes.CDLL(path, os.RTLD_NOW | (os.RTLD_GLOBAL if op == _SHARED_OP else os.RTLD_LOCAL))
    return "loads"


def main(plan: dict[str, Any]) -> None:
    results = []

    def attempt(name: str, action: Callable[[], str]) -> bool:
        try:
            status, detail = "passed", action()
        except Skipped as reason:
            status, detail = "skipped", str(reason)
        except Exception as error:
            traceback.print_exc()
            detail = f"{type(error).__name__}: {error}"
            status = "skipped" if not plan["hardware"] and _DRIVER.search(traceback.format_exc()) else "failed"
        results.append({"name": name, "status": status, "detail": detail[:400]})
        return status == "passed"

    promise: dict[str, Any] = {}
    if os.path.exists("/etc/imagegen/ops.json"):
        with open("/etc/imagegen/ops.json") as file:
            promise = json.load(file)
    framework = plan["framework"]
    if attempt(framework, lambda: _same_version(framework, plan["version"])):
        attempt(f"{framework} step", lambda: _framework_step(framework))
        for companion in filter(
            importlib.util.find_spec, ("torchvision", "torchaudio") if framework == "torch" else ()
        ):
            attempt(companion, functools.partial(_same_version, companion, None))
        for op, module in sorted(promise.get("modules", {}).items(), key=lambda item: item[0] != _SHARED_OP):
            attempt(op, functools.partial(_load_op, op, module))
            if op in _OPTIMIZERS:
                attempt(f"{op} step", functools.partial(_op_step, op, promise["accelerator"]))
        if plan["deepspeed"]:
            attempt("deepspeed", lambda: _same_version("deepspeed", promise.get("version")))
    print("\n" + json.dumps(results))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
