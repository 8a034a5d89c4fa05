"""The last step of a build: refuse an image that breaks a promise."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from . import packages, protection
from .packages import Refusal


def missing_ops(promised_by_base: Sequence[str]) -> list[str]:
    promise = packages.read_state("ops")
    deepspeed = packages.installed().get("deepspeed")
    if deepspeed is None:
        return [*promised_by_base, *promise.get("ops", ())]
    root = Path(str(deepspeed.locate_file("")))
    recorded = packages.constants(root / "deepspeed/git_version_info_installed.py").get("installed_ops", {})
    modules = promise.get("modules", {})
    return [
        *(op for op in promised_by_base if not recorded.get(op)),
        *(
            op
            for op, name in modules.items()
            if not recorded.get(op) or not any(root.glob(name.replace(".", "/") + ".*so"))
        ),
    ]


def check(required: Sequence[str], promised_by_base: Sequence[str], gone: Sequence[str]) -> None:
    installed = packages.installed()
    faults = [f"{name} is not installed" for name in required if packages.canonical(name) not in installed]
    advice = "a step brought it back, or it is the system's and takes `system_steps` to remove"
    faults += [f"{name} is in `uninstall` and still installed: {advice}" for name in gone if name in installed]
    faults += [f"{line} (`unpin` allows that)" for line in protection.moved()]
    faults += [f"the promised op {op} is not installed" for op in missing_ops(promised_by_base)]
    if faults:
        raise Refusal("; ".join(faults) + ".")
    direct = {name for name, distribution in installed.items() if distribution.read_text("direct_url.json")}
    packages.write_state("installed", {name: d.version for name, d in installed.items() if name not in direct})
