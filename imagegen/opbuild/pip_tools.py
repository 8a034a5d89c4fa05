"""The build's own Python packages, installed through the stage's pip and only when missing."""

from __future__ import annotations

import importlib
import re
import sys
from importlib import metadata
from typing import Iterable

from .process import run
from .report import BuildError, say, tail


def pip(*args: str) -> tuple[bool, str]:
    return run([sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input", *args])


def _is_installed(requirement: str) -> bool:
    if not re.fullmatch(r"[\w.-]+", requirement):
        return False  # pip judges versions and markers
    try:
        metadata.distribution(requirement)
    except metadata.PackageNotFoundError:
        return False
    return True


def ensure(requirements: Iterable[str]) -> None:
    missing = [requirement for requirement in requirements if not _is_installed(requirement)]
    if not missing:
        return
    say(f"installing {', '.join(missing)}")
    ok, output = pip("install", "--quiet", "--no-compile", *missing)
    if not ok:
        raise BuildError(f"pip could not install {', '.join(missing)}: {tail(output, 3)}")
    importlib.invalidate_caches()


def build_tools() -> list[str]:
    """Newer releases of setuptools make wheels on their own."""
    try:
        commands = metadata.distribution("setuptools").entry_points
    except metadata.PackageNotFoundError:
        return ["setuptools", "wheel"]
    return [] if any(command.name == "bdist_wheel" for command in commands) else ["wheel"]
