"""Try a built image in a container, with the host's devices if it has them."""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from imagegen.engine.buildx import Builder
from imagegen.engine.client import EngineInfo
from imagegen.image import Image
from imagegen.render.devices import every_numbered, granting_variable
from imagegen.render.dockerfile import base_of
from imagegen.runtime import sysroot

_SCRIPT = Path(__file__).parent.parent / "provision" / "trial.py"
_SECONDS = 900


@dataclass(frozen=True)
class Check:
    name: str
    status: str  # passed, skipped or failed
    detail: str


def _device_options(image: Image, info: EngineInfo) -> list[str]:
    devices = image.stack.devices
    if devices.cdi_kind in info.cdi_kinds:
        return [f"--device={devices.cdi_kind}=all"]
    if devices.driver:
        present = devices.driver in info.runtimes and (info.remote or sysroot.exists(f"/proc/driver/{devices.driver}"))
        return ["--gpus=all"] if present else []
    if info.remote or not devices.paths or not all(map(sysroot.exists, devices.paths)):
        return []
    paths = [*devices.paths, *[path for path in every_numbered(devices) if sysroot.exists(path)][:1]]
    mounts = [mount for mount in devices.mounts if sysroot.exists(mount.partition(":")[0])]
    return [*(f"--device={path}" for path in paths), *(f"--volume={mount}" for mount in mounts), "--user=0"]


def try_image(builder: Builder, image: Image, ref: str, on_line: Callable[[str], object]) -> list[Check]:
    engine, stack = builder.engine, image.stack
    if engine.info.platform not in image.settings.platform:
        return [Check("container test", "skipped", f"this engine is {engine.info.platform}")]
    devices = _device_options(image, engine.info)
    environment = dict(stack.devices.env if devices else {})
    if not devices:
        environment.update({name: value for name, value in stack.build_env.items() if "$" not in value})
        # The default runtime may be NVIDIA's, which would refuse to start without a GPU.
        environment.update({granting_variable(stack.devices): "void"} if stack.devices.driver else {})
    # With a base of the user's own, or a torch that may move, the catalog's version is no promise.
    promised = (
        (stack.installs or (not image.settings.base and base_of(image) == stack.base))
        and not image.settings.unpin
        and "base-differs" not in image.settings.allow
    )
    plan = {
        "framework": stack.framework,
        "version": stack.versions.get(stack.framework) if promised else None,
        "deepspeed": bool(image.settings.deepspeed) and (bool(devices) or stack.accelerator != "npu"),
        "hardware": bool(devices) or stack.accelerator == "cpu",
    }
    name = f"imagegen-trial-{uuid.uuid4().hex[:12]}"
    command = [engine.program, "run", "--rm", "--pull=never", "--network=none", f"--name={name}", *devices]
    command += engine.info.with_devices if devices else ()
    command += [f"--env={key}={value}" for key, value in environment.items()]
    command += [ref, "timeout", "--kill-after=5", str(_SECONDS), "python", "-c", _SCRIPT.read_text(), json.dumps(plan)]
    checks, last = None, ""
    with builder.process(command, {}) as process:
        for line in process.stdout or ():
            on_line(line.rstrip("\n"))
            last = line.strip() or last
            if line.startswith('[{"name"'):
                checks = [Check(**entry) for entry in json.loads(line)]
        code = process.wait()
    if builder.stopped:
        engine.run("rm", "--force", name)
    return checks or [Check("container test", "failed", f"ended with code {code}: {last}")]
