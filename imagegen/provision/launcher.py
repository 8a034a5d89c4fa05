"""Puts `imagegen-launch` into an image."""

from __future__ import annotations

import compileall
import marshal
import shutil
import sys
from importlib.util import cache_from_source
from pathlib import Path

from . import packages

_PYC_HEADER = 16
# Each start reads the whole pack, so it holds only the folders that a plain command needs.
_PACKED = ("", "arguments", "cluster", "launchers", "machine", "processes", "start")
_SCRIPT = """#!{python} -IS
import sys

sys.path.insert(0, {library!r})
{defaults}from imagegen.runtime.cli import main

sys.exit(main())
"""


def install(source: Path) -> None:
    # Build arguments decide whether ops were compiled, so no ENV line could know this.
    promise = packages.read_state("ops")
    defaults = f"import os\n\nos.environ.setdefault('IMAGEGEN_CPU_TARGET', {promise.get('cpu_target')!r})\n"
    places = Path("/opt/imagegen/lib"), Path("/usr/local/bin/imagegen-launch"), Path("/opt/imagegen/python")
    lay_out(source, *places, defaults if promise.get("modules") else "")


def lay_out(source: Path, library: Path, script: Path, python: Path, defaults: str = "") -> None:
    package = library / "imagegen"
    shutil.rmtree(library, ignore_errors=True)
    for name in ("runtime", "portable"):
        shutil.copytree(source / name, package / name, copy_function=shutil.copyfile)
    (package / "runtime/packed.py").rename(package / "__init__.py")
    compileall.compile_dir(str(library), quiet=1)
    _pack(package)
    for path in (library, *library.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    script.write_text(_SCRIPT.format(python=python, library=str(library), defaults=defaults))
    script.chmod(0o755)


def _pack(package: Path) -> None:
    """Writes what runtime/packed.py reads."""
    modules = {}
    for path in sorted(path for folder in _PACKED for path in (package / "runtime" / folder).glob("*.py")):
        named = path.parent if path.name == "__init__.py" else path.with_suffix("")
        code = Path(cache_from_source(str(path))).read_bytes()[_PYC_HEADER:]
        modules[".".join(named.relative_to(package.parent).parts)] = str(path), code
    (package / f"modules.{sys.implementation.cache_tag}").write_bytes(marshal.dumps(modules))
