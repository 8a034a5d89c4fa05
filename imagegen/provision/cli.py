"""The commands that a rendered Dockerfile calls as `provision …`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Callable

from . import base, finish, install, packages, protection


def _protect(options: argparse.Namespace) -> None:
    # A numpy that we installed ourselves is the user's to choose, unless the framework needs the old one.
    protection.protect(options.words, options.numpy or "numpy" in packages.read_state("base"))
    packages.write_state("framework", packages.versions())


def _finish(options: argparse.Namespace) -> None:
    finish.install_launcher(Path(__file__).parent.parent / "runtime")
    finish.check(options.words, options.op)


COMMANDS: dict[str, Callable[[argparse.Namespace], None]] = {
    "compare-base": lambda o: base.compare(dict(word.split("=", 1) for word in o.words), o.strict_for),
    "framework": lambda o: install.framework(o.words, o.index, o.variant, o.pin),
    "protect": _protect,
    "unpin": lambda o: protection.release(o.words),
    "pip": lambda o: install.users_packages(o.words, o.requirement, o.pin, o.folder),
    "extensions": lambda o: install.extensions(o.words, o.archs, o.pin, o.resolve_only),
    "deepspeed": lambda o: install.deepspeed(Path(o.words[0]), o.pin, not o.unpinned),
    "finish": _finish,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="provision", description=__doc__)
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("words", nargs="*")
    for name in ("--pin", "--requirement", "--op"):
        parser.add_argument(name, action="append", default=[])
    for name in ("--index", "--variant", "--archs", "--folder", "--strict-for"):
        parser.add_argument(name)
    for name in ("--numpy", "--resolve-only", "--unpinned"):
        parser.add_argument(name, action="store_true")
    options = parser.parse_intermixed_args()
    try:
        COMMANDS[options.command](options)
    except packages.Refusal as refusal:
        sys.exit(f"imagegen: {refusal}")
