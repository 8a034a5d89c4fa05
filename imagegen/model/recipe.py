"""How one package compiles against torch: the catalog's rows, laid over each other for one entry of one image."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Recipe:
    name: str = ""  # the package; empty for one that has only the default row
    compiles: str = ""  # the part of it that is built, at the same version; the entry itself is then pure Python
    build_requires: tuple[str, ...] = ()  # beside torch
    os_packages: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)  # the user's variables win over these
    no_download: Mapping[str, str] = field(default_factory=dict)  # stops setup.py fetching a wheel; wins over all
    passes: tuple[str, ...] = ()  # the names in the image's `env` that its build reads; * stands for anything
    archs: tuple[str, ...] = ()  # all that it can be compiled for; none means any
    told_by: Mapping[str, str] = field(default_factory=dict)  # variables for its targets, each with a sample: 80;90
    threads: str = ""  # the variable for nvcc's threads. That for the jobs is torch's MAX_JOBS
    gb_per_job: int = 2
    in_parts: bool = False  # its .cu files hold only templates, so their instantiations can be compiled apart
    prepare: str = ""  # a command that mends its source, before the entry's own
    prepare_for: Mapping[str, str] = field(default_factory=dict)  # a command for its source, by the only target
    imports: tuple[str, ...] | None = None  # what proves it, with no GPU. None: its top-level and compiled modules
    files: tuple[str, ...] = ()  # patterns for what its wheel must hold, where no import would notice
    prebuilt: tuple[str, ...] = ()  # URLs of wheels whose tags fit the image, if they exist; {machine} is left open

    def serving(self, arch: str) -> str | None:
        """The target whose code runs on this GPU: 8.0 for 8.9, where the package has no other."""
        if not self.archs or arch in self.archs:
            return arch
        own = _capability(arch)
        older = [
            (theirs, not other.endswith("a"), other)
            for other in self.archs
            if own and (theirs := _capability(other)) and theirs[0] == own[0]
            if theirs == own or (theirs < own and not other.endswith("a"))
        ]
        return max(older)[-1] if older else None

    def targets(self, archs: Iterable[str]) -> tuple[str, ...]:
        """What to compile for these GPUs. One that the package cannot serve adds nothing."""
        return tuple(dict.fromkeys(filter(None, (self.serving(arch) for arch in archs if arch != "all"))))

    def left_out_by(self, value: str, archs: Iterable[str]) -> list[str]:
        """The GPUs that would get no code, if a variable of `told_by` had this value."""
        named = (re.sub(r"^(\d+)(\d)", r"\1.\2", word) for word in re.findall(r"gfx\w+|\d[\d.]*a?", value))
        narrowed = replace(self, archs=tuple(named))
        return [arch for arch in archs if self.serving(arch) and not narrowed.serving(arch) and "$" not in value]

    def variables(self, archs: Iterable[str], env: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
        """All that its build is given, of the image's `env` and the entry's `own`."""
        targets = self.targets(archs)
        told = {name: _spelt(targets, sample) for name, sample in self.told_by.items() if targets}
        passed = {name: value for name, value in env.items() if any(fnmatchcase(name, p) for p in self.passes)}
        return {**self.env, **told, **passed, **own, **self.no_download}


def _capability(arch: str) -> tuple[int, int] | None:
    found = re.match(r"(\d+)\.(\d)", arch)
    return (int(found[1]), int(found[2])) if found else None


def _spelt(targets: tuple[str, ...], sample: str) -> str:
    between = next((mark for mark in ";, " if mark in sample), ";")
    words = targets if "." in sample else (target.removesuffix("+PTX").replace(".", "") for target in targets)
    return between.join(dict.fromkeys(words))
