"""Which accelerators this host has, by the names that a matrix takes."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from imagegen.catalog import Catalog
from imagegen.families.names import arch_of
from imagegen.runtime import devices, sysroot, tools


@dataclass(frozen=True)
class Hardware:
    """`models` has one entry for each device that could be named: a card, an architecture or a chip."""

    models: tuple[str, ...] = ()
    driver: str | None = None


def find_hardware(vendor: str, catalog: Catalog) -> Hardware:
    probe = _PROBES.get(vendor)
    return probe(vendor, catalog) if probe and devices.detect_vendor() in (vendor, "cpu") else Hardware()


def _version(text: str) -> str | None:
    found = re.search(r"\b\d+\.\d+(\.\w+)*", text)
    return found[0] if found else None


def _card(model: str, vendor: str, catalog: Catalog) -> str | None:
    """The catalog's name within a driver's longer one, such as `NVIDIA A100-SXM4-80GB`."""
    names = [name for row in catalog.gpus(vendor).values() for name in row.names]
    fitting = [name for name in names if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", model, re.IGNORECASE)]
    return max(fitting, key=len) if fitting else arch_of(model, vendor, catalog)


def _nvidia(vendor: str, catalog: Catalog) -> Hardware:
    files = (f"/proc/driver/nvidia/gpus/{device.pci}/information" for device in devices.discover(vendor))
    cards = [_card(sysroot.fields(file).get("Model", ""), vendor, catalog) for file in files]
    driver = _version(sysroot.read("/sys/module/nvidia/version") or sysroot.read("/proc/driver/nvidia/version"))
    if not all(cards) and not sysroot.root():
        # Sandboxes have no /proc/driver, and a card that the catalog lacks still has a compute capability.
        query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
        if rows := [line.split(", ") for line in tools.output_of(query).splitlines() if line.count(", ") == 2]:
            cards = [_card(name, vendor, catalog) or arch_of(arch, vendor, catalog) for name, arch, _ in rows]
            driver = _version(rows[0][2])
    return Hardware(tuple(filter(None, cards)), driver)


def _kfd(vendor: str, catalog: Catalog) -> Hardware:
    """kfd gives gfx90a as 90010: the major, then two digits each for the minor and the stepping."""
    versions = [gpu.get("gfx_target_version", "") for gpu in devices.kfd_gpus()]
    numbers = [int(version) for version in versions if version.isdecimal() and int(version) >= 10000]
    archs = [f"gfx{number // 10000}{number // 100 % 100:x}{number % 100:x}" for number in numbers]
    # Beside a card that the catalog knows, another one is the processor's own graphics.
    return Hardware(tuple([arch for arch in archs if arch in catalog.gpus(vendor)] or archs))


def _ascend(vendor: str, catalog: Catalog) -> Hardware:
    """By PCI id, since npu-smi calls both a first-generation chip and an A3 `Ascend910`."""
    chips = {row.pci: chip for chip, row in catalog.chips.items() if row.pci}
    ids = (
        ":".join(sysroot.read(f"/sys/bus/pci/devices/{address}/{part}")[2:] for part in ("vendor", "device"))
        for address in sysroot.listdir("/sys/bus/pci/devices")
    )
    driver = sysroot.fields("/usr/local/Ascend/driver/version.info", "=").get("Version", "")
    return Hardware(tuple(chips[pci] for pci in ids if pci in chips), _version(driver))


_PROBES: dict[str, Callable[[str, Catalog], Hardware]] = {
    "nvidia": _nvidia,
    "amd": _kfd,
    "hygon": _kfd,
    "ascend": _ascend,
}
