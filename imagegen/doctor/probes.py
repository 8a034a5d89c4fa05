"""Reads this host's accelerators and disk, or those of the tree in IMAGEGEN_SYSROOT, and judges nothing."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from imagegen.engine import cdi
from imagegen.runtime import devices, sysroot
from imagegen.runtime.tools import output_of

_VERSION = r"(\d{1,4}(?:\.\w{1,12}){1,4})"
# Where each vendor's driver tells its version; the first that does wins.
_DRIVER_FILES = {
    "nvidia": (
        ("/proc/driver/nvidia/version", rf"NVRM version:.*? {_VERSION}"),
        ("/sys/module/nvidia/version", _VERSION),
    ),
    "amd": (("/sys/module/amdgpu/version", _VERSION),),
    "hygon": (("/sys/module/hydcu/version", _VERSION),),
    "ascend": (("/usr/local/Ascend/driver/version.info", rf"(?m)^Version={_VERSION}"),),
}
_NVIDIA_HOOK = "nvidia-container-runtime-hook"


@dataclass(frozen=True)
class Hardware:
    vendor: str  # cpu where there is no accelerator
    count: int = 0
    driver: str | None = None
    cdi_kinds: frozenset[str] = frozenset()
    has_hook: bool = False  # what `docker run --gpus` calls


def hardware() -> Hardware:
    vendor = devices.detect_vendor()
    if vendor == "cpu" and _nvidia_on_the_bus():
        vendor = "nvidia"  # whose driver is not loaded, then
    has_hook = sysroot.exists(f"/usr/bin/{_NVIDIA_HOOK}") or bool(not sysroot.root() and shutil.which(_NVIDIA_HOOK))
    return Hardware(vendor, len(devices.discover(vendor)), _driver(vendor), cdi.kinds(), has_hook)


def _nvidia_on_the_bus() -> bool:
    folders = (f"/sys/bus/pci/devices/{address}" for address in sysroot.listdir("/sys/bus/pci/devices"))
    return any(sysroot.read(f"{f}/vendor") == "0x10de" and sysroot.read(f"{f}/class")[:4] == "0x03" for f in folders)


def _driver(vendor: str) -> str | None:
    for name, pattern in _DRIVER_FILES.get(vendor, ()):
        if found := re.search(pattern, sysroot.read(name)):
            return found[1]
    if vendor == "nvidia" and not sysroot.root():  # sandboxes and WSL have neither file
        found = re.match(_VERSION, output_of(["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]))
        return found[1] if found else None
    return None


def missing(paths: tuple[str, ...]) -> list[str]:
    return [path for path in paths if not sysroot.exists(path)]


def free_bytes(folder: str) -> int | None:
    """The engine's folder is often root's alone, so the nearest one above it that answers stands in."""
    for place in (Path(folder), *Path(folder).parents) if folder and not sysroot.root() else ():
        try:
            return shutil.disk_usage(place).free
        except OSError:
            continue
    return None
