"""The commands that a rendered Dockerfile calls as `provision …`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Callable

from ..portable import limits
from . import (
    base,
    carry,
    displaced,
    editable,
    finish,
    install,
    kept,
    launcher,
    libraries,
    opencv,
    packages,
    project,
    protection,
    resolving,
    shells,
    wheels,
)
from .packages import Refusal

_BYTES_A_JOB = 5 * 1024**3  # what one nvcc can take on a large kernel


def _check_base(options: argparse.Namespace) -> None:
    base.compare(dict(word.split("=", 1) for word in options.words), options.strict_for)
    if options.nvcc:
        base.look_for_nvcc(required=options.nvcc == "required")
    opencv.record_the_bases()
    if options.keep:
        kept.hold()
    elif options.displace:
        displaced.record(options.displace.split(","), options.unless)
    elif options.variant and (found := base.other_variant(options.variant)):
        raise Refusal(
            f"the base has a torch {found} build, but the matrix needs {options.variant}. `torch: base` keeps it."
        )


def _check_framework(options: argparse.Namespace) -> None:
    if options.variant and not (options.keep and kept.has_torch()):
        if found := base.other_variant(options.variant):
            raise Refusal(f"pip found a torch {found} build, not {options.variant}. Check build.torch_index.")
        if options.nightly:
            install.require_nightlies()
        packages.write_state("variant", {"index": options.index, **({"nightly": True} if options.nightly else {})})
    # A numpy that we installed ourselves is the user's to choose, unless the framework needs the old one.
    protection.protect(options.words, options.numpy or "numpy" in packages.read_state("base"))
    kept.compile_for_a_vendors_torch(options.nightly)


def _settle(_: argparse.Namespace) -> None:
    install.match_companions()
    opencv.clear_if_replaced()


def _finish(options: argparse.Namespace) -> None:
    launcher.install(Path(__file__).parent.parent)
    shells.install_profile()
    opencv.clear_if_replaced()
    finish.check(options.words, options.op, options.gone)
    kept.say_what_became_of_it(options.keep)
    packages.say_notes()


COMMANDS: dict[str, Callable[[argparse.Namespace], None]] = {
    "check-base": _check_base,
    "check-framework": _check_framework,
    "beside-kept-torch": lambda o: install.beside_kept_torch(o.words, o.chosen),
    "protect": lambda o: protection.protect(o.words),
    "sharers": lambda o: install.write_sharers(Path(o.words[0]), o.gone, o.words[1:]),
    "settle": _settle,
    "jobs": lambda _: print(max(1, min(limits.cores(), limits.memory() // _BYTES_A_JOB))),
    "pylock-without": lambda o: print(project.pylock_without(Path(o.words[0]), o.words[1:]), end=""),
    "as-installed": lambda o: print(project.as_installed(o.words), end=""),
    "requirements-of": lambda o: print(project.requirements_of(Path(o.words[0]), o.words[1:]), end=""),
    "outline": lambda o: editable.outline(*map(Path, o.words)),
    "export-editable": lambda o: editable.export(Path(o.words[0]), o.words[1:]),
    "import-editable": lambda o: editable.take(Path(o.words[0])),
    "wheels-to-install": lambda o: print(wheels.to_install(o.words), end=""),
    "wheels-installed": lambda o: wheels.record(o.words),
    "wheels-need": lambda o: wheels.write_needs(Path(o.words[0]), o.words[1:]),
    "before-install": lambda o: resolving.before_install(Path(o.words[0])),
    "after-install": lambda o: resolving.after_install(Path(o.words[0]), o.words[1].splitlines()[1:]),
    "finish": _finish,
    "carry": lambda o: carry.plan(Path(o.words[0]), Path(o.words[1]), Path(o.words[2]), o.words[3:], o.with_nvcc),
    "check-runtime": lambda o: libraries.check(Path(o.words[0])),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="provision", description=__doc__)
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("words", nargs="*")
    for name in ("--op", "--chosen", "--gone"):
        parser.add_argument(name, action="append", default=[])
    for name in ("--index", "--variant", "--strict-for", "--nvcc", "--displace", "--unless"):
        parser.add_argument(name)
    for name in ("--numpy", "--keep", "--nightly", "--with-nvcc"):
        parser.add_argument(name, action="store_true")
    options = parser.parse_intermixed_args()
    try:
        COMMANDS[options.command](options)
    except Refusal as refusal:
        sys.exit(f"imagegen: {refusal}")
